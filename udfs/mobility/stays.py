"""From clusters of records to stays: which last long enough, where they lie, and what was heard on the way there."""

from typing import NamedTuple

import numpy as np

from citytide.udfs.geo.distance import flat_squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.mobility.clusters import JITTER, MAX_SITES, MAX_WEIGHT_S, SPAN, apart2, find_clusters
from citytide.udfs.mobility.rules import Rules, default_travel_s, usual_silence
from citytide.udfs.records.cleaning import Trace
from citytide.udfs.time.timeline import Timeline

# The vias are the first and the last record between the stay before and this one, and `via_gap_s` is the longest
# silence from one to the other. All that is 0 is not known.
STAY = np.dtype(
    [
        ("user", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("lon", "f8"),
        ("lat", "f8"),
        ("interval_s", "i4"),
        ("via_gap_s", "i4"),
    ]
    + [(f"via{n}_{name}", kind) for n in (1, 2) for name, kind in (("time", "u4"), ("lon", "f4"), ("lat", "f4"))]
)
_DENSE_S = 300  # between records that show a way, and not only places
_APPROACH_S = 720  # to walk in from a stay's radius, with a wait or two
_CORE_M, _CORE_SPREADS, _SMOOTHING_S = 25.0, 1.5, 20
_PAUSE_S = 120  # records closer together than this may be of someone who passes
_BESIDE_A_STAY = 0.15  # most of a silence next to a stay belongs to that stay
_PASSING = 2 * 600.0  # twice the seconds, as weights are
_EDGE_S = 60  # a stay's first and last records may be from the way, so the silence outside counts for little
_TOWERS_RADII, _MAX_PULL_RADII = 2.7, 0.7  # from the main tower: the others that count, and how far they move it


class Scratch(NamedTuple):
    runs: np.ndarray
    clusters: np.ndarray
    sites: np.ndarray


@kernel
def new_scratch(records: int) -> Scratch:
    return Scratch(np.empty(records, SPAN), np.empty(records, SPAN), np.empty(MAX_SITES, SPAN))


@inlined
def stays_in(
    trace: Trace,
    wanted: tuple[int, int],
    goes_on: bool,
    rules: Rules,
    timeline: Timeline,
    scratch: Scratch,
    by_half: np.ndarray,
    stays: np.ndarray,
) -> int:
    """Write the trace's stays that reach into the `wanted` times, less their user, and return how many.

    Where a known stay `goes_on` into those times, one that began before them only tells when it ends.
    """
    runs, clusters, sites = scratch
    interval_s = _usual_interval(trace.time, rules)
    max_gap_s = max(rules.max_gap_s, min(usual_silence(interval_s, rules), 2 * rules.max_night_gap_s))
    count = find_clusters(trace, wanted, max_gap_s, rules, timeline, runs, clusters, sites, by_half)
    found, after_stay = 0, 0
    for i in range(count):
        cluster = clusters[i]
        if cluster.end == cluster.start or cluster.start >= wanted[1] + rules.min_s:
            continue
        first, last = _without_approaches(trace, cluster)
        if cluster.end - cluster.start < rules.min_s and not _lengthen(trace, last, clusters[:count], i, rules):
            continue
        if cluster.end > wanted[0]:
            stay = stays[found]
            stay.start, stay.end, stay.interval_s = cluster.start, cluster.end, interval_s
            stay.lon, stay.lat = cluster.lon, cluster.lat
            if cluster.start >= wanted[0] or not goes_on:
                stay.lon, stay.lat = _position(trace, first, last, cluster, sites, rules)
            _note_vias(stay, trace, after_stay, first - 1)
            found += 1
        after_stay = last + 1
    return found


@inlined
def _usual_interval(times: np.ndarray, rules: Rules) -> int:
    """The gap between records at a random moment. Gaps far longer than the others are a phone that is off."""
    if len(times) <= 2:
        return 0
    span = times[-1] - times[0]
    total, squares, _ = _gaps_up_to(times, rules.max_gap_s)
    if 4 * total < span:  # heard too seldom to tell, but for the longest
        total, squares, longest = _gaps_up_to(times, span)
        return (squares - longest**2) // (total - longest)
    if total < span:
        total, squares, _ = _gaps_up_to(times, usual_silence(squares // total, rules))
    return squares // total


@inlined
def _gaps_up_to(times: np.ndarray, limit: int) -> tuple[int, int, int]:
    """Their sum, the sum of their squares, and the longest."""
    total, squares, longest = 0, 0, 0
    for i in range(len(times) - 1):
        gap = times[i + 1] - times[i]
        gap *= gap <= limit
        total, squares, longest = total + gap, squares + gap * gap, max(longest, gap)
    return total, squares, longest


@inlined
def _without_approaches(trace: Trace, cluster: np.record) -> tuple[int, int]:
    """Dense records show the way in and out, within the radius. Cuts that off, and returns the records that remain."""
    first = _at_rest(trace, cluster.first, cluster.last, 1, cluster.cosine)
    last = _at_rest(trace, cluster.last, first, -1, cluster.cosine)
    cluster.start = trace.time[first]
    if last != cluster.last:
        cluster.end = min(trace.extra[last], trace.time[last + 1])
    return first, last


@inlined
def _at_rest(trace: Trace, edge: int, other: int, step: int, cosine: float) -> int:
    """From `edge` towards `other`, the first record that lies among those of some minutes further in."""
    times, ends, lons, lats = trace
    if edge == other or abs(times[edge + step] - times[edge]) > _DENSE_S or ends[edge] - times[edge] > _DENSE_S:
        return edge
    inner = edge
    while inner != other and abs(times[inner] - times[edge]) < _APPROACH_S:
        inner += step
    count, east, north, squares, i = 0, 0.0, 0.0, 0.0, inner
    while count == 0 or (i != other + step and abs(times[i] - times[inner]) < _APPROACH_S):
        count, east, north = count + 1, east + lons[i] - lons[inner], north + lats[i] - lats[inner]
        squares += flat_squared_metres(lons[i] - lons[inner], lats[i] - lats[inner], cosine)
        i += step
    lon, lat = lons[inner] + east / count, lats[inner] + north / count
    spread2 = _CORE_SPREADS**2 * (squares / count - flat_squared_metres(east, north, cosine) / count**2)
    while edge != inner and abs(times[edge + step] - times[edge]) <= _DENSE_S:
        count, east, north, i = 0, 0.0, 0.0, edge
        while i != inner and abs(times[i] - times[edge]) < _SMOOTHING_S:  # or one wild fix would pass for the arrival
            count, east, north, i = count + 1, east + lons[i] - lon, north + lats[i] - lat, i + step
        if flat_squared_metres(east, north, cosine) <= max(_CORE_M**2 * count**2, spread2 * count):
            break
        edge += step
    return edge


@inlined
def _lengthen(trace: Trace, last: int, clusters: np.ndarray, index: int, rules: Rules) -> bool:
    """Make a short cluster as long as a stay, if the silences around it leave the time."""
    cluster, before, after = clusters[index], 0, 0
    heard_s = cluster.end - cluster.start
    lacking = rules.min_s - heard_s
    if heard_s >= JITTER * rules.min_s and last + 1 < len(trace.time) and trace.time[last + 1] - cluster.end > lacking:
        after = lacking
    elif heard_s >= _PAUSE_S:
        if index and cluster.start == trace.time[cluster.first]:
            before = _spare_s(clusters[index - 1], cluster, clusters[index - 1], rules)
        if index + 1 < len(clusters) and last == cluster.last:
            after = _spare_s(cluster, clusters[index + 1], clusters[index + 1], rules)
    if before + after < lacking:
        return False
    cluster.start -= lacking * before // (before + after)
    cluster.end = cluster.start + rules.min_s
    return True


@inlined
def _spare_s(earlier: np.record, later: np.record, neighbour: np.record, rules: Rules) -> int:
    """Of the silence between two clusters, what neither the journey nor a stay at the `neighbour` accounts for."""
    spare = max(later.start - earlier.end - default_travel_s(np.sqrt(apart2(earlier, later))), 0.0)
    return 0 if later.cut else int(spare * (_BESIDE_A_STAY if neighbour.end - neighbour.start >= rules.min_s else 1))


@inlined
def _position(
    trace: Trace, first: int, last: int, cluster: np.record, sites: np.ndarray, rules: Rules
) -> tuple[float, float]:
    """Among the towers that heard the stay, and within the radius of the main one.

    Each weighs the root of its time: that a second tower is heard at all says more than how often. One that
    is heard for a few minutes may only have been passed, and weighs in proportion.
    """
    times, ends, lons, lats = trace
    count, gap_before, i, one = 0, _EDGE_S, np.uint64(first), np.uint64(1)
    while i <= np.uint64(last):
        lon, lat, seconds = lons[i], lats[i], 0
        while i <= np.uint64(last) and (lons[i] == lon) & (lats[i] == lat):
            gap_after = min(times[i + one] - times[i], MAX_WEIGHT_S) if i < np.uint64(last) else _EDGE_S
            seconds, gap_before, i = seconds + max(gap_before + gap_after, 2 * (ends[i] - times[i])), gap_after, i + one
        site = count
        for known in range(count):
            site = known if (sites[known].lon == lon) & (sites[known].lat == lat) else site
        if site == len(sites):  # these are fixes, not towers
            return _mean_near(trace, first, last, cluster, rules)
        sites[site].weight = seconds + (sites[site].weight if site < count else 0.0)
        sites[site].lon, sites[site].lat, count = lon, lat, max(count, site + 1)
    site = 0
    for other in range(count):
        site = other if sites[other].weight > sites[site].weight else site
    main, east, north, total = sites[site], 0.0, 0.0, 0.0
    main.cosine = cluster.cosine
    for other in range(count):
        if apart2(sites[other], main) <= _TOWERS_RADII**2 * rules.radius2:
            weight = sites[other].weight / np.sqrt(max(sites[other].weight, _PASSING))
            east, north = east + weight * (sites[other].lon - main.lon), north + weight * (sites[other].lat - main.lat)
            total += weight
    total = max(total, np.sqrt(flat_squared_metres(east, north, main.cosine) / rules.radius2) / _MAX_PULL_RADII)
    return main.lon + east / total, main.lat + north / total


@inlined
def _mean_near(trace: Trace, first: int, last: int, cluster: np.record, rules: Rules) -> tuple[float, float]:
    """The mean, by time, of the records round the one that lies nearest to the cluster's centre."""
    times, _, lons, lats = trace
    nearest, least2 = first, np.inf
    for i in range(first, last + 1):
        away2 = flat_squared_metres(lons[i] - cluster.lon, lats[i] - cluster.lat, cluster.cosine)
        nearest, least2 = (i, away2) if away2 < least2 else (nearest, least2)
    east, north, total = 0.0, 0.0, 0.0
    for i in range(first, last + 1):
        if flat_squared_metres(lons[i] - lons[nearest], lats[i] - lats[nearest], cluster.cosine) <= rules.radius2:
            weight = min(times[min(i + 1, last)] - times[max(i - 1, first)], 2 * MAX_WEIGHT_S)
            east, north = east + weight * (lons[i] - lons[nearest]), north + weight * (lats[i] - lats[nearest])
            total += weight
    return lons[nearest] + east / total, lats[nearest] + north / total


@inlined
def _note_vias(stay: np.record, trace: Trace, first: int, last: int) -> None:
    stay.via1_time = stay.via2_time = stay.via_gap_s = 0
    for i in range(first, last):
        stay.via_gap_s = max(stay.via_gap_s, trace.time[i + 1] - trace.time[i])
    stay.via1_lon = stay.via1_lat = stay.via2_lon = stay.via2_lat = 0.0
    if first <= last:
        stay.via1_time, stay.via1_lon, stay.via1_lat = trace.time[first], trace.lon[first], trace.lat[first]
    if first < last:
        stay.via2_time, stay.via2_lon, stay.via2_lat = trace.time[last], trace.lon[last], trace.lat[last]
