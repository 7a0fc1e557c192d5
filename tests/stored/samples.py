"""One small sample of all that is stored or sent. To write them: `python -m tests.stored.samples`.

Write a format version's folder until it is released, and never after.
"""

import functools
import gzip
import tempfile
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from consumers.classifier import classifier_spec
from consumers.specs import stage_specs
from consumers.trainer import trainer_spec
from producers.files import Files
from producers.follow import FollowedLog
from producers.noaa.position import PollPosition
from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import QUIET_EPISODES, START, traffic_episode
from producers.simulation import SimulationPosition
from stream_detector.bus.recovery import CheckpointCopy, Progress, Snapshot
from stream_detector.bus.sender import SourceCommit
from stream_detector.core import codec
from stream_detector.core.records import Attribute, Mute, Records, Tick
from stream_detector.core.stage import Lane, Task, Topic
from stream_detector.feeds.flows import FLOWS
from stream_detector.feeds.flows.history import FlowHistory
from stream_detector.feeds.sensors import SENSORS
from stream_detector.gasvm.model import Publication
from stream_detector.gasvm.reservoir import CLASS, labelled_rows
from stream_detector.gasvm.training import train
from stream_detector.settings.detector import DetectorSettings
from stream_detector.settings.pipeline import PipelineSettings
from stream_detector.settings.reading import ReadSettings
from stream_detector.settings.training import RefreshSettings
from tests.traffic import NO_SEARCH, sliced, traffic

FEEDS = "table", SENSORS, FLOWS
FOLDER = Path(__file__).parent
BEFORE, AFTER = 590, 40  # Records before the snapshots, and in the frames that follow them.
SPECS = stage_specs(DetectorSettings(window=512), ReadSettings(), PipelineSettings(groups=1, label_normal=True)) | {
    "classifier": classifier_spec(),
    "trainer": trainer_spec(NO_SEARCH, RefreshSettings()),
}
STAGES = {feed: list(SPECS)[: 5 if feed == FLOWS else 3] for feed in FEEDS}
SENT_FILE = b"a,b\n1,2\n3,4\n"
OBSERVED = pl.DataFrame({"entity": ["KORD", "KJFK"], "time": START, "air_temperature": 1.5})


def feed_records(feed):
    """The last record is far out, or for flows part of a scan."""
    if feed == FLOWS:
        episodes = [traffic_episode(QUIET_EPISODES + number, attacks=("port_scan",)) for number in (-1, 0)]
        table = pl.concat(episode.table for episode in episodes)
        end = table["class"].eq("port_scan").arg_true()[2 * AFTER] + 1
        return replace(episodes[0], table=table[end - BEFORE - AFTER : end])
    if feed == SENSORS:
        days = list(SimulatedStations(3).batches(12))
        records = replace(days[0], table=pl.concat(day.table for day in days)[: BEFORE + AFTER])
    else:
        a, noise = np.random.default_rng(0).normal(size=(2, BEFORE + AFTER)).round(2)
        # It wanders and climbs, so that the last frames hold a refit.
        a = (np.convolve(a, np.full(8, 0.35), "same") + np.arange(len(a)) // 64 / 3).round(2)
        records = Records(feed, pl.DataFrame({"a": a, "b": a + noise / 10}), (Attribute("a"), Attribute("b")))
    records.table[-1, records.attributes[0].name] = 55.0
    return records


def small_model():
    rows = labelled_rows(FlowHistory().enrich(traffic(("port_scan",))), "class").sample(300, seed=0)
    return codec.encode(train(rows.drop(CLASS), rows[CLASS], NO_SEARCH))


def run(stages, inputs):
    """Pass frames through the stages, by name. Return the frames that each took, and all that none takes."""
    lanes, taken = defaultdict(list), defaultdict(list)
    for topic, frame in inputs:
        lanes[Lane(topic)].append(frame)
    for name, stage in stages.items():
        while lane := lanes[stage.awaits]:
            taken[name].append(codec.encode(lane[0]))
            for output in stage.process(lane.pop(0)):
                lanes[output.lane].append(output.payload)
    return taken, lanes


def feed_samples(feed, model):
    records, stages = feed_records(feed), {name: SPECS[name].build(Task()) for name in STAGES[feed]}
    for name in stages.keys() & {"classifier", "trainer"}:
        list(stages[name].process(Publication(model, START, "")))
    run(stages, [(Topic.RECORDS, sliced(records, 0, BEFORE)), (Topic.LABELLED, sliced(records, 0, AFTER))])
    for name, stage in stages.items():
        yield f"{feed}-{name}-snapshot", codec.encode(Snapshot([(stage.awaits, 1)], 1, stage.snapshot()))
    taken, _ = run(stages, [(topic, sliced(records, BEFORE, None)) for topic in (Topic.RECORDS, Topic.LABELLED)])
    for name, frames in taken.items():
        yield from ((f"{feed}-{name}-frame-{number}", frame) for number, frame in enumerate(frames))


def position_in_files():
    """After the first row."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table.csv")).write_bytes(SENT_FILE)
        position = next(Files([path], ReadSettings(), print, step_rows=1).steps(None)).position
    return replace(position, files=[replace(position.files[0], path="file:///table.csv", time=0)])


def position_in_log():
    """After the first row, of a file that has since been moved."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "table.csv")).write_bytes(SENT_FILE[:8])
        position = next(FollowedLog(path, ReadSettings(), print).steps(None)).position
    return replace(position, since=0, path="file:///table.csv", time=0, reached=replace(position.reached, inode=0))


def position_in_service():
    (position := PollPosition()).admit(OBSERVED[:1], START.timestamp())
    return position


def make_samples():
    model = small_model()
    samples = {name: data for feed in FEEDS for name, data in feed_samples(feed, model)}
    others = {
        "tick": Tick(START),
        "mute": Mute(START, "station", "pressure", "10.0.0.0/8", "port_scan"),
        "publication": Publication(model, START, "a sample"),
        "checkpoint": CheckpointCopy([(Lane(Topic.RECORDS), 7)], Progress(0, 0, 5, (2, 3), 1), ["topic id"]),
        "place-in-files": SourceCommit("run", 1, codec.encode(position_in_files())),
        "place-in-log": SourceCommit("run", 1, codec.encode(position_in_log())),
        "place-in-service": SourceCommit("run", 1, codec.encode(position_in_service())),
        "place-in-simulation": SourceCommit("run", 1, codec.encode(SimulationPosition(1, 2, 290))),
    }
    samples["checkpoint-note"] = msgspec.json.encode(others["checkpoint"].progress)
    return samples | {name: codec.encode(value) for name, value in others.items()}


@functools.cache
def samples_of(version):
    """A released version's samples are stored. The next one's are made afresh until they are."""
    folder = FOLDER / f"format-{version}"
    if version == codec.VERSION and not folder.is_dir():
        return make_samples()
    return {path.stem: gzip.decompress(path.read_bytes()) for path in folder.glob("*.gz")}


def frames_of(samples, feed, stage):
    return [data for name, data in sorted(samples.items()) if name.startswith(f"{feed}-{stage}-frame")]


def restored(stage, snapshot):
    spec = SPECS[stage]
    built = spec.build(Task())
    built.restore(codec.decode(snapshot, Snapshot[spec.state_type]).state)
    return built


def take(name, stage, frame):
    """As the Kafka runner gives a stage a frame."""
    value = codec.decode(frame, SPECS[name].frame_type)
    SPECS[name].check(value)
    return list(stage.process(value))


if __name__ == "__main__":
    (folder := FOLDER / f"format-{codec.VERSION}").mkdir(exist_ok=True)
    for name, data in make_samples().items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))
