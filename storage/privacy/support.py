"""What may be published of each region, by the people that the `support` table finds behind it."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from geopandas import GeoDataFrame

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables import SCHEMAS
from citytide.conf.tables.aggregates import DAY_SETS, Days, SupportMetadata
from citytide.storage.store import Store, read_parts
from citytide.udfs.columns import in_one_piece, positions_in


def is_usable(config: Config, store: Store, table: str = "support") -> bool:
    """Whether the table is there, and was made for a threshold as high as today's."""
    return bool(store.manifest(table)) and store.metadata(table, SupportMetadata).min_count >= config.privacy.min_count


def require_usable(config: Config, store: Store, table: str) -> None:
    store.committed(table)
    if not is_usable(config, store, table):
        raise CitytideError(
            f"{store.folder(table)} was made by an earlier citytide, or for a lower privacy.min_count, so it cannot "
            f"say what is safe to publish. Renew it with: citytide run CITY.yaml {table}"
        )


def listed_regions(config: Config, store: Store) -> GeoDataFrame:
    """By id, those that get a row in a result. That a square is in use may be known only if enough people use it."""
    regions = store.read_geo("regions").sort_values("region", ignore_index=True)
    if config.is_tiled and (config.tables_reading_inputs or store.manifest("support")):
        return regions[Support(config, store, regions["region"]).may_list].reset_index(drop=True)
    return regions


class Support:
    """Its arrays follow `ids`. A value is *backed* if enough people stand behind it, and nobody behind over half."""

    def __init__(self, config: Config, store: Store, ids: pd.Series, table: str = "support") -> None:
        require_usable(config, store, table)
        self._table, self._paths, self._metadata = table, store.paths(table), store.metadata(table, SupportMetadata)
        self._ids, self._min_count = in_one_piece(ids, pa.string()), config.privacy.min_count

    def _column(self, name: str, width: int | None = None, missing: float = 0) -> np.ndarray:
        rows = read_parts(self._table, self._paths, ["region", name])
        column, kind = rows[name].combine_chunks(), SCHEMAS[self._table].field(name).type
        shape, kind = ((width,), kind.value_type) if width else ((), kind)
        ordered = np.full((len(self._ids) + 1, *shape), missing, kind.to_pandas_dtype())
        values = (column.flatten() if width else column).to_numpy(zero_copy_only=False)
        ordered[positions_in(rows["region"], self._ids)] = values.reshape(-1, *shape)
        return ordered[:-1]

    @cached_property
    def people(self) -> np.ndarray:
        """Infinite where the input has no ids, so that no limit on people applies."""
        return self._column("people") if self._metadata.has_ids else np.full(len(self._ids), np.inf)

    @cached_property
    def events(self) -> np.ndarray:
        return self._column("events")

    @cached_property
    def may_list(self) -> np.ndarray:
        return self._column("may_list")

    @cached_property
    def is_backed(self) -> np.ndarray:
        """Its stays, or without signalling its trips, taken together and on working days."""
        return self._column("is_backed")

    @cached_property
    def runs(self) -> np.ndarray:
        """Region × `DAY_SETS` × hour: the first hour of the backed run that holds it, or -1."""
        return self._column("runs", 24 * len(DAY_SETS), -1).reshape(len(self._ids), len(DAY_SETS), 24)

    @cached_property
    def _days_backed(self) -> np.ndarray:
        return self._column("days_backed", len(DAY_SETS))

    @property
    def weekend(self) -> list[int]:
        """The weekdays that are of the weekend in every week."""
        return self._always("weekend") if self._metadata.weekends else []

    @property
    def may_label(self) -> np.ndarray:
        """Without ids few places would be backed, so a label needs only trips that are unlike one person's routine."""
        return self.is_backed | (self._column("is_varied") & (not self._metadata.has_ids))

    def may_label_trips(self, weekdays: Days) -> np.ndarray:
        """The same, for a label that rests on the trips of these days."""
        is_backed = self._days_backed[:, self._sets_for(weekdays)].sum(axis=1) > 0
        return is_backed | (self._column("is_varied") & (not self._metadata.trips_have_ids))

    def backed_until(self, group: np.ndarray, weekdays: Days) -> np.ndarray:
        """Group × hour: the least hour up to which a span that begins then is backed by the group's trips, or 25.

        `group` numbers each region's group from 0. People who use several of its regions must not count twice, so a
        span takes either the weights of all of them, or a whole run of one.
        """
        weights = self._column("weights", 168).reshape(-1, 7, 24)[:, self._always(weekdays)].sum(axis=1, dtype=float)
        before = np.pad(pd.DataFrame(weights).groupby(group).sum().to_numpy().cumsum(axis=1), ((0, 0), (1, 0)))
        until = (before[:, None, :] - before[:, :24, None] < self._min_count).sum(axis=2)
        for days in self._sets_for(weekdays):
            region, hour = np.nonzero(self.runs[:, days] >= 0)
            ends = np.zeros((len(group), 24), np.int8)
            np.maximum.at(ends, (region, self.runs[region, days, hour]), hour + 1)
            ends[:, 0] = np.where((ends[:, 0] == 0) & self._days_backed[:, days], 24, ends[:, 0])
            np.minimum.at(until, group, np.where(ends > 0, ends, 25))
        return np.minimum.accumulate(until[:, ::-1], axis=1)[:, ::-1]

    def _always(self, days: Days) -> list[int]:
        """The weekdays that are among these days in every week."""
        if not isinstance(days, str):
            return sorted(set(days))
        return [day for day in range(7) if all((day in own) == (days == "weekend") for own in self._metadata.weekends)]

    def _sets_for(self, days: Days) -> list[int]:
        """The set of just these days, or else those that lie within them."""
        if isinstance(days, str):
            return [DAY_SETS.index(days)]
        resting = {day for own in self._metadata.weekends for day in own}
        sets = [*({day} for day in range(7)), set(range(7)) - {*self._always("weekend")}, resting, set(range(7))]
        same = [index for index, own in enumerate(sets) if own == set(days)]
        return same[-1:] or [index for index, own in enumerate(sets) if own and own <= set(days)]
