"""When an input's source was really running, judged from its counts alone."""

from collections.abc import Mapping

import numpy as np

from citytide.udfs.records.record_counts import QUARTER_S, Counts
from citytide.udfs.time.timeline import SLOTS, STEP_S, Timeline

_STRAY_GAP_DAYS = 31
_STRAY_SHARE = 0.01
_MIN_EXPECTED = 20  # below this, an empty hour or day may be chance


def main_days(records: Mapping[int, int]) -> range:
    """From the first to the last day of the data, less a few records that lie over a month from the rest."""
    if not records:
        return range(0)
    days = np.array(sorted(records))
    stretch = np.cumsum(np.diff(days, prepend=days[0]) > _STRAY_GAP_DAYS)
    sizes = np.bincount(stretch, [records[day] for day in days.tolist()])
    real = (sizes == sizes.max()) | ((sizes > 1) & (sizes >= _STRAY_SHARE * sizes.max()))
    kept = days[real[stretch]]
    return range(kept[0], kept[-1] + 1)


def span_of(counts: Counts) -> tuple[int, int] | None:
    """The first and last instant of the sound records, to the quarter hour."""
    quarters = counts.quarters[(counts.quarters > 0) & (counts.records[:, 0] > 0)]
    return (int(quarters[0]) * QUARTER_S, (int(quarters[-1]) + 1) * QUARTER_S - 1) if len(quarters) else None


def running_slots(timeline: Timeline, span: tuple[int, int]) -> np.ndarray:
    """Day × slot: whether the slot lies within the span."""
    first, last = ((instant - timeline.origin) // STEP_S for instant in span)
    running = np.zeros(timeline.days * SLOTS, bool)
    running[timeline.slot[first : last + 1]] = True
    return running.reshape(-1, SLOTS)


def outage_hours(
    counts: Counts, timeline: Timeline, span: tuple[int, int], working: np.ndarray, floor: float
) -> np.ndarray:
    """Hours (day × 24 + hour) with under `floor` of the volume that the quieter kind of day has at that hour."""
    instants = counts.quarters * QUARTER_S
    inside = (instants >= span[0]) & (instants <= span[1])
    volume = np.bincount(timeline.slots_of(instants[inside]) // 2, counts.volume[inside], timeline.days * 24)
    volume = volume.reshape(-1, 24)
    running = running_slots(timeline, span).reshape(-1, 24, 2).all(axis=2)
    # A day with under a twentieth of a busy day's volume says nothing about what is usual.
    daily = volume.sum(axis=1)
    alive = daily > np.quantile(daily[daily > 0], 0.9) / 20 if daily.any() else daily > 0
    seen = np.ma.array(volume, mask=~(running & alive[:, None]))
    usual = np.ma.median(seen, axis=0).filled(0)
    by_kind = [np.ma.median(seen[kind], axis=0).filled(np.inf) for kind in (working, ~working) if kind.any()]
    expected = np.maximum(np.minimum(usual, np.min(by_kind, axis=0)), usual / 5)
    out = (expected >= _MIN_EXPECTED) & (volume < floor * expected)
    expected_per_day = (expected * running).sum(axis=1)
    out |= ((expected_per_day >= _MIN_EXPECTED) & (daily < floor * expected_per_day / 5))[:, None]
    return np.flatnonzero(out & running)


def quietest_hour_if_shifted(moves_per_hour: np.ndarray) -> int | None:
    """People move least at about 4:00. If that time is busy and another is dead, the clock is off: say which."""
    if moves_per_hour.sum() < 1000:
        return None
    smooth = (np.roll(moves_per_hour, 1) + moves_per_hour + np.roll(moves_per_hour, -1)) / (3 * moves_per_hour.mean())
    return int(smooth.argmin()) if smooth[3] > 0.7 and smooth.min() < 0.35 else None
