"""What is set aside from a trace before stays or fares are sought in it."""

from typing import NamedTuple

import numpy as np

from citytide.udfs.geo.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.records.blocks import EXTRA, LAT, LON, TIME, degrees
from citytide.udfs.time.timeline import Timeline, day_of

MEASURES = ("users", "duplicate", "drift", "shared_id", "ping_pong")
USERS, DUPLICATE, DRIFT, SHARED_ID, PING_PONG = range(len(MEASURES))
INTERVAL_MINUTES = 24 * 60 + 1

_BUSY_RECORDS_PER_DAY = 2000
_JUMP_M, _JUMP_M_PER_S = 1000.0, 300.0


class CleaningCounts(NamedTuple):
    by_half: np.ndarray  # half day × measure; what is judged by whole days stands in the first half
    intervals: np.ndarray  # day × the nearest minute: gaps between a user's records of that day


def new_cleaning_counts(timeline: Timeline) -> CleaningCounts:
    days = timeline.days
    return CleaningCounts(np.zeros((2 * days, len(MEASURES)), np.int64), np.zeros((days, INTERVAL_MINUTES), np.int64))


class Trace(NamedTuple):
    """One user's clean records, at the front of arrays that are used again for the next user."""

    time: np.ndarray
    extra: np.ndarray  # the sixth word, or else the time again
    lon: np.ndarray
    lat: np.ndarray


@kernel
def empty_trace(bounds: np.ndarray) -> Trace:
    longest = 0
    for user in range(len(bounds) - 1):
        longest = max(longest, bounds[user + 1] - bounds[user])
    return Trace(np.empty(longest, np.int64), np.empty(longest, np.int64), np.empty(longest), np.empty(longest))


@inlined
def clean(records: np.ndarray, max_per_day: int, timeline: Timeline, trace: Trace, cleaning: CleaningCounts) -> int:
    """Unpack one user's sorted records into `trace`, one per second, and return how many remain.

    Each local day is judged alone, so the result doesn't depend on which other days are read with it.
    """
    first, kept = 0, 0
    while first < len(records):
        day = day_of(timeline, np.int64(records[first, TIME]))
        end, midnight = first + 1, timeline.day_start[day + 1]
        while end < len(records) and records[end, TIME] < midnight:
            end += 1
        if is_shared(records[first:end], max_per_day):
            cleaning.by_half[2 * day, SHARED_ID] += end - first
        else:
            cleaning.by_half[2 * day, USERS] += 1
            kept = _clean_day(records[first:end], trace, kept, cleaning.by_half[2 * day], cleaning.intervals[day])
        first = end
    return kept


@inlined
def _clean_day(records: np.ndarray, trace: Trace, first: int, measures: np.ndarray, intervals: np.ndarray) -> int:
    times, extras, lons, lats = trace
    extra_word = EXTRA if records.shape[1] > EXTRA else TIME
    kept, previous = np.uint64(first), -1
    for i in range(len(records)):
        time, lon, lat = np.int64(records[i, TIME]), degrees(records[i, LON]), degrees(records[i, LAT])
        if time == previous:
            measures[DUPLICATE] += 1
            # Of two places in one second, believe the one nearer to the record before.
            last, before = np.int64(kept) - 1, np.int64(kept) - 2
            same = lon == lons[last] and lat == lats[last]
            if same or (
                before >= first
                and squared_metres(lon, lat, lons[before], lats[before])
                < squared_metres(lons[last], lats[last], lons[before], lats[before])
            ):
                extras[last], lons[last], lats[last] = records[i, extra_word], lon, lat
            continue
        if previous >= 0:
            intervals[min(np.uint64(time - previous + 30) // np.uint64(60), np.uint64(INTERVAL_MINUTES - 1))] += 1
        times[kept], extras[kept], lons[kept], lats[kept] = time, records[i, extra_word], lon, lat
        kept += np.uint64(1)
        previous = int(time)
    return int(np.int64(kept))


@inlined
def is_shared(records: np.ndarray, max_per_day: int) -> bool:
    """A gateway or a placeholder id: in one day it has too many records, or keeps outrunning an airliner."""
    if len(records) > max_per_day:
        return True
    if len(records) <= _BUSY_RECORDS_PER_DAY:
        return False
    jumps = 0
    for i in range(1, len(records)):
        here, before = records[i], records[i - 1]
        moved = squared_metres(degrees(here[LON]), degrees(here[LAT]), degrees(before[LON]), degrees(before[LAT]))
        jumps += moved > max(_JUMP_M, _JUMP_M_PER_S * (here[TIME] - before[TIME])) ** 2
    return 4 * jumps > len(records)
