"""Stays a day at a time, so that a new or late day can be spliced in and give what reading all the days would.

The stays that start from one noon to the next are found in a window of the whole local days around that midnight.
Each window's stays are spliced onto those before, which carries a stay on for as many days as it lasts.
"""

from math import ceil

import numpy as np

from citytide.udfs.geo.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.mobility.rules import Rules, is_cut
from citytide.udfs.mobility.stays import STAY, new_scratch, stays_in
from citytide.udfs.records.blocks import user_of
from citytide.udfs.records.cleaning import CleaningCounts, Trace, clean, empty_trace
from citytide.udfs.time.timeline import ALWAYS, HALF_DAY_S, MAX_OVERRUN_S, Timeline, day_of, half_of

_BEFORE_S, _AFTER_S, _CONTEXT_RECORDS = 3 * 3600, 5 * 3600, 6
_WORDS = STAY.itemsize // 8
_MIX = np.uint64(0x9E3779B97F4A7C15)


def context_days_for(rules: Rules, with_ends: bool) -> int:
    """The days on each side of its midnight that a window holds: one, unless silences or records are very long."""
    longest = max(rules.max_gap_s, rules.max_night_gap_s, rules.min_s, MAX_OVERRUN_S * with_ends)
    return ceil((longest + HALF_DAY_S) / 86_400)


@kernel
def find_stays(
    records: np.ndarray,
    bounds: np.ndarray,
    since: int,
    context_days: int,
    rules: Rules,
    timeline: Timeline,
    cleaning: CleaningCounts,
) -> np.ndarray:
    """Every user's stays in time order, from records as `traces` orders them. Windows before `since` are skipped."""
    trace, days = empty_trace(bounds), len(timeline.day_start) - 1
    scratch, own = new_scratch(len(trace.time)), np.empty(len(trace.time), STAY)
    stays, found = np.empty(len(records) + len(own) + days, STAY), 0
    for user in range(len(bounds) - 1):
        size = clean(records[bounds[user] : bounds[user + 1]], rules.max_per_day, timeline, trace, cleaning)
        if size == 0:
            continue
        if found + 2 * size + days > len(stays):  # where windows disagree, a stay is cut in two
            stays = np.concatenate((stays, np.empty(2 * size + days + len(stays), STAY)))
        times, first = trace.time[:size], found
        day = max(day_of(timeline, times[0]) - 1, (half_of(timeline, max(since, timeline.origin)) - 1) // 2)
        last_day, cut = day_of(timeline, times[-1]) + context_days - 1, ALWAYS[0]
        following = _window(times, day, context_days, timeline)
        while day <= last_day:
            low, high = following
            while day <= last_day and following == (low, high):
                day += 1
                following = _window(times, day, context_days, timeline)
            until = timeline.day_start[min(day, days)] + HALF_DAY_S if day <= last_day else ALWAYS[1]
            window = Trace(times[low:high], trace.extra[low:high], trace.lon[low:high], trace.lat[low:high])
            goes_on = found > first and stays[found - 1].start < cut <= stays[found - 1].end - rules.min_s
            count = stays_in(window, (cut, until), goes_on, rules, timeline, scratch, cleaning.by_half, own)
            found = first + _splice(stays[first:], found - first, own[:count], cut, rules.min_s, False, rules, timeline)
            cut = until
        for i in range(first, found):
            stays[i].user = user_of(records, bounds[user])
    return stays[:found]


@inlined
def _window(times: np.ndarray, day: int, context_days: int, timeline: Timeline) -> tuple[int, int]:
    starts, days = timeline.day_start, len(timeline.day_start) - 1
    opens, closes = starts[min(max(day + 1 - context_days, 0), days)], starts[min(day + 1 + context_days, days)]
    low, high = _first_from(times, opens), _first_from(times, closes)
    if context_days == 1 and 0 <= day < days - 1:  # where records abound, some hours of context are enough
        noon, next_noon = starts[day] + HALF_DAY_S, starts[day + 1] + HALF_DAY_S
        first, end = (
            low + _first_from(times[low:high], noon - _BEFORE_S),
            low + _first_from(times[low:high], next_noon + _AFTER_S),
        )
        while first > low and (first + _CONTEXT_RECORDS > high or times[first + _CONTEXT_RECORDS - 1] >= noon):
            first -= 1
        while end < high and (end - _CONTEXT_RECORDS < low or times[end - _CONTEXT_RECORDS] < next_noon):
            end += 1
        return first, end
    return low, high


@inlined
def _first_from(times: np.ndarray, instant: int) -> int:
    """A binary search without branches, which a processor would guess wrong half the time."""
    low, size = np.uint64(0), np.uint64(len(times))
    while size > 1:
        half = size >> np.uint64(1)
        low += half * np.uint64(times[low + half - np.uint64(1)] < instant)
        size -= half
    return int(np.int64(low)) + (size == 1 and times[low] < instant)


@kernel
def splice(
    earlier: np.ndarray, later: np.ndarray, cut: int, overlap_s: int, bridge: bool, rules: Rules, timeline: Timeline
) -> np.ndarray:
    """The stays of `earlier` that start before `cut`, then those of `later`. Both are by user and time.

    A stay goes on past the cut where both see it last `overlap_s` longer. `bridge` also joins two at one place over a
    silence, for where `later` was found without the records before the cut.
    """
    out, found, i, j = np.empty(len(earlier) + len(later), STAY), 0, 0, 0
    while i < len(earlier) or j < len(later):
        user = (
            later[j].user
            if i == len(earlier) or (j < len(later) and later[j].user < earlier[i].user)
            else earlier[i].user
        )
        count, first = 0, j
        while i < len(earlier) and earlier[i].user == user:
            out[found + count] = earlier[i]
            count, i = count + 1, i + 1
        while j < len(later) and later[j].user == user:
            j += 1
        found += _splice(out[found:], count, later[first:j], cut, overlap_s, bridge, rules, timeline)
    return out[:found]


@inlined
def _splice(
    stays: np.ndarray,
    count: int,
    later: np.ndarray,
    cut: int,
    overlap_s: int,
    bridge: bool,
    rules: Rules,
    timeline: Timeline,
) -> int:
    """For one user, in place. Returns the new count."""
    while count and stays[count - 1].start >= cut:
        count -= 1
    limit, before = cut + overlap_s, count
    if count and stays[count - 1].end > limit:
        stays[count - 1].end = limit
        if limit - stays[count - 1].start < rules.min_s:
            count = before = count - 1
    for i in range(len(later)):
        stay, start = later[i], max(later[i].start, cut)
        if count:
            last = stays[count - 1]
            goes_on = stay.start < cut and last.end == limit
            if bridge and squared_metres(last.lon, last.lat, stay.lon, stay.lat) <= rules.radius2:
                goes_on = not is_cut(last.end, stay.start, rules.max_gap_s, rules, timeline)
            if goes_on and count == before and stay.end > last.end:
                last.end, before = stay.end, -1
                continue
            start = max(start, last.end)
        if start == stay.start or stay.end - start >= rules.min_s:
            stays[count] = stay
            stays[count].start = start
            count += 1
    return count


@kernel
def day_checksums(stays: np.ndarray, day_start: np.ndarray) -> np.ndarray:
    """For each day, a sum of hashes of what the stays say about it. Equal sums show that the day has not changed."""
    sums, words = np.zeros(len(day_start) - 1, np.uint64), stays.view(np.uint64).reshape(-1, _WORDS)
    for i in range(len(stays)):
        start, end = stays[i].start, stays[i].end
        day = max(_first_from(day_start, start + 1) - 1, 0)
        while day < len(sums) and day_start[day] < end:
            within = np.uint64(max(start, day_start[day] - 1)), np.uint64(min(end, day_start[day + 1] + 1))
            mixed = np.uint64(0)
            for word in (words[i, 0], within[0], within[1], words[i, 3], words[i, 4]):
                mixed = (mixed ^ word) * _MIX
                mixed ^= mixed >> np.uint64(29)
            if start >= day_start[day]:
                for word in words[i, 5:]:  # these are 0 in what release 0.2.0 stored, so its sums hold
                    mixed += word * _MIX ^ word >> np.uint64(29)
            sums[day] += mixed
            day += 1
    return sums
