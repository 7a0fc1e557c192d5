"""Campbell Scientific's TOA5: a line about the logger, then the names, the units and how each value was made."""

import re

from stream_detector.core.errors import UserError
from stream_detector.formats.base import Origin
from stream_detector.formats.csv_table import CsvTable
from stream_detector.formats.delimited import split_header, split_line
from stream_detector.formats.layout import CsvLayout

_OPENING = re.compile(r'"?TOA5"?([,;\t])')


class Toa5(CsvTable):
    name = "toa5"
    missing_codes = ("-7999", "-2147483648")  # NAN, as the types FP2 and Long store it.

    @classmethod
    def recognises(cls, origin: Origin) -> bool:
        return _OPENING.match(origin.head.lstrip()) is not None

    def _find_layout(self) -> CsvLayout:
        opening = _OPENING.match(self.origin.head.lstrip())
        if not opening or len(self.origin.lines) < 4:
            raise UserError("the four lines of a TOA5 header were not found")
        separator, (logger, header, units, processing) = opening[1], self.origin.lines[:4]
        names = split_header(header, separator)
        by_name = dict(zip(names, split_line(units, separator), strict=False))
        return CsvLayout(separator, names, header, self.origin.number_of(header), (logger, units, processing), by_name)

    def _entity(self) -> str | None:
        return split_line(self.origin.lines[0], self._layout.separator)[1] or None
