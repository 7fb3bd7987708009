"""Positions of named places, such as towers and transit stops, which may move or be renumbered over time."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.errors import CitytideError
from citytide.udfs.columns import NO_TIME, filled, positions_in
from citytide.udfs.geo.distance import metres
from citytide.udfs.jit import inlined, kernel

_SAME_PLACE_M, _LEAST_RANGE_M = 100, 50
_NOBODY = np.iinfo(np.int64).min
_MIX = np.uint64(0x9E3779B97F4A7C15)
_FOREVER = np.iinfo(np.int64).max


class PlaceLookup:
    def __init__(self, table: pa.Table, role: str, path: str) -> None:
        """`table` has the columns `role`, lon and lat, and perhaps valid_from, valid_to and an antenna's roles."""
        for name, missing in (("valid_from", NO_TIME), ("valid_to", _FOREVER)):
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(missing, len(table)))
        order = [(role, "ascending"), ("valid_from", "descending"), ("lon", "ascending"), ("lat", "ascending")]
        table = table.sort_by(order)
        ids = table[role].combine_chunks().dictionary_encode()
        self.names = ids.dictionary
        self.place = filled(ids.indices, -1)
        self.lon, self.lat = filled(table["lon"], np.nan), filled(table["lat"], np.nan)
        self.azimuth, self.beam, self.range_m = (
            filled(table[name].cast(pa.float64()), np.nan)
            if name in table.column_names
            else np.full(len(table), np.nan)
            for name in ("azimuth", "beam", "range_m")
        )
        # Lists say "none" with -1, 999 or 65535.
        self.azimuth = np.where((self.azimuth == -1) | (np.abs(self.azimuth) > 360), np.nan, self.azimuth % 360)
        if 0 < self.range_m.max(where=self.range_m > 0, initial=0) < _LEAST_RANGE_M:
            raise CitytideError(
                f"{path}: no `range_m` reaches {_LEAST_RANGE_M}, so they look like kilometres. "
                "Give metres, or leave the column out with `columns: {range_m: null}`."
            )
        self._from, self._to = filled(table["valid_from"], NO_TIME), filled(table["valid_to"], _FOREVER)
        self._bounds = np.searchsorted(self.place, np.arange(len(self.names) + 1))

        twice = (self.place[1:] == self.place[:-1]) & (self._from[1:] == self._from[:-1])
        twice &= self._to[1:] == self._to[:-1]
        clashes = np.flatnonzero(
            twice & (metres(self.lon[1:], self.lat[1:], self.lon[:-1], self.lat[:-1]) > _SAME_PLACE_M)
        )
        if len(clashes):
            raise CitytideError(
                f"{path}: {role} '{self.names[self.place[clashes[0]]]}' is listed at two positions. If one column "
                f"doesn't identify it, name several, as in `{role}: [lac, ci]`; if it moved, add valid_from."
            )

    def index(self, ids: pa.Array) -> np.ndarray:
        """Each id's place among `names`, or -1."""
        if not pa.types.is_integer(ids.type):
            return positions_in(ids, self.names)
        return _find(filled(ids.cast(pa.int64()), _NOBODY), self._by_number)

    @cached_property
    def _by_number(self) -> np.ndarray:
        """An open hash table of the ids that are integers. Arrow would build its own anew for each batch."""
        digits = pc.match_substring_regex(self.names, r"^-?\d{1,18}$")
        return _hash_table(filled(pc.if_else(digits, self.names, None).cast(pa.int64()), _NOBODY))

    def positions(
        self, ids: pa.Array, time: np.ndarray, by_entry: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Longitude, latitude, and the entry in force at that time, or -1. The latest wins.

        `by_entry` has longitudes and latitudes to give in place of the listed ones.
        """
        place = self.index(ids)
        place.flags.writeable = False  # one compiled signature, whatever the ids' type
        lon_lat = np.stack([self.lon, self.lat]) if by_entry is None else by_entry
        return _look_up(place, time, self._bounds, self._from, self._to, *lon_lat)


@inlined
def _slot(table: np.ndarray, number: int) -> int:
    slot = np.int64(np.uint64(number) * _MIX >> np.uint64(33)) & (len(table) - 1)
    while table[slot, 0] != number and table[slot, 0] != _NOBODY:
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)


@kernel
def _hash_table(numbers: np.ndarray) -> np.ndarray:
    """Rows of a number and its first place. At most a quarter are taken."""
    table = np.full((8 << int(np.log2(len(numbers) + 1)), 2), _NOBODY)
    table[:, 1] = -1
    for place in range(len(numbers) - 1, -1, -1):
        if numbers[place] != _NOBODY:
            slot = _slot(table, numbers[place])
            table[slot, 0], table[slot, 1] = numbers[place], place
    return table


@kernel
def _find(numbers: np.ndarray, table: np.ndarray) -> np.ndarray:
    places = np.empty(len(numbers), np.int32)
    for i in range(len(numbers)):
        places[i] = table[_slot(table, numbers[i]), 1]
    return places


@kernel
def _look_up(
    place: np.ndarray,
    time: np.ndarray,
    bounds: np.ndarray,
    valid_from: np.ndarray,
    valid_to: np.ndarray,
    lons: np.ndarray,
    lats: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lon, lat, found = np.empty(len(place)), np.empty(len(place)), np.full(len(place), -1, np.int32)
    for i in range(len(place)):
        lon[i] = lat[i] = np.nan
        if place[i] >= 0:
            for entry in range(bounds[place[i]], bounds[place[i] + 1]):
                if time[i] == NO_TIME or valid_from[entry] <= time[i] <= valid_to[entry]:
                    lon[i], lat[i], found[i] = lons[entry], lats[entry], entry
                    break
    return lon, lat, found
