"""Where hourly counts were taken: in regions, at stops or towers, or at points."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.conf.roles import PLACE_IDS
from citytide.conf.settings import Config
from citytide.jobs.shared.locating import make_locator
from citytide.jobs.shared.towers import expected_positions, read_towers
from citytide.storage.reading import open_input
from citytide.udfs.columns import NO_TIME, filled
from citytide.udfs.geo.locators import Locator
from citytide.udfs.geo.place_lookup import PlaceLookup


@dataclass(frozen=True)
class Places:
    """One way to read the rows' places."""

    kind: str  # region, stop, tower or point
    column: str = "lon"
    regions: Locator | None = None
    lookup: PlaceLookup | None = None
    positions: np.ndarray | None = None  # in place of the lookup's own

    def points(self, rows: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Longitude, latitude, and whether the place is known. Not for regions."""
        if self.lookup is None:
            return filled(rows["lon"], np.nan), filled(rows["lat"], np.nan), np.ones(len(rows), bool)
        time = filled(rows["time"], NO_TIME) if "time" in rows.schema.names else np.full(len(rows), NO_TIME)
        lon, lat, entry = self.lookup.positions(rows[self.column], time, self.positions)
        return lon, lat, entry >= 0

    def known(self, rows: pa.RecordBatch) -> np.ndarray:
        if self.regions is None:
            return self.points(rows)[2]
        return self.locate(rows, self.regions).is_valid().to_numpy(zero_copy_only=False)

    def locate(self, rows: pa.RecordBatch, locator: Locator) -> pa.Array:
        if self.regions is None:
            return locator.locate(*self.points(rows)[:2])
        return locator.resolve(rows[self.column].cast(pa.string()))


def possible_places(config: Config, roles: Collection[str]) -> list[Places]:
    """Ids may be those of the regions, stops or towers, whatever their column is called."""
    found = []
    for column in (role for role in PLACE_IDS if role in roles):
        own = [Places("region", column, make_locator(config, None))]
        if config.inputs.stops and "stop" in (stops := open_input(config, "stops")).roles:
            own.append(Places("stop", column, lookup=PlaceLookup(stops.table(), "stop", stops.path)))
        if config.inputs.towers and not config.regions.towers:
            towers = read_towers(config)
            own.append(Places("tower", column, lookup=towers, positions=expected_positions(towers)))
        found += sorted(own, key=lambda places: places.kind != column)
    return found + [Places("point")] * ("lon" in roles)


def match_counts(possible: list[Places], rows: pa.RecordBatch) -> np.ndarray:
    """The rows that each way knows, and last all rows."""
    return np.array([*(places.known(rows).sum() for places in possible), len(rows)])


def best_places(config: Config, path: str, possible: list[Places], counts: np.ndarray) -> Places:
    """The ids that match most. Coordinates serve where under half do."""
    known = np.where([places.kind == "point" for places in possible], counts[-1] / 2, counts[:-1])
    if known.max() >= counts[-1] / 2:
        return possible[known.argmax()]
    column, tried = possible[0].column, " or ".join(dict.fromkeys(f"{places.kind}s" for places in possible))
    lacking = [f"`{name}`" for name in ("stops", "towers") if not config.input(name)]
    raise CitytideError(
        f"{path}: only {known.max():,.0f} of {counts[-1]:,} rows name a place under `{column}` that the {tried} list. "
        "Both files must write ids the same way."
        + (f" If they are of {' or '.join(lacking)}, give that input, with ids and positions." if lacking else "")
    )
