"""Where and when the simulated city lies."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from citytide.jobs.simulation.options import Simulation
from citytide.udfs.time.calendar import Calendar, working_days_first

TIMEZONE = "Asia/Shanghai"
_CENTRE = np.array([116.4, 39.9])
_METRES_PER_DEGREE = np.array([85_518.0, 111_033.0])  # WGS84 at that latitude
_MIDWEEK, _DAY_OF_REST = 2, 6


def degrees(xy: np.ndarray) -> np.ndarray:
    """Longitude and latitude of points given in metres from the centre."""
    return _CENTRE + xy / _METRES_PER_DEGREE


def lon_lat(xy: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
    lon, lat = degrees(xy).round(6).T
    return {f"{prefix}lon": lon, f"{prefix}lat": lat}


def instants(options: Simulation, seconds: np.ndarray) -> pa.Array:
    first_midnight = int(datetime.combine(options.start, time(), ZoneInfo(TIMEZONE)).timestamp())
    return pa.array((seconds.astype(np.int64, copy=False) + first_midnight) * 1_000_000, pa.timestamp("us", TIMEZONE))


def date_of(options: Simulation, day: int) -> str:
    return str(options.start + timedelta(day))


def weekdays_lived(options: Simulation) -> np.ndarray:
    """For each day, and last for the week before the first: the day of a Monday-to-Friday week that it is lived as."""
    calendar, lived = Calendar(options.holidays), []
    for number in (*range(options.days + 7), *range(-7, 0)):
        day = options.start + timedelta(number)
        order = working_days_first(calendar.weekend(day - timedelta(day.weekday())))
        if calendar.is_ordinary(day) and day.weekday() in order:
            lived.append(order.index(day.weekday()))
        else:
            lived.append(_MIDWEEK if calendar.is_working(day) else _DAY_OF_REST)
    return np.array(lived)
