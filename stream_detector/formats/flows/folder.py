"""Tells Zeek's other logs from conn.log, in a folder or among the files that a shell's `*` gave."""

import re

_NAME = re.compile(r"([a-z][a-z\d_-]*)(\.[\d:T_+-]+)*\.log(\.labeled)?(\.gz)?")
_HEADERS = (b"#separator", b'{"ts":', b'{"_path":', b'{"name":')
_PLAIN_TEXT = ("conn-summary", "stderr", "stdout", "prof")


def log_kind(file_name: str) -> str | None:
    """Give `dns` for a name such as dns.log or dns.00:00:00-01:00:00.log.gz."""
    return match[1] if (match := _NAME.fullmatch(file_name)) else None


def is_other_log(file_name: str, start: bytes) -> bool:
    """Say whether a file that lies beside a conn.log is one of Zeek's other logs, given the start of its content."""
    kind = log_kind(file_name)
    if kind in (None, "conn"):
        return False
    if b"conn_state" in start:  # An add-on's conn_long.log repeats connections, but any other may be a second probe's.
        return kind in ("conn_long", "open_conn")
    return kind in _PLAIN_TEXT or not start.strip() or start.lstrip().startswith(_HEADERS)
