"""Counts moved from the regions in which towers stand to the regions that they serve."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from geopandas import GeoDataFrame
from scipy.sparse import csr_array, eye_array

from citytide.conf.settings import Config
from citytide.storage.privacy.support import Support
from citytide.storage.store import Store
from citytide.udfs.columns import filled, in_one_piece, positions_in


def mapped_regions(store: Store, tables: Collection[str]) -> GeoDataFrame:
    """By id: the regions and, if `tables` names them, those in which nobody is counted but that a tower serves."""
    parts = [store.read_geo("regions"), *([store.read_geo("served_regions")] if "served_regions" in tables else [])]
    return pd.concat(parts).sort_values("region", ignore_index=True)


@dataclass(frozen=True)
class TowerAllocation:
    regions: GeoDataFrame
    shares: csr_array  # from where people were counted to where they are put; a row adds up to 1

    @classmethod
    def of(cls, store: Store, tables: Collection[str]) -> TowerAllocation:
        """Everyone stays where they were counted, unless `tables` names `tower_shares`."""
        regions = mapped_regions(store, tables)
        if "tower_shares" not in tables:
            return cls(regions, eye_array(len(regions), format="csr"))
        rows, names = store.read("tower_shares"), in_one_piece(regions["region"], pa.string())
        ends = positions_in(rows["source"], names), positions_in(rows["region"], names)
        return cls(regions, csr_array((filled(rows["share"], 0), ends), (len(names),) * 2))

    @property
    def names(self) -> pa.Array:
        return in_one_piece(self.regions["region"], pa.string())

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Rows follow `regions`. Each column keeps its total."""
        return (self.shares.T.astype(counts.dtype) @ counts.reshape(len(counts), -1)).reshape(counts.shape)

    def column(self, rows: pa.Table, name: str, width: int | None = None) -> np.ndarray:
        """A table's numbers, or lists of `width` of them, in the order of `regions` and not yet shared."""
        values = rows[name].combine_chunks()
        values = filled(values.flatten(), 0).reshape(-1, width) if width else filled(values, 0)
        ordered = np.zeros((len(self.regions) + 1, *values.shape[1:]))
        ordered[positions_in(rows["region"], self.names)] = values
        return ordered[:-1]

    def mostly(self, flags: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Whether a region takes at least half of its `counts` from regions with the flag."""
        counts = counts.astype(float).reshape(-1, *[1] * (flags.ndim - 1))
        return 2 * self(flags * counts) >= self(counts).clip(1e-9)

    def listed(self, config: Config, support: Support) -> np.ndarray:
        """Which regions get a row: of squares and hexagons, those that enough people use or that their towers serve."""
        if not config.is_tiled:
            return np.ones(len(self.regions), bool)
        return support.may_list | (self(support.may_list.astype(float)) > 0)
