"""The simulators as a source."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from producers.simulated_stations import SimulatedStations
from producers.simulated_traffic import traffic_episode
from producers.source import Step
from stream_detector.core.errors import UserError
from stream_detector.core.records import Pause, Records


class SimulationPosition(Struct, frozen=True):
    batch: int = 0
    row: int = 0  # Within the batch.
    records: int = 0  # In all.


@dataclass(frozen=True)
class Simulation:
    """A `Source` that makes `limit` records, or has no end."""

    name: str
    make_batch: Callable[[int], Records]
    limit: int | None
    step_rows: int
    position_type = SimulationPosition

    def steps(self, position: SimulationPosition | None) -> Iterator[Step]:
        position = position or SimulationPosition()
        for number in itertools.count(position.batch):
            if self.limit is not None and position.records >= self.limit:
                return
            records = self.make_batch(number)
            row = position.row if number == position.batch else 0
            wanted = None if self.limit is None else self.limit - position.records
            for table in records.table.slice(row, wanted).iter_slices(self.step_rows):
                row += table.height
                position = SimulationPosition(number, row, position.records + table.height)
                yield Step([replace(records, table=table), *[Pause()] * (position.records == self.limit)], position)


def is_simulated(argument: str) -> bool:
    return argument.lower().startswith("simulate:")


def simulation(argument: str, stations: int, step_rows: int) -> Simulation:
    """Make the source for `simulate:sensors` or `simulate:flows`, which may end in `:COUNT`."""
    match = re.fullmatch(r"simulate:(sensors|flows)(?::(\d{1,15}))?", argument.lower())
    if not match:
        raise UserError(f"expected simulate:sensors or simulate:flows, which may end in :COUNT, not {argument}")
    limit = int(match[2]) if match[2] else None
    if match[1] == "flows":
        return Simulation("simulate:flows", traffic_episode, limit, step_rows)
    return Simulation(f"simulate:sensors:{stations}", SimulatedStations(stations).day, limit, step_rows)
