"""The `towers` input, and the footprints that it implies."""

from typing import TYPE_CHECKING

import numpy as np

from citytide.conf.settings import Config
from citytide.storage.reading import open_input
from citytide.udfs.geo.place_lookup import PlaceLookup
from citytide.udfs.records.record_counts import is_placed

if TYPE_CHECKING:
    from citytide.udfs.geo.footprints import Footprints


def read_towers(config: Config) -> PlaceLookup:
    source = open_input(config, "towers")
    return PlaceLookup(source.table(), "tower", source.path)


def latest_entries(towers: PlaceLookup) -> np.ndarray:
    """Each tower's, if that has a position."""
    latest = np.unique(towers.place, return_index=True)[1]
    return latest[is_placed(towers.lon[latest], towers.lat[latest])]


def expected_positions(towers: PlaceLookup) -> np.ndarray:
    """(lon, lat) × entry: where a phone that the tower hears is taken to be."""
    positions, placed = np.stack([towers.lon, towers.lat]), np.flatnonzero(is_placed(towers.lon, towers.lat))
    if len(placed):
        positions[:, placed] = _footprints(towers, placed).centres.T
    return positions


def latest_footprints(config: Config) -> Footprints:
    """Towers that stand and point alike have one."""
    towers = read_towers(config)
    latest = latest_entries(towers)
    alike = np.nan_to_num(
        [own[latest] for own in (towers.lon, towers.lat, towers.azimuth, towers.beam, towers.range_m)], nan=-1
    )
    return _footprints(towers, latest).only(np.unique(alike, axis=1, return_index=True)[1])


def _footprints(towers: PlaceLookup, entries: np.ndarray) -> Footprints:
    from citytide.udfs.geo.footprints import Footprints

    masts = np.column_stack([towers.lon, towers.lat])[entries]
    return Footprints.of(masts, towers.azimuth[entries], towers.beam[entries], towers.range_m[entries])
