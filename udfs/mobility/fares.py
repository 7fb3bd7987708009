"""Fares in taxis' GPS traces: from the first occupied fix to the first vacant one after it."""

import numpy as np

from citytide.udfs.geo.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.records.blocks import user_of
from citytide.udfs.records.cleaning import DRIFT, CleaningCounts, Trace, clean, empty_trace
from citytide.udfs.time.timeline import HALF_DAY_S, Timeline, half_of

_MAX_M_PER_S = 200 / 3.6
_GPS_ERROR_M = 200.0
_MAX_WILD_FIXES = 5
_MAX_GAP_S = 1800  # in a longer silence the meter may have changed anywhere
_MIN_FARE_S, _MAX_FARE_S = 60, HALF_DAY_S  # a longer one is a meter left on
_IDLE_METER_S, _IDLE_METER_M = 300, 100.0

FARE = np.dtype(
    [("user", "i8"), ("start", "i8"), ("end", "i8")]
    + [(name, "f8") for name in ("origin_lon", "origin_lat", "destination_lon", "destination_lat")]
)


@kernel
def find_fares(
    records: np.ndarray, bounds: np.ndarray, max_per_day: int, timeline: Timeline, cleaning: CleaningCounts
) -> np.ndarray:
    trace = empty_trace(bounds)
    time, occupied, lon, lat = trace
    fares, found = np.empty(len(records) // 2, FARE), 0
    for taxi in range(len(bounds) - 1):
        size = clean(records[bounds[taxi] : bounds[taxi + 1]], max_per_day, timeline, trace, cleaning)
        size = _drop_wild_fixes(trace, size, timeline, cleaning)
        pick_up = -1
        for i in range(1, size):
            if time[i] - time[i - 1] > _MAX_GAP_S:
                pick_up = -1
            elif occupied[i] and not occupied[i - 1]:
                pick_up = i
            elif not occupied[i] and pick_up >= 0:
                moved = squared_metres(lon[pick_up], lat[pick_up], lon[i], lat[i]) >= _IDLE_METER_M**2
                if (_MIN_FARE_S if moved else _IDLE_METER_S) <= time[i] - time[pick_up] <= _MAX_FARE_S:
                    fare = fares[found]
                    fare.user, fare.start, fare.end = user_of(records, bounds[taxi]), time[pick_up], time[i]
                    fare.origin_lon, fare.origin_lat = lon[pick_up], lat[pick_up]
                    fare.destination_lon, fare.destination_lat = lon[i], lat[i]
                    found += 1
                pick_up = -1
    return fares[:found]


@inlined
def _reachable(trace: Trace, a: int, b: int) -> bool:
    reach = _GPS_ERROR_M + _MAX_M_PER_S * (trace.time[b] - trace.time[a])
    return squared_metres(trace.lon[a], trace.lat[a], trace.lon[b], trace.lat[b]) <= reach**2


@inlined
def _drop_wild_fixes(trace: Trace, size: int, timeline: Timeline, cleaning: CleaningCounts) -> int:
    """Drop fixes that no taxi could reach, if the trace soon resumes where it could be."""
    kept = 0
    for i in range(size):
        wild = False
        if kept and not _reachable(trace, kept - 1, i):
            for later in range(i + 1, min(i + 1 + _MAX_WILD_FIXES, size)):
                wild |= _reachable(trace, kept - 1, later) and not _reachable(trace, i, later)
            wild |= i == size - 1
        if wild:
            cleaning.by_half[half_of(timeline, trace.time[i]), DRIFT] += 1
        else:
            trace.time[kept], trace.extra[kept] = trace.time[i], trace.extra[i]
            trace.lon[kept], trace.lat[kept] = trace.lon[i], trace.lat[i]
            kept += 1
    return kept
