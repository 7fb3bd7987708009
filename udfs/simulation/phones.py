"""What the network records of a simulated life."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from citytide.udfs.simulation.lives import (
    BUILDING,
    END,
    HOME,
    OUT_OF_TOWN,
    PURPOSE,
    START,
    X,
    Y,
    live,
    new_diary,
)
from citytide.udfs.simulation.places import DAY, HOUR, Places
from citytide.udfs.simulation.streams import (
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
PIXEL_M = 50.0
MASTS_IN_REACH = 4

_PING_PONG_PERSISTS = 0.35
_DROPPED, _DUPLICATED = 0.03, 0.01


class Network(NamedTuple):
    half_side_m: float
    interval_s: float
    ping_pong: float
    drift: float
    off_at_night: float
    mast_xy: np.ndarray  # [mast, axis]
    first_tower: np.ndarray  # [mast], and the number of towers at the end; a mast's towers share its position
    nearest: np.ndarray  # [pixel east, pixel north, rank]: the masts in reach


@njit("int64(float64, float64)", cache=True)
def _pixel(half_side_m: float, metres: float) -> int:
    return int((min(max(metres, -half_side_m), half_side_m - 1) + half_side_m) / PIXEL_M)


@njit(cache=True)
def _strongest(network: Network, stream: np.ndarray, x: float, y: float) -> tuple[int, int, int]:
    """The towers of the three best masts. Buildings shade the signal, so the best is not always the nearest."""
    east, north = _pixel(network.half_side_m, x), _pixel(network.half_side_m, y)
    first = second = third = (np.inf, 0)
    for rank in range(MASTS_IN_REACH):
        mast = network.nearest[east, north, rank]
        dx, dy = x - network.mast_xy[mast, 0], y - network.mast_xy[mast, 1]
        tower, sectors = network.first_tower[mast], network.first_tower[mast + 1] - network.first_tower[mast]
        if sectors > 1:
            tower += int((math.atan2(dy, dx) / (2 * math.pi) + 0.5) * sectors) % sectors
        loss = (math.sqrt(dx * dx + dy * dy) + 50) * math.exp(bell(stream, 0.0, 0.35))
        if loss < first[0]:
            first, second, third = (loss, tower), first, second
        elif loss < second[0]:
            second, third = (loss, tower), second
        elif loss < third[0]:
            third = (loss, tower)
    return first[1], second[1], third[1]


@njit(cache=True)
def _far_tower(network: Network, stream: np.ndarray, x: float, y: float) -> int:
    for _ in range(50):
        metres, bearing = uniform(stream, 2000.0, 8000.0), uniform(stream, 0.0, 2 * math.pi)
        far_x, far_y = x + metres * math.cos(bearing), y + metres * math.sin(bearing)
        if max(abs(far_x), abs(far_y)) < network.half_side_m:
            break
    return _strongest(network, stream, far_x, far_y)[0]


@njit(cache=True)
def day_of_records(places: Places, network: Network, first: int, last: int, day: int) -> np.ndarray:
    """The packed records of these people on one day, by person. Persons count from `first`."""
    ticks = round(DAY / network.interval_s)
    records = np.empty((last - first) * ticks * 2, np.int64)  # pages that are never written take no memory
    diary, stream, reception = new_diary(1), new_stream(), new_stream()
    count, midnight = 0, day * DAY
    for person in range(first, last):
        live(places, diary, stream, person, day, variable(1))
        restart(stream, places.seed, PHONE, person, 0)
        phase, sleeps = uniform(stream, 0.0, 1.0), chance(stream, network.off_at_night)
        off_hour, on_hour = bell(stream, 23.0, 0.7), bell(stream, 6.5, 0.6)

        restart(stream, places.seed, PHONE_DAY, person, day)
        off, on = bell(stream, off_hour, 0.3) * HOUR, bell(stream, on_hour, 0.3) * HOUR
        gap_start = uniform(stream, 7.0, 20.0) * HOUR
        gap_end = gap_start + (uniform(stream, 1.0, 4.0) * HOUR if chance(stream, 0.05) else 0.0)
        row, tuned_row, bounced, restlessness, towers = 0, -1, False, 0.0, (0, 0, 0)
        for tick in range(ticks):
            second = np.floor((tick + phase + uniform(stream, -0.1, 0.1)) * network.interval_s) % DAY
            now = midnight + second
            if now < diary[row, START]:  # travelling, or jitter wrapped round midnight
                row = 0
            while now > diary[row, END]:
                row += 1
            x, y = diary[row, X], diary[row, Y]
            if gap_start <= second < gap_end or chance(stream, _DROPPED):
                continue
            if now < diary[row, START]:
                to_go = (diary[row, START] - now) / (diary[row, START] - diary[row - 1, END])
                x, y = x + to_go * (diary[row - 1, X] - x), y + to_go * (diary[row - 1, Y] - y)
                tower = _strongest(network, stream, x, y)[0]
            elif diary[row, PURPOSE] == OUT_OF_TOWN or (
                sleeps and diary[row, PURPOSE] == HOME and (second > off or off - DAY < second < on)
            ):
                continue
            else:
                if row != tuned_row:  # a phone meets the same signal whenever it returns to a building
                    restart(reception, places.seed, RECEPTION, person, int(diary[row, BUILDING]))
                    towers, tuned_row, bounced = _strongest(network, reception, x, y), row, False
                    share = network.ping_pong * uniform(reception, 0.0, 2.0)
                    restlessness = share * (1 - _PING_PONG_PERSISTS) / (1 - share)
                bounced = chance(stream, _PING_PONG_PERSISTS if bounced else restlessness)
                tower = towers[0] if not bounced else towers[1] if chance(stream, 0.7) else towers[2]
            if chance(stream, network.drift):
                tower = _far_tower(network, stream, x, y)
            for _ in range(1 + chance(stream, _DUPLICATED)):
                records[count] = (int(second) << PERSON_BITS | person - first) << TOWER_BITS | tower
                count += 1
    return records[:count]
