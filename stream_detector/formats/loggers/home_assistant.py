"""Home Assistant's history. A thermostat or the like adds columns, which the other entities' rows leave off."""

import re

from stream_detector.formats.base import NoDataError, Origin
from stream_detector.formats.csv_table import CsvTable
from stream_detector.formats.delimited import split_header
from stream_detector.formats.layout import CsvLayout

_HEADER = re.compile(r'\s*"?entity_id"?,"?state"?,"?last_changed"?,')


class HomeAssistant(CsvTable):
    name = "home-assistant"
    least_fields = 3

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return _HEADER.match(origin.head) is not None

    def _find_layout(self) -> CsvLayout:
        if not self.origin.lines:
            raise NoDataError("no header was found")
        header = self.origin.lines[0]
        return CsvLayout(",", split_header(header), header, self.origin.number_of(header))
