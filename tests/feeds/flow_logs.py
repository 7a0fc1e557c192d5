"""Small logs of flows, and the alerts that the stages raise on them."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from consumers.specs import stage_specs
from producers.simulated_traffic import START
from stream_detector.bus.driver import Driver
from stream_detector.core import codec
from stream_detector.core.records import Pause
from stream_detector.core.stage import Alert, Labels
from stream_detector.feeds.flows.record import flow_records
from stream_detector.settings.alerts import AlertSettings
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings

HOST, SERVER, STRANGER = "10.1.1.5", "10.1.2.9", "203.0.113.7"
HOUR = 3600
ANSWERED = {
    "entity": HOST, "flow_id": "", "destination": STRANGER, "destination_port": 443,
    "protocol": "tcp", "service": "tls", "state": "SF", "duration": 0.5, "source_bytes": 900,
    "destination_bytes": 3000, "source_packets": 8, "destination_packets": 7,
}  # fmt: skip
IGNORED = {"service": "other", "state": "S0", "source_bytes": 60, "source_packets": 1}
IGNORED |= {"destination_bytes": 0, "destination_packets": 0}


def flows(seconds, *changes, **more):
    """Flows at those times. A field may be a value, or one for each flow."""
    fields = ANSWERED | {"source_port": 40_000 + np.arange(len(seconds)) % 20_000}
    fields |= {name: value for change in changes for name, value in change.items()} | more
    times = [START + timedelta(seconds=float(each)) for each in seconds]
    columns = {name: np.broadcast_to(value, len(times)).tolist() for name, value in fields.items()}
    return flow_records(pl.DataFrame({"time": times, **columns})).table


def log(*tables):
    """The flows in the order in which they end."""
    end = pl.col("time") + pl.duration(seconds=pl.col("duration"))
    return pl.concat(tables, how="diagonal").sort(end, maintain_order=True)


def browsing(count, hours, seed=0, **more):
    rng = np.random.default_rng(seed)
    sent, received = rng.lognormal([[7.5], [9.5]], 1, (2, count)).round() + 400
    sizes = {"source_bytes": sent, "destination_bytes": received, "duration": rng.lognormal(1, 1.5, count)}
    sizes |= {"source_packets": 5 + received // 3000, "destination_packets": 4 + received // 1400}
    sites = [f"198.{18 + n % 2}.{n}.1" for n in rng.zipf(1.3, count) % 250]
    return flows(np.sort(rng.uniform(0, hours * HOUR, count)), sizes, {"destination": sites}, **more)


class Run(NamedTuple):
    labels: pl.DataFrame
    messages: list[dict]
    reducer: object

    @property
    def alerts(self):
        return list({message["event"]["id"]: message for message in self.messages}.values())

    @property
    def named(self):
        """Each behaviour's alert as its name and its severity."""
        alerts = (alert for alert in self.alerts if alert["rule"]["ruleset"] == "behaviours")
        return sorted((alert["rule"]["name"], alert["event"]["severity"]) for alert in alerts)


def run(*frames, restarts=False, **settings):
    """Send tables of flows, and any other frames. With `restarts`, the stages are restored after each."""
    pipeline = PipelineSettings(groups=1, label_normal=True)
    specs = stage_specs(DetectorSettings(), ReadSettings(), pipeline, AlertSettings(**settings)).values()
    driver, payloads = Driver(specs, 1), []
    for frame in (*frames, Pause()):
        payloads += [each for _, each in driver.send(flow_records(frame) if isinstance(frame, pl.DataFrame) else frame)]
        if restarts:
            stopped, driver = driver, Driver(specs, 1)
            for (spec, old), (_, new) in zip(stopped.tasks, driver.tasks, strict=True):
                new.restore(codec.decode(codec.encode(old.snapshot()), spec.state_type))
    labels = pl.concat((each.table for each in payloads if isinstance(each, Labels)), how="diagonal")
    return Run(labels, [each.message() for each in payloads if isinstance(each, Alert)], driver.tasks[-1][1])
