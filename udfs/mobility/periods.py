"""The periods that anchors are found for, fitted to how long the operator keeps an id. Ids are never linked."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from citytide.udfs.jit import kernel
from citytide.udfs.time.timeline import HALF_DAY_S, SLOTS, STEP_S, Timeline

# `first` and `end` are days. It lasts from the instant `begins`; its evidence runs from `opens` to `closes`, and has
# `observed` days for any one id. `lifetime_s` is that of ids which change one by one, and otherwise 0.
PERIOD = np.dtype([(name, "i8") for name in ("first", "end", "begins", "opens", "closes", "observed", "lifetime_s")])

_LEAST_IDS = 10
_KEPT_SHARE = 1 / 3  # of the ids, at most, across a change; machines and roamers may keep theirs
_SHORT_LIVED, _LASTING_SHARE = 0.7, 0.1
_LEAST_PERIOD_S = 20 * 3600
# Where only some ids change, it shows as a brief dip among those that last for days, which visitors' don't.
_SETTLED_S, _SETTLED_KEPT_SHARE, _LEAST_SETTLED, _DIP_S = 3 * 86_400, 0.9, 40, 18 * 3600


class Rotation(NamedTuple):
    changes: tuple[int, ...] = ()  # the instants at which all ids change
    lifetime_s: int = 0  # that nearly no id outlasts, where that is much less than the data's

    @classmethod
    def joined(cls, parts: Iterable[Rotation]) -> Rotation:
        parts, changes = list(parts), list[int]()
        for change in sorted(change for part in parts for change in part.changes):
            changes += [change] * (not changes or change - changes[-1] >= _LEAST_PERIOD_S)
        return cls(tuple(changes), max((part.lifetime_s for part in parts), default=0))


@kernel
def count_lifetimes(stays: np.ndarray, bounds: np.ndarray, since: int, until: int) -> np.ndarray:
    """Between these instants, ids by the half hour in which their stays begin, by that of their end, and by length.

    Then the first two again, for ids that last for days.
    """
    counts = np.zeros((5, (until - since) // STEP_S + 2), np.int64)
    for user in range(len(bounds) - 1):
        first, last = until, since
        for i in range(bounds[user], bounds[user + 1]):
            if stays[i].start < until and stays[i].end > since:
                first, last = min(first, max(stays[i].start, since)), min(stays[i].end, until)
        if first < last:
            begins, ends = (first - since) // STEP_S, (last - 1 - since) // STEP_S
            counts[0, begins] += 1
            counts[1, ends] += 1
            counts[2, ends - begins + 1] += 1
            counts[3, begins] += last - first >= _SETTLED_S
            counts[4, ends] += last - first >= _SETTLED_S
    return counts


def find_rotation(counts: np.ndarray, since: int, timeline: Timeline) -> Rotation:
    """From summed `count_lifetimes`. Ids change where few live across an instant, and many on each side."""
    begun, ended, lives, *settled = counts
    across, around = _alive(begun, ended)
    dips = _dips(across, (around >= _LEAST_IDS) & (across <= _KEPT_SHARE * around))
    if not dips:
        some, near = _alive(*settled)
        is_low = (near >= _LEAST_SETTLED) & (some <= _SETTLED_KEPT_SHARE * near)
        dips = _dips(some, is_low, _DIP_S // STEP_S)
    changes = []
    for lowest in (since + STEP_S * (1 + dip) for dip in dips):
        at_midnight = lowest[timeline.slots_of(lowest) % SLOTS == 0]
        changes.append(int(at_midnight[0] if len(at_midnight) else lowest[len(lowest) // 2]))
    lived = np.cumsum(lives * np.arange(len(lives)))
    steps = int(np.searchsorted(lived, (1 - _LASTING_SHARE) * lived[-1]))
    is_short = across.max() >= _LEAST_IDS and steps < _SHORT_LIVED * np.count_nonzero(around >= _LEAST_IDS)
    return Rotation(tuple(changes), steps * STEP_S * bool(is_short))


def _alive(begun: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids that live across the end of each half hour, and the most that do both before and after it."""
    across = np.cumsum(begun - ended)
    return across, np.minimum(np.maximum.accumulate(across), np.maximum.accumulate(across[::-1])[::-1])


def _dips(across: np.ndarray, is_low: np.ndarray, longest: float = np.inf) -> list[np.ndarray]:
    """The lowest half hours of each run of low ones."""
    low = np.flatnonzero(is_low)
    runs = np.split(low, np.flatnonzero(np.diff(low) > 1) + 1)
    return [run[across[run] == across[run].min()] for run in runs if 0 < len(run) <= longest]


def make_periods(
    span: tuple[int, int], observed: np.ndarray, period_days: int, rotation: Rotation, timeline: Timeline
) -> np.ndarray:
    """From the first day, and from each change of ids. A short last one takes a full period's worth of evidence."""
    first_day, last_day = timeline.days_of(np.array(span)).tolist()
    changes, day_start = np.array(rotation.changes, int), timeline.day_start
    days = [first_day, *timeline.days_of(changes + HALF_DAY_S).tolist(), last_day + 1]
    instants, periods = [day_start[first_day], *changes, day_start[last_day + 1]], []
    for born, dead, birth, death in zip(days, days[1:], instants, instants[1:], strict=False):
        for first in range(born, dead, period_days):
            end = min(first + period_days, dead)
            evidence_from = max(born, end - period_days)
            begins, opens = (birth if day == born else day_start[day] for day in (first, evidence_from))
            closes, seen = death if end == dead else day_start[end], observed[evidence_from:end].sum()
            lifetime_s = rotation.lifetime_s * (rotation.lifetime_s < _SHORT_LIVED * (closes - opens))
            seen = min(seen, round(lifetime_s / 86_400)) if lifetime_s else seen
            periods.append((first, end, begins, opens, closes, max(seen, 1), lifetime_s))
    return np.array(periods, PERIOD)


def latest_whole(periods: np.ndarray, span: tuple[int, int], period_days: int) -> np.ndarray:
    """Of the periods in the last `period_days`, those that tell the population: each has everyone once, and whole."""
    recent = periods["end"] > periods["end"][-1] - period_days
    recent[:-1] &= periods["closes"][:-1] <= periods["opens"][1:]
    length = (periods["closes"].clip(max=span[1]) - periods["opens"].clip(span[0])) * recent
    return np.flatnonzero(recent & (length >= 0.8 * length.max()))
