"""Local time for kernels. Records are ordered by instant; this table says what the wall clock showed."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from citytide.conf.settings import Anchors
from citytide.udfs.jit import inlined

STEP_S = 1800
SLOTS = 48
HALF_DAY_S = 43_200
ALWAYS = -(2**62), 2**62
Spans = list[tuple[int, int]] | None  # in order, each from an instant up to another; None for all time
EPOCH = date(1970, 1, 1)
MAX_OVERRUN_S = 6 * 86_400  # how long after its start a record or a trip may end


class Timeline(NamedTuple):
    """Whole local weeks in half-hour steps. Days count from the first Monday."""

    origin: int  # the instant at which that Monday begins
    monday: int  # its date, in days since 1970
    slot: np.ndarray  # per step, day × 48 + the wall clock's half hour: it repeats or skips when the clocks change
    day_start: np.ndarray  # per day, and one more
    home_before: np.ndarray  # per step, the seconds of home hours before it
    work_before: np.ndarray

    @property
    def days(self) -> int:
        return len(self.day_start) - 1

    def date(self, day: int) -> date:
        return EPOCH + timedelta(self.monday + int(day))

    def slots_of(self, instants: np.ndarray) -> np.ndarray:
        return self.slot[(instants - self.origin) // STEP_S]

    def days_of(self, instants: np.ndarray) -> np.ndarray:
        return self.slots_of(instants) // SLOTS


@cache
def midnight(day: int, timezone: str) -> int:
    """The instant at which a local day begins. `day` counts from 1970."""
    begun = EPOCH + timedelta(day)
    return int(datetime(begun.year, begun.month, begun.day, tzinfo=ZoneInfo(timezone)).timestamp())


def local_days(instants: np.ndarray, timezone: str) -> np.ndarray:
    """Each instant's local day, counted from 1970."""
    near = np.unique(np.unique(instants // 86_400)[:, None] + [-1, 0, 1])
    return near[np.searchsorted([midnight(day, timezone) for day in near.tolist()], instants, "right") - 1]


def is_within(instants: np.ndarray, spans: list[tuple[int, int]]) -> np.ndarray:
    return np.searchsorted(np.ravel(spans), instants, "right") % 2 == 1


def local_date(instant: int, timezone: str) -> date:
    return datetime.fromtimestamp(instant, ZoneInfo(timezone)).date()


def make_timeline(first: int, last: int, timezone: str, anchors: Anchors, working: Callable[[date], bool]) -> Timeline:
    """Covers the instants `first` to `last` and a week more, for stays and trips that end after the last record."""
    zone = ZoneInfo(timezone)
    first_day, last_day = local_date(first, timezone), local_date(last, timezone)
    monday = first_day - timedelta(first_day.weekday())
    dates = [monday + timedelta(day) for day in range(((last_day - monday).days // 7 + 2) * 7 + 1)]
    day_start = np.array([midnight((day - EPOCH).days, timezone) for day in dates])
    steps = np.arange(day_start[0], day_start[-1] + STEP_S, STEP_S)
    offsets = np.array([datetime.fromtimestamp(step, zone).utcoffset() for step in steps.tolist()], "timedelta64[s]")
    slot = (steps + offsets.astype(np.int64)) // STEP_S - (monday - EPOCH).days * SLOTS
    at_work = _within(slot, anchors.work_hours) & np.array([working(day) for day in dates])[slot // SLOTS]
    home_before, work_before = (
        np.concatenate(([0], np.cumsum(inside) * STEP_S)) for inside in (_within(slot, anchors.home_hours), at_work)
    )
    return Timeline(int(day_start[0]), (monday - EPOCH).days, slot, day_start, home_before, work_before)


def _within(slot: np.ndarray, hours: tuple[float, float]) -> np.ndarray:
    hour = slot % SLOTS / 2
    opens, closes = hours
    return (hour >= opens) & (hour < closes) if opens <= closes else (hour >= opens) | (hour < closes)


@inlined
def day_of(timeline: Timeline, instant: int) -> int:
    return timeline.slot[(instant - timeline.origin) // STEP_S] // SLOTS


@inlined
def half_of(timeline: Timeline, instant: int) -> int:
    """Twice the day, and one more from its noon on."""
    day = day_of(timeline, instant)
    return 2 * day + (instant >= timeline.day_start[day] + HALF_DAY_S)


@inlined
def _seconds_before(before: np.ndarray, elapsed: int) -> int:
    step = elapsed // STEP_S
    return before[step] + (before[step + 1] > before[step]) * (elapsed - step * STEP_S)


@inlined
def seconds_within(before: np.ndarray, origin: int, start: int, end: int) -> int:
    """How much of `start` to `end` falls in the hours that `before` (home_before or work_before) sums."""
    return _seconds_before(before, end - origin) - _seconds_before(before, start - origin)
