"""The measures that labelled series are judged by, as their benchmarks define them."""

import numpy as np

_GRACE = 10  # Rows after a labelled span in which an alarm still finds it.
_FALSE_ALARM_COST = 0.11  # In NAB's standard profile, where a miss costs 1.
_THRESHOLDS = 250


def spans(labels: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(labels, prepend=0, append=0))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def unscored_rows(count: int) -> int:
    """Give the leading rows that NAB leaves for learning."""
    return min(count * 15 // 100, 750)


def alarm_f1(labels: np.ndarray, alarms: np.ndarray, counted: np.ndarray) -> float:
    """Give the F1 of the labelled spans that have an alarm and the alarms that are in one, or NaN with no span."""
    alarms, events = alarms[counted[alarms]], [(start, end) for start, end in spans(labels) if counted[start:end].any()]
    if not events:
        return np.nan
    within = [(start <= alarms) & (alarms < end + _GRACE) for start, end in events]
    found, right = np.mean([each.any() for each in within]), np.any(within, axis=0).sum() / max(len(alarms), 1)
    return 2 * found * right / (found + right) if found else 0.0


def nab_points(labels: np.ndarray, alarms: np.ndarray) -> tuple[float, int]:
    """Give one series' points over those of a silent detector, and its windows (Lavin and Ahmad, 2015)."""

    def sigmoid(position: float) -> float:
        return 2 / (1 + np.exp(5 * position)) - 1 if position <= 3 else -1.0

    windows, points, found = spans(labels), 0.0, set()
    for row in sorted(set(alarms[alarms >= unscored_rows(len(labels))].tolist())):
        start, end = max((window for window in windows if window[0] <= row), default=(0, 0))
        if row >= end:
            points += _FALSE_ALARM_COST * (sigmoid((row - end + 1) / max(end - start - 1, 1)) if end else -1)
        elif start not in found:
            found.add(start)
            points += 1 + sigmoid((row - end) / (end - start)) / sigmoid(-1)
    return points, len(windows)


def vus_pr(labels: np.ndarray, scores: np.ndarray, window: int) -> float:
    """Give the precision-recall area, averaged over buffers of 0 to `window` rows (Paparrizos and others, 2022)."""
    order = np.argsort(-scores, kind="stable")
    cuts = scores[order[np.linspace(0, len(scores) - 1, _THRESHOLDS).astype(int)]]
    flagged = np.searchsorted(-scores[order], -cuts, side="right")
    areas = []
    for buffer in range(window + 1):
        credit, reaches = _buffered(labels, buffer)
        hits, extra = (np.cumsum(each[order])[flagged - 1] for each in (credit, credit - labels))
        peaks = np.array([scores[start:end].max() for start, end in reaches])
        recall = np.minimum(hits / (labels.sum() + extra / 2), 1) * (peaks >= cuts[:, None]).mean(axis=1)
        areas.append(np.diff(recall, prepend=0) @ (hits / flagged))
    return float(np.mean(areas))


def _buffered(labels: np.ndarray, buffer: int) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Give each row's credit, which falls off on both sides of a span, and the spans with those sides."""
    credit, side = labels.astype(float), buffer // 2
    falling = np.sqrt(1 - np.arange(1, side + 1) / max(buffer, 1))
    for start, end in spans(labels):
        after, before = credit[end : end + side], credit[max(start - side, 0) : start][::-1]
        after += falling[: len(after)]
        before += falling[: len(before)]
    return credit.clip(max=1), spans((credit > 0).astype(int))
