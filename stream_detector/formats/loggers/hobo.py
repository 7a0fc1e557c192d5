"""Onset's HOBO loggers, as HOBOware exports them: a title, and a unit and serial numbers in each column's name."""

import re

from stream_detector.formats.base import Origin
from stream_detector.formats.csv_table import CsvTable
from stream_detector.formats.delimited import column_names, split_line
from stream_detector.formats.layout import CsvLayout

_TITLE = re.compile(r'\s*"?Plot Title: *([^"\r\n]*)')
_SERIAL = re.compile(r"LGR S/N: (\w+)")
_CHANNEL = re.compile(r"(?P<name>.+?)(?:, (?P<unit>[^(]+?))? ?\(LGR S/N: .*?(?:LBL: (?P<label>.*))?\)")
_EVENT = re.compile(
    r"Coupler (At|De)tached|Host Connected|Started|Stopped|End Of File|(Bad|Good|Low) Batt(ery)?|Button (Down|Up)"
    r"|Power Warn|New Interval|Water Detect",
    re.IGNORECASE,
)


class Hobo(CsvTable):
    name = "hobo"
    missing_codes = ("-888.888", "-888.88", "-888.89", "-888.9")  # The sensor did not answer, to any precision.
    least_fields = 3  # The columns of events that did not happen may be left off.

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return bool(_TITLE.match(origin.head) or any(map(_SERIAL.search, origin.lines[:2])))

    def _find_layout(self) -> CsvLayout:
        layout = super()._find_layout()
        header = next((line for line in self.origin.lines[:2] if _SERIAL.search(line)), None)
        if header is None:
            return layout
        cells = split_line(header, layout.separator)
        channels = [_CHANNEL.fullmatch(cell) for cell in cells]
        names = column_names(
            " ".join(filter(None, found.group("name", "label"))) if found else cell
            for cell, found in zip(cells, channels, strict=True)
        )
        units = {name: found["unit"] for name, found in zip(names, channels, strict=True) if found and found["unit"]}
        return CsvLayout(layout.separator, names, header, self.origin.number_of(header), (), units)

    def _carried(self) -> list[str]:
        """List the columns of the logger's own events, which say "Logged" once."""
        return [name for name in self._layout.names if _EVENT.match(name) and name not in self._layout.units]

    def _entity(self) -> str | None:
        found = _TITLE.match(self.origin.head) or _SERIAL.search(self.origin.head)
        return found[1].strip(" ,;\t") or None if found else None
