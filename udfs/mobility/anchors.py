"""Home and work (Ling et al. 2022, eq. 4–5): the places with the most time in home hours and in work hours.

Ours: neither is given without enough evidence, work is never the home itself, and night shifts and machines
are recognised.
"""

import numpy as np

from citytide.udfs.geo.distance import squared_metres
from citytide.udfs.jit import inlined, kernel
from citytide.udfs.time.timeline import Timeline, day_of, seconds_within

_NIGHT_S = 2 * 3600  # time in one night's home hours that makes it a night spent there
_SHIFT_S = 3.5 * 3600  # longer than an errand
_WORK_S_PER_WEEK = 4 * 3600
_NOON_S = 12 * 3600
_ALWAYS_ON, _IN_PLACE, _NEXT_TOWER_RADII = 0.8, 0.95, 2  # of a machine

ANCHOR = np.dtype(
    [
        ("user", "i8"),
        ("period", "i8"),
        ("home_lon", "f8"),
        ("home_lat", "f8"),
        ("work_lon", "f8"),
        ("work_lat", "f8"),
        ("days", "i8"),
        ("is_machine", "i8"),
        ("weight", "f8"),
    ]
)
_PLACE = np.dtype(
    [("lon", "f8"), ("lat", "f8")]
    + [(name, "i8") for name in ("total_s", "night_s", "nights", "last_night", "shift_s", "shifts", "day", "day_s")]
)


@kernel
def find_anchors(
    stays: np.ndarray, bounds: np.ndarray, periods: np.ndarray, radius_m: float, machine_days: int, timeline: Timeline
) -> np.ndarray:
    """One row for each user and each period in which they stay anywhere. `bounds` says where each user starts."""
    anchors, found = np.empty((len(bounds) - 1) * len(periods), ANCHOR), 0
    places = np.empty(len(stays), _PLACE)
    for user in range(len(bounds) - 1):
        own = stays[bounds[user] : bounds[user + 1]]
        for index in range(len(periods)):
            period = periods[index]
            opens, closes = period.opens, period.closes
            count, days, last_day, born, died, interval_s = 0, 0, -1, closes, opens, 0
            for i in range(len(own)):
                start, end = max(own[i].start, opens), min(own[i].end, closes)
                if start < end:
                    first, final = day_of(timeline, start), day_of(timeline, end - 1)
                    days += final - max(first, last_day + 1) + 1
                    last_day, born, died = final, min(born, start), end
                    interval_s = max(interval_s, own[i].interval_s)
                    count = _visit(places, count, own[i].lon, own[i].lat, start, end, radius_m, timeline)
            if died > period.begins:
                anchor = anchors[found]
                anchor.is_machine = days >= machine_days and _never_moves(
                    own, places[:count], period, died - born, radius_m
                )
                home, work = (-1, -1) if anchor.is_machine else _choose(places[:count], period.observed, interval_s)
                anchor.weight = _share_alive(born, died, period)
                anchor.user, anchor.period, anchor.days = own[0].user, index, days
                anchor.home_lon, anchor.home_lat = (
                    (places[home].lon, places[home].lat) if home >= 0 else (np.nan, np.nan)
                )
                anchor.work_lon, anchor.work_lat = (
                    (places[work].lon, places[work].lat) if work >= 0 else (np.nan, np.nan)
                )
                found += 1
    return anchors[:found]


@inlined
def _share_alive(born: int, died: int, period: np.record) -> float:
    """The share of a person that an id stands for. The period's edges don't count: ids cut short there lack homes."""
    if period.lifetime_s == 0:
        return 1.0
    edge = min(period.lifetime_s // 2, (period.closes - period.opens) // 3)
    opens, closes = period.opens + edge, period.closes - edge
    return max(min(died, closes) - max(born, opens), 0) / (closes - opens)


@inlined
def _never_moves(stays: np.ndarray, places: np.ndarray, period: np.record, life_s: int, radius_m: float) -> bool:
    """At one place by day and by night, and heard elsewhere no more often than a network errs."""
    main, total_s = places[0], 0
    for i in range(len(places)):
        main, total_s = places[i] if places[i].total_s > main.total_s else main, total_s + places[i].total_s
    if total_s < _ALWAYS_ON * min(life_s, period.observed * 86_400) or main.total_s < _IN_PLACE * total_s:
        return False
    strays, near2 = 0, (_NEXT_TOWER_RADII * radius_m) ** 2
    for i in range(len(stays)):
        stay = stays[i]
        if stay.start < period.closes and stay.end > period.opens:
            if squared_metres(stay.lon, stay.lat, main.lon, main.lat) > near2:
                return False
            strays += stay.via1_time > period.opens
    return strays <= (period.observed + 6) // 7


@inlined
def _visit(
    places: np.ndarray, count: int, lon: float, lat: float, start: int, end: int, radius_m: float, timeline: Timeline
) -> int:
    """Add a stay to the nearest place within the radius, or to a new one. Returns the number of places."""
    nearest, nearest2 = count, radius_m**2
    for i in range(count):
        apart2 = squared_metres(lon, lat, places[i].lon, places[i].lat)
        if apart2 <= nearest2:
            nearest, nearest2 = i, apart2
    place = places[nearest]
    if nearest == count:
        place.lon, place.lat, place.last_night, place.day = lon, lat, -2, -1
        place.total_s = place.night_s = place.nights = place.shift_s = place.shifts = 0
    place.total_s += end - start
    place.lon += (lon - place.lon) * (end - start) / place.total_s
    place.lat += (lat - place.lat) * (end - start) / place.total_s
    origin, day_start = timeline.origin, timeline.day_start
    for day in range(day_of(timeline, start) - 1, day_of(timeline, end - 1) + 1):
        # A night runs from this day's noon to the next.
        opens = max(start, day_start[day] + _NOON_S) if day >= 0 else start
        closes = min(end, day_start[day + 1] + _NOON_S)
        night_s = seconds_within(timeline.home_before, origin, opens, closes) if opens < closes else 0
        place.night_s += night_s
        if night_s >= _NIGHT_S and place.last_night != day:
            place.nights, place.last_night = place.nights + 1, day
        opens, closes = max(start, day_start[max(day, 0)]), min(end, day_start[day + 1])
        if opens < closes:
            before = place.day_s if place.day == day else 0
            place.day, place.day_s = day, before + seconds_within(timeline.work_before, origin, opens, closes)
            if place.day_s >= _SHIFT_S:
                place.shifts += before < _SHIFT_S
                place.shift_s += place.day_s - (before if before >= _SHIFT_S else 0)
    return max(count, nearest + 1)


@inlined
def _choose(places: np.ndarray, observed_days: int, interval_s: int) -> tuple[int, int]:
    slept, lived = 0, 0
    for i in range(len(places)):
        slept = i if places[i].night_s > places[slept].night_s else slept
        lived = i if places[i].total_s > places[lived].total_s else lived
    home, work = -1, -1
    nights = places[slept].nights + (observed_days == 1 and places[slept].night_s > 0)  # a day's id has half nights
    nights *= 1 + (interval_s > _NIGHT_S)  # a phone that is heard so seldom shows few of its nights
    if nights >= max((observed_days + 3) // 4, min(3, (observed_days + 1) // 2)):
        home = slept
        # On night shifts the nights go to the workplace, but far more time, and some nights, go to the home.
        if (
            observed_days > 1
            and 2 * places[lived].total_s >= 3 * places[slept].total_s
            and 8 * places[lived].night_s >= places[slept].night_s
        ):
            home, work = lived, slept
    if work < 0:
        most_s = _WORK_S_PER_WEEK * observed_days / 7
        for i in range(len(places)):
            if i != home and places[i].shifts >= min(2, (observed_days + 6) // 7) and places[i].shift_s >= most_s:
                work, most_s = i, places[i].shift_s
    return home, work
