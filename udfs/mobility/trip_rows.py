"""Rows of `trips`: from stays, from fares, or from the columns that a user brought."""

import numpy as np
import pyarrow as pa

from citytide.conf.settings import Config
from citytide.conf.tables.records import ENDS
from citytide.udfs.columns import instants
from citytide.udfs.geo.distance import metres
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.journeys import journey_times
from citytide.udfs.time.timeline import Timeline


def trips_between(
    stays: np.ndarray, region: pa.ChunkedArray, paces: np.ndarray, timeline: Timeline, config: Config
) -> pa.Table:
    """One trip from each stay to the user's next, unless it is at the same place or follows a long silence."""
    user, lon, lat = (stays[name].copy() for name in ("user", "lon", "lat"))
    between_s = stays["start"][1:] - stays["end"][:-1]
    moved = metres(lon[:-1], lat[:-1], lon[1:], lat[1:]) > config.stays.radius_m / 2
    index = np.flatnonzero((user[1:] == user[:-1]) & moved & (between_s <= config.trips.max_hours * 3600))
    left, arrived = journey_times(stays, index, paces, timeline)
    columns = {"user": user[index], "start": instants(left), "end": instants(arrived)}
    for end, stay in zip(ENDS, (index, index + 1), strict=True):
        columns |= {end: region.take(stay), f"{end}_lon": lon[stay], f"{end}_lat": lat[stay]}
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
