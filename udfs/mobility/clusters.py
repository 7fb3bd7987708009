"""Clusters of records, by time-ordered ST-DBSCAN (Ling et al. 2022, eq. 2–3).

Records join a cluster in time order while they lie within the radius of its centre. Ours: a cluster then takes in
excursions that return to it too soon to be visits, as ping-pong when they are near and as drift when they are far.
"""

import numpy as np

from citytide.udfs.geo.distance import cosine_of, flat_squared_metres
from citytide.udfs.jit import inlined
from citytide.udfs.mobility.rules import Rules, is_cut
from citytide.udfs.records.cleaning import DRIFT, PING_PONG, Trace
from citytide.udfs.time.timeline import Timeline, half_of

_MAX_AWAY_S = 7500  # one missed record of an hourly feed, with slack
MAX_WEIGHT_S = 1800  # a record speaks for at most this much of the silence on each side
JITTER = 0.8  # two half-hourly records are often a little less than half an hour apart
_MAX_GLITCH_S = 60
_BOUNCES = 3  # records in a row that ping-pong often takes
_FEW_RECORDS = 4
MAX_SITES = 16
_BAND_DEGREES = 0.05  # of latitude, within which one cosine serves: working it out costs a fifth of the search


# A run is consecutive records within the radius. A cluster is consecutive runs, and a site is a place among them.
SPAN = np.dtype(
    [
        ("lon", "f8"),
        ("lat", "f8"),
        ("cosine", "f8"),
        ("weight", "f8"),
        ("start", "i8"),
        ("end", "i8"),
        ("records", "i8"),
        ("positions", "i8"),  # in a run: one more each time that the coordinates change
        ("first", "i8"),  # record
        ("last", "i8"),
        ("cut", "i8"),  # whether a silence too long to bridge comes before it
    ]
)


@inlined
def find_clusters(
    trace: Trace,
    counted: tuple[int, int],
    max_gap_s: int,
    rules: Rules,
    timeline: Timeline,
    runs: np.ndarray,
    clusters: np.ndarray,
    sites: np.ndarray,
    by_half: np.ndarray,
) -> int:
    """Fill `clusters`, and return their number. Noise is counted between the `counted` times."""
    run_count = _split_into_runs(trace, max_gap_s, rules, timeline, runs)
    count = _cluster(runs[:run_count], trace.time, counted, rules, timeline, sites, clusters, by_half)
    return _join_neighbours(clusters[:count], rules)


@inlined
def apart2(a: np.record, b: np.record) -> float:
    return flat_squared_metres(a.lon - b.lon, a.lat - b.lat, b.cosine)


@inlined
def _pull(span: np.record, lon: float, lat: float, weight: float) -> None:
    """Move a weighted mean. Written as a step, it stays exact while the position doesn't change."""
    span.weight += weight
    share = weight / span.weight
    span.lon += (lon - span.lon) * share
    span.lat += (lat - span.lat) * share


@inlined
def _split_into_runs(trace: Trace, max_gap_s: int, rules: Rules, timeline: Timeline, runs: np.ndarray) -> int:
    """Sums are of offsets from a run's first record, so no division waits on another, and one position stays exact."""
    times, ends, lons, lats = trace
    count, size, i, cut = 0, np.uint64(len(times)), np.uint64(0), True
    one, band, cosine, gap_before = np.uint64(1), np.inf, 0.0, MAX_WEIGHT_S
    while i < size:
        first, lon, lat, end = i, lons[i], lats[i], ends[i]
        if abs(lat - band) > _BAND_DEGREES:
            band, cosine = lat, cosine_of(lat)
        run, east, north, total, positions = runs[count], 0.0, 0.0, 0.0, 1
        run.cut = cut
        while True:
            following = min(i + one, size - one)
            gap_after = min(times[following] - times[i], MAX_WEIGHT_S) if following > i else MAX_WEIGHT_S
            weight = float(max(gap_before + gap_after, 2 * (ends[i] - times[i])))
            east, north, total = east + weight * (lons[i] - lon), north + weight * (lats[i] - lat), total + weight
            gap_before, end, i = gap_after, max(end, ends[i]), i + one
            if i == size:
                break
            cut = is_cut(end, times[i], max_gap_s, rules, timeline)
            away2 = flat_squared_metres((lons[i] - lon) * total - east, (lats[i] - lat) * total - north, cosine)
            if cut or away2 > rules.radius2 * total * total:
                end = min(end, times[i])  # a record's own end yields to a later record elsewhere
                break
            positions += (lons[i] != lons[i - one]) | (lats[i] != lats[i - one])
        run.lon, run.lat, run.cosine, run.weight = lon + east / total, lat + north / total, cosine, total
        run.start, run.end, run.records, run.positions = times[first], end, i - first, positions
        run.first, run.last = first, i - one
        count += 1
    return count


@inlined
def _cluster(
    runs: np.ndarray,
    times: np.ndarray,
    counted: tuple[int, int],
    rules: Rules,
    timeline: Timeline,
    sites: np.ndarray,
    clusters: np.ndarray,
    by_half: np.ndarray,
) -> int:
    count, following = 0, 0
    while following < len(runs):
        clusters[count] = sites[0] = runs[following]
        cluster, site_count = clusters[count], 1
        following += 1
        while following < len(runs):
            back = _return_to(cluster, sites, site_count, runs, following, rules)
            if back < 0:
                break
            for i in range(following, back + 1):
                run = runs[i]
                away2 = apart2(run, cluster)
                if i < back and away2 > rules.ping_pong2:
                    for record in range(run.first, run.first + run.records):
                        by_half[half_of(timeline, times[record]), DRIFT] += counted[0] <= times[record] < counted[1]
                    continue
                if away2 > rules.radius2 and counted[0] <= run.start < counted[1]:
                    by_half[half_of(timeline, run.start), PING_PONG] += run.records
                site_count = _note_site(sites, site_count, run, rules)
                _pull(cluster, run.lon, run.lat, run.weight)
                cluster.records += run.records
            cluster.end, cluster.last = runs[back].end, runs[back].last
            following = back + 1
        # A site may show itself as ping-pong only late in a stay, so look back at what came just before.
        while count and not cluster.cut and _belongs(clusters[count - 1], cluster, sites, site_count, rules):
            count -= 1
            _join(clusters[count], cluster)
            cluster = clusters[count]
        count += 1
    return count


@inlined
def _join(earlier: np.record, later: np.record) -> None:
    _pull(earlier, later.lon, later.lat, later.weight)
    earlier.end, earlier.last, earlier.records = later.end, later.last, earlier.records + later.records


@inlined
def _join_neighbours(clusters: np.ndarray, rules: Rules) -> int:
    count = 0
    for i in range(len(clusters)):
        if count < i:
            clusters[count] = clusters[i]
        while count and not clusters[count].cut and _is_one_place(clusters[count - 1], clusters[count], rules):
            count -= 1
            _join(clusters[count], clusters[count + 1])
        count += 1
    return count


@inlined
def _is_one_place(earlier: np.record, later: np.record, rules: Rules) -> bool:
    """Of two clusters in a row, which may lie a little beyond the radius where towers are far apart."""
    radii2, enough_s = apart2(earlier, later) / rules.radius2, JITTER * rules.min_s
    if radii2 <= 1 or radii2 > 3:
        return radii2 <= 1
    if min(earlier.end - earlier.start, later.end - later.start) >= enough_s:
        return min(earlier.records, later.records) <= _BOUNCES
    # A phone that falls silent and is next heard close by has stopped there.
    is_passing = max(earlier.end - earlier.start, later.end - later.start) < rules.min_s
    return is_passing and later.start - earlier.end >= enough_s


@inlined
def _note_site(sites: np.ndarray, count: int, run: np.record, rules: Rules) -> int:
    found = -1
    for i in range(count):
        if found < 0 and 4 * apart2(run, sites[i]) <= rules.radius2:
            found = i
    if found >= 0:
        sites[found].records += run.records
    elif count < len(sites):
        sites[count] = run
        count += 1
    return count


@inlined
def _belongs(span: np.record, cluster: np.record, sites: np.ndarray, count: int, rules: Rules) -> bool:
    """Whether a span lies at the cluster, or at one of its sites: briefly, unless the site is a main one."""
    away2 = apart2(span, cluster)
    belongs = away2 <= rules.radius2
    if not belongs and away2 <= rules.ping_pong2:
        duration = span.end - span.start
        brief = duration < rules.min_s or (1 < span.records <= _FEW_RECORDS and duration < _MAX_AWAY_S)
        for i in range(count):
            main = 4 * sites[i].records >= cluster.records
            belongs |= (brief or main) and 4 * apart2(span, sites[i]) <= rules.radius2
    return belongs


@inlined
def _return_to(
    cluster: np.record, sites: np.ndarray, site_count: int, runs: np.ndarray, following: int, rules: Rules
) -> int:
    """The first run from `following` on that is back at the cluster with only noise before it, or -1."""
    records, positions, far_records, away_s, impossible, back = 0, 0, 0, 0, False, -1
    for i in range(following, len(runs)):
        run = runs[i]
        silence = run.start - runs[i - 1].end
        away_s += silence if silence <= rules.max_gap_s else 0  # a bridged night is no time away
        if run.cut or (i > following and away_s > _MAX_AWAY_S):
            break
        if _belongs(run, cluster, sites, site_count, rules):
            # Without two records in place on either side, far and back again is a shuttle, not drift.
            dwelling = cluster.records > 1 or run.records > 1 or cluster.end > cluster.start
            if far_records == 0 or (dwelling and (impossible or (far_records == 1 and records <= 2))):
                back = i
            break
        away2, duration = apart2(run, cluster), run.end - run.start
        records += run.records
        positions += run.positions
        away_s += duration
        if away2 > rules.ping_pong2:
            far_records += run.records
            impossible |= away2 > (rules.max_m_per_s * (run.start - cluster.end)) ** 2
        is_visit = duration >= JITTER * rules.min_s and not (
            2 <= run.records <= _BOUNCES and 4 * away2 <= rules.ping_pong2
        )
        # Ping-pong is between a few towers. A path through many positions was really travelled.
        longest_s = _MAX_GLITCH_S if positions > _FEW_RECORDS else rules.min_s
        if is_visit or (records > _BOUNCES and run.end - runs[following].start >= longest_s):
            break
    return back
