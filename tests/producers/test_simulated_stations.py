from datetime import timedelta

import polars as pl

from producers.simulated_stations import FAULT_HOURS, SimulatedStations
from stream_detector.core.records import TIME_TYPE


def whole(feed, days):
    return pl.concat(batch.table for batch in feed.batches(days))


def test_a_seed_fixes_the_feed():
    assert whole(SimulatedStations(seed=1), 2).equals(whole(SimulatedStations(seed=1), 2))
    assert not whole(SimulatedStations(seed=1), 2).equals(whole(SimulatedStations(seed=2), 2))


def test_every_station_has_its_own_name_and_reports_hourly():
    table = whole(SimulatedStations(stations=30), 2)
    assert table.columns[:2] == ["entity", "time"]
    assert table["time"].dtype == TIME_TYPE
    assert table["time"].is_sorted()
    assert table["entity"].value_counts()["count"].to_list() == [48] * 30


def test_readings_differ_from_clean_ones_only_within_the_listed_faults():
    feed = SimulatedStations(clean_days=1, fault_rate=0.5)
    long = [whole(each, 8).unpivot(index=["entity", "time"]) for each in (feed, SimulatedStations(fault_rate=0))]
    changed = set(long[0].filter(long[0]["value"] != long[1]["value"]).drop("value").rows())
    spans = [
        {(fault.entity, fault.start + timedelta(hours=hour), fault.attribute) for hour in range(fault.hours)}
        for fault in feed.faults(8)
    ]
    assert {fault.kind for fault in feed.faults(8)} == set(FAULT_HOURS)
    assert changed <= set().union(*spans)
    assert all(span & changed for span in spans)
