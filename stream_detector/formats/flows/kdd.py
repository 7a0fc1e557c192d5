"""KDD Cup 1999 and NSL-KDD: 41 features, then the class, then NSL-KDD's difficulty."""

from stream_detector.feeds.flows.record import CLASS
from stream_detector.formats.delimited import column_names
from stream_detector.formats.flows.measured import FlowColumns, MeasuredFlows, snake_case

FEATURES = (
    *("duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land", "wrong_fragment", "urgent"),
    *("hot", "num_failed_logins", "logged_in", "num_compromised", "root_shell", "su_attempted", "num_root"),
    *("num_file_creations", "num_shells", "num_access_files", "num_outbound_cmds", "is_host_login", "is_guest_login"),
    *("count", "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate", "same_srv_rate"),
    *("diff_srv_rate", "srv_diff_host_rate", "dst_host_count", "dst_host_srv_count", "dst_host_same_srv_rate"),
    *("dst_host_diff_srv_rate", "dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate"),
    *("dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate"),
)
_WORDS = FEATURES[1:4]


class Kdd(MeasuredFlows):
    name = "kdd"
    hint = r"^.{1,30}(tcp|udp|icmp|protocol)"
    expected = "row of 41 to 43 fields whose second is tcp, udp or icmp"

    @classmethod
    def layout_of(cls, cells: list[str]) -> FlowColumns | None:
        # The originals have no header. Copies add one, and some a row number in front.
        header = [snake_case(cell) for cell in cells]
        is_header = "duration" in header[:2] and "protocol_type" in header[1:3]
        names = ["id", *FEATURES] if is_header and header[0] != "duration" else list(FEATURES)
        extra = len(cells) - len(names) - (cells[-1:] == [""])  # A spreadsheet may end each line with a separator.
        if not 0 <= extra <= 2 or not (is_header or _is_row(cells)):
            return None
        index = len(names)
        names = column_names([*names, *(header[index:] if is_header else [CLASS, "difficulty", ""])][: len(cells)])
        numbers = [name for name in FEATURES if name not in _WORDS]
        benign = "normal." if extra and cells[index].endswith(".") else "normal"
        return FlowColumns(names, numbers, list(_WORDS), names[index] if extra else None, benign, is_header)


def _is_row(cells: list[str]) -> bool:
    return cells[1].lower() in ("tcp", "udp", "icmp") and cells[0][:1].isdigit() and cells[3][:1].isalpha()
