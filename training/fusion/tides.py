"""Three numbers that mean the same in any city and from any signal: how much a region's day is a workplace's."""

import numpy as np
import pandas as pd

from citytide.storage.features.weeks import UsualWeek
from citytide.training.fusion.neighbours import Neighbours
from citytide.udfs.aggregates.week_sums import WEEKEND, WORKING_DAYS

# By the names in `pretrained.json`.
TIDES = {
    "tide": "a daily rhythm {more/less} like a workplace's",
    "tide_next_door": "neighbours whose daily rhythm is {more/less} like a workplace's",
    "working_days": "{more/less} activity on working days than at weekends",
}
_Window = tuple[str, int, int]  # a channel, and hours of a working day
# Each contrast is the logarithm of one window's mean over another's. A signal takes all that it has the windows for.
_CONTRASTS: list[tuple[_Window, _Window]] = [
    (("present", 10, 17), ("present", 1, 5)),
    (("arrivals", 6, 11), ("arrivals", 17, 24)),
    (("arrivals", 10, 17), ("arrivals", 20, 24)),
    (("departures", 15, 20), ("departures", 6, 10)),
    (("arrivals", 6, 11), ("departures", 6, 11)),
    (("departures", 16, 24), ("arrivals", 16, 24)),
]
_ENDS = (0.05, 0.99)  # quantiles of a city's regions that stand for pure housing and pure work
_LEAST_ENDS = (-0.2, 0.7)  # so that a town of houses alone, or of offices, is not stretched over both


def tides(week: UsualWeek, neighbours: Neighbours, spread: np.ndarray, enough: np.ndarray) -> pd.DataFrame | None:
    """The first two run from 0 to 1 in each city, since taxis show far weaker tides than trains do."""
    names = week.channels[: week.counted_channels]
    sums = week.sums[:, : len(names)].reshape(len(spread), len(names), 7, 24, -1).mean(axis=4, dtype=float)
    seen = week.weeks.reshape(7, 24, -1).mean(axis=2) * sums.any(axis=(0, 1))
    sums, seen = (
        np.stack([own[..., days, :].sum(axis=-2) for days in (WORKING_DAYS, WEEKEND)], axis=-2) for own in (sums, seen)
    )
    sums *= spread[:, None, None, None]
    around = (neighbours.near["next door"] @ sums.reshape(len(sums), -1)).reshape(sums.shape)

    def level(values: np.ndarray, name: str, first: int, end: int, kind: int = 0) -> np.ndarray | None:
        """The floor keeps a count near zero from weighing much."""
        if name not in names or not (days := seen[kind, first:end].sum()):
            return None
        floor = 0.3 / seen.max() + 0.03 * values.sum(axis=(2, 3)).mean(axis=1) / seen.sum()
        return np.log(values[:, names.index(name), kind, first:end].sum(axis=1) / days + floor)

    def mean_of(pairs: list[tuple[np.ndarray | None, np.ndarray | None]]) -> np.ndarray | None:
        found = [a - b for a, b in pairs if a is not None and b is not None]
        return np.mean(found, axis=0) if found else None

    own, near = (mean_of([(level(values, *a), level(values, *b)) for a, b in _CONTRASTS]) for values in (sums, around))
    if own is None or near is None:
        return None
    weekly = mean_of([(level(sums, name, 8, 18), level(sums, name, 8, 18, 1)) for name in names])
    weekly = 0 * own if weekly is None else (weekly - weekly[enough].mean()) / max(weekly[enough].std(), 0.1)
    columns = _stretched(own, enough), _stretched(near, enough), weekly.clip(-4, 4) / 4
    return pd.DataFrame(dict(zip(TIDES.values(), columns, strict=True)))


def _stretched(values: np.ndarray, enough: np.ndarray) -> np.ndarray:
    low, high = np.quantile(values[enough], _ENDS)
    low, high = min(low, _LEAST_ENDS[0]), max(high, _LEAST_ENDS[1])
    return ((values - low) / (high - low)).clip(-0.25, 1.5)
