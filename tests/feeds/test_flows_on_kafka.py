from consumers.frames import ContextFrame
from stream_detector.core import codec
from stream_detector.core.records import Pause, Tick
from tests.kafka_support import flags, make_topics, put, read_values, running, wait_for
from tests.traffic import as_zeek, traffic


def test_a_probes_flows_meet_in_one_shard_when_its_shipper_sets_no_key(cluster):
    flows = as_zeek(traffic(("port_scan",))).drop("label").head(300).to_dicts()
    make_topics(cluster, shards=3)

    def seen(shard):
        values = read_values(cluster, "context", partition=shard)
        frames = (codec.decode(value, ContextFrame | Tick | Pause) for value in values)
        return [uid for each in frames if isinstance(each, ContextFrame) for uid in each.records.table["flow_id"]]

    with running("run", "ingest", *flags(cluster)):
        for shard in range(3):
            put(cluster, "records", [{"agent": {"name": "edge"}, "json": flow} for flow in flows[shard::3]], shard)
        wait_for(lambda: sum(len(seen(shard)) for shard in range(3)) >= len(flows))
    assert sorted(sorted(seen(shard)) for shard in range(3)) == [[], [], sorted(flow["uid"] for flow in flows)]
