"""What is set aside from a trace before stays or fares are sought in it."""

from typing import NamedTuple

import numpy as np

from citytide.udfs.blocks import EXTRA, LAT, LON, TIME, degrees
from citytide.udfs.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.timeline import Timeline, day_of

MEASURES = ("users", "duplicate", "drift", "shared_id", "ping_pong")
USERS, DUPLICATE, DRIFT, SHARED_ID, PING_PONG = range(len(MEASURES))
INTERVAL_MINUTES = 24 * 60 + 1

_BUSY_RECORDS_PER_DAY = 2000
_JUMP_M, _JUMP_M_PER_S = 1000.0, 300.0


class Ledger(NamedTuple):
    by_day: np.ndarray  # day × measure
    intervals: np.ndarray  # gaps between a user's records, by the nearest minute, a day or more last


def new_ledger(timeline: Timeline) -> Ledger:
    return Ledger(np.zeros((timeline.days, len(MEASURES)), np.int64), np.zeros(INTERVAL_MINUTES, np.int64))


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
def clean(records: np.ndarray, max_per_day: int, timeline: Timeline, trace: Trace, ledger: Ledger) -> int:
    """Unpack one user's sorted records into `trace`, one per second, and return how many remain."""
    if is_shared(records, max_per_day):
        for i in range(len(records)):
            ledger.by_day[day_of(timeline, np.int64(records[i, TIME])), SHARED_ID] += 1
        return 0
    times, extras, lons, lats = trace
    by_day, intervals = ledger
    extra_word = EXTRA if records.shape[1] > EXTRA else TIME
    kept, day, midnight, previous = np.uint64(0), 0, 0, -1
    for i in range(len(records)):
        time, lon, lat = np.int64(records[i, TIME]), degrees(records[i, LON]), degrees(records[i, LAT])
        if time >= midnight:
            day = day_of(timeline, time)
            midnight = timeline.day_start[day + 1]
            by_day[day, USERS] += 1
        if time == previous:
            by_day[day, DUPLICATE] += 1
            # Of two places in one second, believe the one nearer to the record before.
            last, before = np.int64(kept) - 1, np.int64(kept) - 2
            same = lon == lons[last] and lat == lats[last]
            if same or (
                before >= 0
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
def _floods(records: np.ndarray, max_per_day: int) -> bool:
    """Whether any 24 hours hold more than `max_per_day` of these sorted records."""
    for i in range(max_per_day, len(records)):
        if records[i, TIME] - records[i - max_per_day, TIME] < 86_400:
            return True
    return False


@inlined
def is_shared(records: np.ndarray, max_per_day: int) -> bool:
    """A gateway or a placeholder id: it floods, or it is busy and keeps jumping faster than an airliner."""
    if _floods(records, max_per_day):
        return True
    if not _floods(records, _BUSY_RECORDS_PER_DAY):
        return False
    jumps = 0
    for i in range(1, len(records)):
        here, before = records[i], records[i - 1]
        moved = squared_metres(degrees(here[LON]), degrees(here[LAT]), degrees(before[LON]), degrees(before[LAT]))
        jumps += moved > max(_JUMP_M, _JUMP_M_PER_S * (here[TIME] - before[TIME])) ** 2
    return 4 * jumps > len(records)
