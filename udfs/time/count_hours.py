"""The local hours that rows of given counts stand for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from citytide.conf.roles import WEEKEND_DAY, WORKING_DAY
from citytide.udfs.time.timeline import Timeline

HOUR_S = 3600
_STEPS_S = 60 * np.array([1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])


def day_types_of_week(given: Collection[int], weekend: Collection[int]) -> np.ndarray:
    """For each weekday, the `day_type` that stands for it, or -1. Its own name goes before its kind."""
    kinds = [WEEKEND_DAY if day in weekend else WORKING_DAY for day in range(7)]
    return np.array([day if day in given else kind if kind in given else -1 for day, kind in enumerate(kinds)])


def gaps_within_places(place: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The seconds from each count to the next of its place."""
    order = np.lexsort((time, place))
    gaps = np.diff(time[order])[place[order][1:] == place[order][:-1]]
    return gaps[gaps > 0]


@dataclass(frozen=True)
class Snapshots:
    """People present don't add up over time: an hour takes the mean of its counts, and a rarer count fills several."""

    step_s: int
    instants: np.ndarray  # at which the city was counted, to the step

    @classmethod
    def of(cls, minutes: np.ndarray, gaps: Collection[float]) -> Snapshots:
        """From the distinct `minutes` since 1970 with a count, and the usual gap within a place in each batch."""
        gaps = gaps or 60 * np.diff(minutes) if len(minutes) > 1 else [HOUR_S]
        step_s = int(_STEPS_S[np.abs(np.log(_STEPS_S / np.quantile(list(gaps), 0.1, method="nearest"))).argmin()])
        unit = min(step_s, HOUR_S)
        return cls(step_s, np.unique(minutes * 60 // unit) * unit)

    def hours(self, time: np.ndarray, timeline: Timeline) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each row's hour on the timeline and its weight there, once for each hour that a count stands for."""
        own, size = timeline.slots_of(time) // 2, timeline.days * 24
        counted = timeline.slots_of(self.instants.clip(timeline.origin, timeline.day_start[-1] - 1)) // 2
        weight = 1 / np.bincount(counted, minlength=size).clip(1)[own]
        for later in range(max(self.step_s // HOUR_S, 1)):
            yield np.minimum(own + later, size - 1), weight * (own + later < size)
