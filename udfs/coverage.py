"""When a feed was really running, judged from its counts alone."""

import numpy as np

from citytide.udfs.tally import QUARTER_S, Counts
from citytide.udfs.timeline import SLOTS, STEP_S, Timeline

_STRAY_GAP_QUARTERS = 31 * 96
_STRAY_SHARE = 0.01
_MIN_EXPECTED = 20  # below this, an empty hour or day may be chance


def main_span(counts: Counts) -> tuple[int, int] | None:
    """The first and last instant of the data, less a few records that lie over a month from the rest."""
    dated = (counts.quarters > 0) & (counts.records[:, 0] > 0)
    quarters, records = counts.quarters[dated], counts.records[dated, 0]
    if not len(quarters):
        return None
    stretch = np.cumsum(np.diff(quarters, prepend=quarters[0]) > _STRAY_GAP_QUARTERS)
    sizes = np.bincount(stretch, records)
    real = (sizes == sizes.max()) | ((sizes > 1) & (sizes >= _STRAY_SHARE * sizes.max()))
    kept = quarters[real[stretch]]
    return int(kept[0]) * QUARTER_S, (int(kept[-1]) + 1) * QUARTER_S - 1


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
