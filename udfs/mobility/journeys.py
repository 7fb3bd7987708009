"""When people left and arrived, which records only bracket, and how long a feed's journeys take by distance."""

import numpy as np

from citytide.udfs.geo.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.mobility.rules import default_travel_s
from citytide.udfs.time.timeline import Timeline, day_of, seconds_within

BAND_KM = np.array([1.0, 2, 4, 8, 16, 32])  # the distances at which a feed's pace is measured
LINKED_S = 3 * 86_400  # stays farther apart than this say nothing about each other
_FOLLOWED, _SAMPLED, _SILENCES = range(3)  # two ways to measure; all sampled seconds, weighted and plain counts
_SECONDS, _DEFAULT_SECONDS, _JOURNEYS = range(3)
SUMS_SHAPE = 3, len(BAND_KM), 3

_NEAR_END_M = 600.0  # a record this close to a stay may be of the stay
_DETOUR, _DETOUR_M = 1.15, 300.0
_DENSE_S, _SPARSE_S = 300, 4500
_STOP_S = 900
_NIGHT_TRAVEL = 0.15  # of the day's, in home hours
_SHIFT_S, _COMMUTE_WEIGHT = 3 * 3600, 10
_PRIOR_JOURNEYS, _LOG_UNIT = 10, 1000


@inlined
def metres_between(lon1: float, lat1: float, lon2: float, lat2: float) -> float:
    return np.sqrt(squared_metres(lon1, lat1, lon2, lat2))


@inlined
def vias_of(a: np.record, b: np.record) -> tuple[int, int, float, float, float, float]:
    """The times of the first and the last record between two stays (0 for none), and each one's metres from both."""
    first, last = int(np.int64(b.via1_time)), int(np.int64(b.via2_time))
    if not a.end <= first <= b.start:
        return 0, 0, 0.0, 0.0, 0.0, 0.0
    out, ahead = (
        metres_between(a.lon, a.lat, b.via1_lon, b.via1_lat),
        metres_between(b.lon, b.lat, b.via1_lon, b.via1_lat),
    )
    if not first < last <= b.start:
        return first, first, out, ahead, out, ahead
    behind = metres_between(a.lon, a.lat, b.via2_lon, b.via2_lat)
    return first, last, out, ahead, behind, metres_between(b.lon, b.lat, b.via2_lon, b.via2_lat)


@inlined
def _is_on_the_way(from_origin: float, to_destination: float, direct: float) -> bool:
    return from_origin + to_destination <= _DETOUR * direct + _DETOUR_M


@inlined
def usual_travel_s(metres: float, pace: np.ndarray) -> float:
    """`pace` has, for each of `BAND_KM`, the feed's time over the default."""
    at = min(max(np.log2(max(metres, 1.0) / 1000), 0.0), len(pace) - 1.000001)
    return default_travel_s(metres) * (pace[int(at)] + (pace[int(at) + 1] - pace[int(at)]) * (at - int(at)))


@inlined
def place_in_silence(heard: int, heard_again: int, travel_s: float, timeline: Timeline) -> tuple[int, int]:
    """A journey that left no record is put in the middle of the time for it, in which the night counts for little."""
    length = min(int(travel_s), heard_again - heard)
    low, high = heard, heard_again - length
    waking_s = _waking_s(low, high, timeline)
    while high - low > 60 and waking_s < heard_again - length - heard:
        middle = (low + high) // 2
        low, high = (middle, high) if 2 * _waking_s(heard, middle, timeline) < waking_s else (low, middle)
    return (low + high) // 2, (low + high) // 2 + length


@inlined
def _waking_s(start: int, end: int, timeline: Timeline) -> float:
    return end - start - (1 - _NIGHT_TRAVEL) * seconds_within(timeline.home_before, timeline.origin, start, end)


@inlined
def journey(a: np.record, b: np.record, pace: np.ndarray, timeline: Timeline) -> tuple[int, int, bool]:
    """When the person left one stay and arrived at the next, and whether records show that they went straight there."""
    direct = metres_between(a.lon, a.lat, b.lon, b.lat)
    travel_s = usual_travel_s(direct, pace)
    first, last, out, ahead, behind, to_go = vias_of(a, b)
    if first:
        per_m = travel_s / max(direct, 1.0)
        if direct - out - to_go > direct / 3 and last > first:  # the records cover enough to give their own speed
            per_m = min((last - first) / (direct - out - to_go), 2 * per_m)
        is_dense = b.via_gap_s <= _STOP_S and max(first - a.end, b.start - last) <= _DENSE_S
        has_stopped = (
            b.via_gap_s > _STOP_S
            and last - first > 1.5 * usual_travel_s(max(direct - out - to_go, 0.0), pace) + _STOP_S
        )
        is_straight = _is_on_the_way(out, ahead, direct) and _is_on_the_way(behind, to_go, direct)
        if is_dense or (not has_stopped and (is_straight or max(out, to_go) < direct / 2)):
            return max(a.end, first - int(per_m * out)), min(b.start, last + int(per_m * to_go)), True
    left, arrived = place_in_silence(a.end, b.start, travel_s, timeline)
    return left, arrived, False


@kernel
def journey_times(stays: np.ndarray, which: np.ndarray, paces: np.ndarray, timeline: Timeline) -> np.ndarray:
    """The seconds of leaving and of arriving, from each stay in `which` to the next. `paces` is week × band."""
    times = np.empty((2, len(which)), np.int64)
    for row in range(len(which)):
        a, b = stays[which[row]], stays[which[row] + 1]
        times[0, row], times[1, row], _ = journey(a, b, paces[day_of(timeline, a.end) // 7], timeline)
    return times


@kernel
def timing_sums(stays: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Week × `SUMS_SHAPE`, of journeys by the end of the stay before. Whole numbers, so they add up in any order."""
    sums = np.zeros(((len(timeline.day_start) - 1) // 7, *SUMS_SHAPE), np.int64)
    for i in range(len(stays) - 1):
        a, b = stays[i], stays[i + 1]
        if a.user != b.user or b.start - a.end > LINKED_S or b.interval_s == 0:
            continue
        direct = metres_between(a.lon, a.lat, b.lon, b.lat)
        band = int(min(max(np.log2(max(direct, 1.0) / 1000) + 0.5, 0.0), len(BAND_KM) - 1.0))
        own, default_s = sums[day_of(timeline, a.end) // 7, :, band], default_travel_s(direct)
        first, last, out, ahead, behind, to_go = vias_of(a, b)
        if first and not (_is_on_the_way(out, ahead, direct) and _is_on_the_way(behind, to_go, direct)):
            continue
        covered = (behind - to_go - out + ahead) / 2
        if (
            last > first
            and covered > max(direct / 3, _NEAR_END_M)
            and (last - first) * direct / covered < 3 * default_s
        ):
            # In logarithms, since an unseen stop between the two makes a few journeys look very slow.
            _add(own[_FOLLOWED], _LOG_UNIT * np.log((last - first) * direct / covered / default_s), _LOG_UNIT, 1)
        seen = direct - 2 * _NEAR_END_M
        if seen > _NEAR_END_M and last - first < 3 * default_s:
            # Each record stands for half the silence on either side, so those on the way add up to the time there.
            along, further = (direct + out - ahead) / 2, (direct + behind - to_go) / 2
            seconds = (first - a.end) / 2 * (first > 0 and _NEAR_END_M < along < direct - _NEAR_END_M)
            seconds += (b.start - last) / 2 * (first > 0 and _NEAR_END_M < further < direct - _NEAR_END_M)
            if covered > 0:
                seconds += (
                    (last - first) * max(min(further, direct - _NEAR_END_M) - max(along, _NEAR_END_M), 0) / covered
                )
            # Unseen stops on the way err long. The morning's commute has few, and errs short, so they are mixed.
            night_s = seconds_within(timeline.home_before, timeline.origin, max(a.start, a.end - 4 * _SHIFT_S), a.end)
            weight = _COMMUTE_WEIGHT if min(night_s, b.end - b.start) >= _SHIFT_S else 1
            if b.start - a.end < 4 * _SHIFT_S:
                _add(own[_SAMPLED], weight * seconds, weight * default_s * seen / direct, seconds > 0)
                own[_SILENCES, _DEFAULT_SECONDS] += weight * (seconds > 0)
            _add(own[_SILENCES], seconds, 0, seconds > 0)
    return sums


@inlined
def _add(sums: np.ndarray, seconds: float, default_s: float, journeys: int) -> None:
    sums[_SECONDS] += int(seconds)
    sums[_DEFAULT_SECONDS] += int(default_s)
    sums[_JOURNEYS] += journeys


def fit_pace(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From one week's `timing_sums`: by band, the feed's time over the default, and the journeys that tell so.

    Each way of measuring errs long where its premise fails, so the one that gives the least time is believed.
    Following two records favours slow journeys in a sparse feed. Sampling counts silences where moving makes records.
    """
    seconds, default_s, journeys = np.moveaxis(sums[:_SILENCES], -1, 0)
    # In a sparse feed, the journeys that weigh most are those whose silences were short enough to leave long stays.
    all_s, weighed, heard = sums[_SILENCES].sum(axis=0).clip(1)
    if all_s / heard > _SPARSE_S:
        seconds = seconds * np.array([[1], [np.clip(all_s / heard * weighed / max(seconds[_SAMPLED].sum(), 1), 1, 2)]])
    by_band, ratio = seconds / default_s.clip(1), seconds.sum(axis=1) / default_s.sum(axis=1).clip(1)
    by_band[_FOLLOWED], ratio[_FOLLOWED], count = (
        np.exp(by_band[_FOLLOWED]),
        np.exp(ratio[_FOLLOWED]),
        journeys.sum(axis=1),
    )
    if count.max() < _PRIOR_JOURNEYS:
        return np.ones(len(BAND_KM)), np.zeros(len(BAND_KM), int)
    way = np.argmin(np.where(count >= _PRIOR_JOURNEYS, ratio * (1 + 2 / np.sqrt(count.clip(1))), np.inf))
    weight = journeys[way] / (journeys[way] + 5 * _PRIOR_JOURNEYS)
    pace = weight * by_band[way] + (1 - weight) * ratio[way]
    return pace.round(3), journeys[way]
