"""The local hours that rows of given counts stand for."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from citytide.conf.roles import WEEKEND_DAY, WORKING_DAY
from citytide.udfs.columns import run_bounds
from citytide.udfs.time.timeline import Timeline

HOUR_S, _REGULAR = 3600, 12
_STEPS_S = 60 * np.array([1, 2, 5, 10, 15, 20, 30, 60, 90, 120, 180, 240, 360, 480, 720, 1440])


def day_types_of_week(given: Collection[int], weekend: Collection[int]) -> np.ndarray:
    """For each weekday, the `day_type` that stands for it, or -1. Its own name goes before its kind."""
    kinds = [WEEKEND_DAY if day in weekend else WORKING_DAY for day in range(7)]
    return np.array([day if day in given else kind if kind in given else -1 for day, kind in enumerate(kinds)])


def steps_of_places(place: np.ndarray, time: np.ndarray) -> tuple[float | None, set[int]]:
    """The usual seconds from a count to the next of its place, and the steps that places keep strictly to."""
    order = np.lexsort((time, place))
    gaps, place = np.diff(time[order]), place[order]
    own = (place[1:] == place[:-1]) & (gaps > 0)
    if not own.any():
        return None, set()
    gaps, bounds = gaps[own], run_bounds(place[1:][own])
    least, most = (extreme.reduceat(gaps, bounds[:-1]) for extreme in (np.minimum, np.maximum))
    return float(np.median(gaps)), set(np.unique(least[(least == most) & (np.diff(bounds) >= _REGULAR)]).tolist())


@dataclass(frozen=True)
class Snapshots:
    """People present don't add up over time: an hour takes the mean of its counts, and a rarer count fills several."""

    step_s: int
    instants: np.ndarray  # at which the city was counted, to the step

    @classmethod
    def of(cls, rows_by_minute: Mapping[int, int], gaps: Collection[float], zone: str) -> Snapshots:
        """From the rows at each minute since 1970, and the usual gap within a place in each batch."""
        minutes, rows = np.array(sorted(rows_by_minute.items())).T
        gaps = gaps or 60 * np.diff(minutes) if len(minutes) > 1 else [HOUR_S]
        step_s = int(_STEPS_S[np.abs(np.log(_STEPS_S / np.quantile(list(gaps), 0.1, method="nearest"))).argmin()])
        unit = min(step_s, HOUR_S)
        instants, at = np.unique(minutes * 60 // unit * unit, return_inverse=True)
        # When the clocks go back, local times put both passes of an hour in the first.
        crowded, rows = [], np.bincount(at, rows)
        for instant in instants[rows > 1.5 * np.median(rows)].tolist():
            crowded += [instant + HOUR_S] * datetime.fromtimestamp(instant + HOUR_S, ZoneInfo(zone)).fold
        return cls(step_s, np.union1d(instants, crowded).astype(int))

    def hours(self, time: np.ndarray, timeline: Timeline) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each row's hour on the timeline and its weight there, once for each hour that a count stands for."""
        own, size, later = timeline.slots_of(time) // 2, timeline.days * 24, np.arange(-(-self.step_s // HOUR_S))
        inside = (self.instants >= timeline.origin) & (self.instants < timeline.day_start[-1])
        counts = np.bincount((timeline.slots_of(self.instants[inside])[:, None] // 2 + later).ravel(), minlength=size)
        for hour in own + later[:, None]:
            yield hour.clip(max=size - 1), (hour < size) / counts[hour.clip(max=size - 1)].clip(1)
