"""Where people were, which is more than their stays: a phone that is quiet is still somewhere."""

import numpy as np

from citytide.udfs.jit import inlined, kernel
from citytide.udfs.mobility.journeys import LINKED_S, journey, metres_between, place_in_silence, usual_travel_s, vias_of
from citytide.udfs.mobility.rules import Rules, is_cut, usual_silence
from citytide.udfs.time.timeline import STEP_S, Timeline, day_of

SPELL = np.dtype([("user", "i8"), ("start", "i8"), ("end", "i8"), ("lon", "f8"), ("lat", "f8"), ("stay", "i8")])
_SELDOM_S, _RARELY_S = 2700, 5400  # between the records of a phone that is seldom, or hardly ever, heard on the way


@kernel
def find_spells(
    stays: np.ndarray, paces: np.ndarray, edges: np.ndarray, staggered: bool, rules: Rules, timeline: Timeline
) -> np.ndarray:
    """Each stay from its estimated arrival to its departure, and the stops between stays that one record shows.

    `stays` are by user and time; a spell has its `stay`'s position among them, or -1. `edges` are the instants at which
    all ids begin or end: the data's first and last, and the changes between. `staggered` ids end at any time.
    """
    spells, count = np.empty(3 * len(stays), SPELL), 0
    for i in range(len(stays)):
        a, b = stays[max(i - 1, 0)], stays[i]
        if i == 0 or a.user != b.user or b.start - a.end > LINKED_S:
            if i:
                spells[count - 1].end = _open_end(a, 1, edges, staggered, rules, timeline)
            count = _add(
                spells, count, b.user, _open_end(b, -1, edges, staggered, rules, timeline), b.end, b.lon, b.lat, i
            )
            continue
        pace, interval_s = paces[day_of(timeline, a.end) // 7], max(a.interval_s, b.interval_s)
        first, last = vias_of(a, b)[:2]
        left, arrived, went_straight = journey(a, b, pace, timeline)
        has_moved = 4 * metres_between(a.lon, a.lat, b.lon, b.lat) ** 2 > rules.radius2
        if first and (interval_s >= _RARELY_S or (not went_straight and (first == last or interval_s >= _SELDOM_S))):
            count = _add(spells, count, b.user, first, first + 1, b.via1_lon, b.via1_lat, -1)
            _meet(spells[count - 2], spells[count - 1], interval_s, pace, rules, timeline)
            if last > first:
                count = _add(spells, count, b.user, last, last + 1, b.via2_lon, b.via2_lat, -1)
                _meet(spells[count - 2], spells[count - 1], interval_s, pace, rules, timeline)
            first = 0
        count = _add(spells, count, b.user, b.start, b.end, b.lon, b.lat, i)
        if not first:
            _meet(spells[count - 2], spells[count - 1], interval_s, pace, rules, timeline)
            continue
        if not (went_straight and has_moved):  # the phone was away from the first record on the way to the last
            left, arrived = first, last
        if not is_cut(a.end, left, _longest_silence(interval_s, rules), rules, timeline):
            spells[count - 2].end = left
        if not is_cut(arrived, b.start, _longest_silence(interval_s, rules), rules, timeline):
            spells[count - 1].start = arrived
    if count:
        spells[count - 1].end = _open_end(stays[-1], 1, edges, staggered, rules, timeline)
    return spells[:count]


@inlined
def _add(spells: np.ndarray, count: int, user: int, start: int, end: int, lon: float, lat: float, stay: int) -> int:
    spell = spells[count]
    spell.user, spell.start, spell.end, spell.lon, spell.lat, spell.stay = user, start, end, lon, lat, stay
    return count + 1


@inlined
def _meet(a: np.record, b: np.record, interval_s: int, pace: np.ndarray, rules: Rules, timeline: Timeline) -> None:
    """Share the silence between two spells, less the journey. Of one that is too long, each gets only its edge."""
    direct = metres_between(a.lon, a.lat, b.lon, b.lat)
    travel_s = usual_travel_s(direct, pace) * (4 * direct**2 > rules.radius2)
    if is_cut(a.end, b.start, _longest_silence(interval_s, rules) + 2 * int(travel_s), rules, timeline):
        a.end, b.start = a.end + _unheard_s(interval_s, rules), b.start - _unheard_s(interval_s, rules)
    elif a.end < b.start:
        a.end, b.start = place_in_silence(a.end, b.start, travel_s, timeline)


@inlined
def _longest_silence(interval_s: int, rules: Rules) -> int:
    """Between stays, that is filled. It is longer than within one, since a sparse phone misses whole stays."""
    return 3 * usual_silence(interval_s, rules) - 2 * rules.max_gap_s


@inlined
def _unheard_s(interval_s: int, rules: Rules) -> int:
    """How long a phone is taken to remain after its last record: not at all, unless it is seldom heard."""
    return min(_longest_silence(interval_s, rules) - rules.max_gap_s, LINKED_S) // 2


@inlined
def _open_end(stay: np.record, step: int, edges: np.ndarray, staggered: bool, rules: Rules, timeline: Timeline) -> int:
    """The end (`step` 1) or start (-1) of a stay that no other adjoins. Where the id itself ends, it says nothing."""
    heard = stay.end if step > 0 else stay.start
    after = np.searchsorted(edges, heard + (step < 0))
    edge = edges[min(after, len(edges) - 1) if step > 0 else max(after - 1, 0)]
    silence, unheard_s = step * (edge - heard), _unheard_s(stay.interval_s, rules)
    unheard_s = min(unheard_s, stay.interval_s // 2) if staggered else unheard_s  # the person may go on under a new id
    if silence <= STEP_S and unheard_s == 0:
        return heard
    usual_s = min(2 * (unheard_s + stay.interval_s), LINKED_S // 2)
    if silence > unheard_s and is_cut(min(heard, edge), max(heard, edge), usual_s, rules, timeline):
        return heard + step * unheard_s
    return heard + step * max(silence, 0)
