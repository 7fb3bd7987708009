"""Rows of `trips`: from stays, from fares, or from the columns that a user brought."""

import numpy as np
import pyarrow as pa

from citytide.conf.settings import Config
from citytide.conf.tables.records import ENDS
from citytide.udfs.columns import filled, instants, seconds
from citytide.udfs.geo.distance import metres
from citytide.udfs.geo.locators import Locator


def trips_between(stays: pa.Table, config: Config) -> pa.Table:
    """One trip from each stay to the user's next, unless it is at the same place or follows a long silence."""
    user, lon, lat = (filled(stays[name], 0) for name in ("user", "lon", "lat"))
    travelled_s = seconds(stays["start"])[1:] - seconds(stays["end"])[:-1]
    moved = metres(lon[:-1], lat[:-1], lon[1:], lat[1:]) > config.stays.radius_m / 2
    index = np.flatnonzero((user[1:] == user[:-1]) & moved & (travelled_s <= config.trips.max_hours * 3600))
    left, reached = stays.take(index), stays.take(index + 1)
    columns = {"user": left["user"], "start": left["end"], "end": reached["start"]}
    for end, stay in zip(ENDS, (left, reached), strict=True):
        columns |= {end: stay["region"], f"{end}_lon": stay["lon"], f"{end}_lat": stay["lat"]}
    return from_source(columns, "signalling")


def fares_table(fares: np.ndarray, locator: Locator) -> pa.Table:
    columns = {"user": fares["user"].copy(), "start": instants(fares["start"]), "end": instants(fares["end"])}
    for end in ENDS:
        lon, lat = fares[f"{end}_lon"].copy(), fares[f"{end}_lat"].copy()
        columns |= {end: locator.locate(lon, lat), f"{end}_lon": lon, f"{end}_lat": lat}
    return from_source(columns, "taxis")


def from_source(columns: dict[str, pa.Array], source: str) -> pa.Table:
    size = len(columns["user"])
    label = pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [source])
    return pa.table({"count": np.ones(size), **columns, "source": label})
