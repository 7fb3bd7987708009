"""What the network records of a simulated life."""

from typing import NamedTuple

import numpy as np
from numba import njit

from citytide.udfs.simulation.events import USUAL_INTERVAL_S, draw_habits, event_seconds
from citytide.udfs.simulation.lives import BUILDING, END, HOME, OUT_OF_TOWN, PURPOSE, START, X, Y, live, new_diary, park
from citytide.udfs.simulation.places import DAY, HOUR, Places
from citytide.udfs.simulation.radio import Network, far_tower, strongest
from citytide.udfs.simulation.streams import (
    EVENTS,
    PHONE,
    PHONE_DAY,
    RECEPTION,
    bell,
    chance,
    new_stream,
    restart,
    uniform,
    variable,
)

# A record is one integer, so that sorting puts a day in time order: second of the day, then person, then tower.
PERSON_BITS, TOWER_BITS = 21, 24

_PING_PONG_PERSISTS = 0.35
_DROPPED, _DUPLICATED = 0.03, 0.01
_BUSIEST_PHONE = 10  # times the mean
_FALLS_BACK = 0.5  # the share of phones that another tower serves while their own is down


class Feed(NamedTuple):
    people: int  # any further SIM is a machine's
    by_events: bool
    interval_s: float
    ping_pong: float
    drift: float
    off_at_night: float
    has_outage: bool  # on this day


@njit(cache=True)
def day_of_records(places: Places, network: Network, feed: Feed, first: int, last: int, day: int) -> np.ndarray:
    """The packed records of these SIMs on one day, by SIM. They count from `first`."""
    most = round(DAY / min(feed.interval_s, USUAL_INTERVAL_S)) * _BUSIEST_PHONE + 200
    records, seconds = np.empty(2 * most, np.int64), np.empty(most)
    diary, stream, reception = new_diary(1), new_stream(), new_stream()
    count, midnight = 0, day * DAY
    for person in range(first, last):
        if count + 2 * most > len(records):
            records = np.concatenate((records, np.empty(len(records) // 2 + 2 * most, np.int64)))
        is_person = person < feed.people
        rows = (
            live(places, diary, stream, person, day, variable(1)) if is_person else park(places, diary, stream, person)
        )
        restart(stream, places.seed, PHONE, person, 0)
        phase, sleeps = uniform(stream, 0.0, 1.0), chance(stream, feed.off_at_night)
        off_hour, on_hour = bell(stream, 23.0, 0.7), bell(stream, 6.5, 0.6)
        (use, timer_s), falls_back = draw_habits(stream, feed.interval_s), chance(stream, _FALLS_BACK)
        interval_s = feed.interval_s * (1.0 if is_person else uniform(stream, 0.5, 3.0))
        ticks, by_events = round(DAY / interval_s), feed.by_events and is_person
        dropped = _DROPPED
        if by_events:
            dropped = 1 - (1 - _DROPPED) * min(USUAL_INTERVAL_S / interval_s, 1.0)
            restart(stream, places.seed, EVENTS, person, day)
            ticks = event_seconds(seconds, stream, diary[:rows], midnight, use, timer_s)

        restart(stream, places.seed, PHONE_DAY, person, day)
        off, on = bell(stream, off_hour, 0.3) * HOUR, bell(stream, on_hour, 0.3) * HOUR
        gap_start = uniform(stream, 7.0, 20.0) * HOUR
        gap_end = gap_start + (uniform(stream, 1.0, 4.0) * HOUR if chance(stream, 0.05) else 0.0)
        row, tuned_row, bounced, restlessness, towers = 0, -1, False, 0.0, (0, 0, 0)
        for tick in range(ticks):
            second = (
                seconds[tick] if by_events else np.floor((tick + phase + uniform(stream, -0.1, 0.1)) * interval_s) % DAY
            )
            now = midnight + second
            if now < diary[row, START]:  # travelling, or jitter wrapped round midnight
                row = 0
            while now > diary[row, END]:
                row += 1
            x, y = diary[row, X], diary[row, Y]
            if gap_start <= second < gap_end or chance(stream, dropped):
                continue
            if now < diary[row, START]:
                to_go = (diary[row, START] - now) / (diary[row, START] - diary[row - 1, END])
                x, y = x + to_go * (diary[row - 1, X] - x), y + to_go * (diary[row - 1, Y] - y)
                heard_by = strongest(network, stream, x, y)
                tower = heard_by[0]
            elif diary[row, PURPOSE] == OUT_OF_TOWN or (
                sleeps and diary[row, PURPOSE] == HOME and (second > off or off - DAY < second < on)
            ):
                continue
            else:
                if row != tuned_row:  # a phone meets the same signal whenever it returns to a building
                    restart(reception, places.seed, RECEPTION, person, int(diary[row, BUILDING]))
                    towers, tuned_row, bounced = strongest(network, reception, x, y), row, False
                    share = feed.ping_pong * uniform(reception, 0.0, 2.0)
                    restlessness = share * (1 - _PING_PONG_PERSISTS) / (1 - share)
                bounced, heard_by = chance(stream, _PING_PONG_PERSISTS if bounced else restlessness), towers
                tower = towers[0] if not bounced else towers[1] if chance(stream, 0.7) else towers[2]
            if chance(stream, feed.drift):
                tower = far_tower(network, stream, x, y)
            copies = 1 + chance(stream, _DUPLICATED)
            if feed.has_outage and network.fails[tower]:
                for other in heard_by:
                    tower = other if network.fails[tower] else tower
                copies *= falls_back and not network.fails[tower]
            for _ in range(copies):
                records[count] = (int(second) << PERSON_BITS | person - first) << TOWER_BITS | tower
                count += 1
    return records[:count]
