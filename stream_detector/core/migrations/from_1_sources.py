"""From format version 1 to 2: where each source had got to."""

from typing import Any


def migrate(value: Any) -> Any:
    """Convert a source's position. Any other value is returned as it is."""
    match value:
        case {"run": run, "step": step, "place": position}:
            return {"run": run, "step": step, "position": position}
        case {"files": _, "records": _, "rejects": _, "finished": _}:
            return {"files": [], "counted": value}  # Only the files can turn the counts into lines.
        case {"since": since, "finished": finished, "mark": mark, "header": header}:
            if mark:
                mark["digest"] = mark.pop("seal")
            return {"since": since, "finished": finished, "reached": mark, "header": header}
    return value
