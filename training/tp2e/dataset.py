"""Visits, and each region's surroundings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy import sparse

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables.aggregates import VisitsMetadata
from citytide.storage.datasets.petastorm_adapter import read_batches
from citytide.storage.privacy.support import Support
from citytide.storage.store import Store
from citytide.udfs.geo.distance import METRES_PER_DEGREE

MAX_CELLS = 2_000_000  # regions × categories: 1.3 GB of visits
_MAX_GAP_M = 50


@dataclass(frozen=True)
class Visits:
    """Of the regions that have enough to judge."""

    regions: GeoDataFrame
    categories: list[str]
    by_day: np.ndarray  # weekday × region × hour × category
    city: np.ndarray  # hour × category, over every region

    @cached_property
    def pooled(self) -> np.ndarray:
        return self.by_day.sum(axis=0)

    def with_categories(self, names: list[str]) -> Visits:
        if names == self.categories:
            return self
        order = pd.Index(self.categories).get_indexer(names)
        return replace(self, categories=names, by_day=self.by_day[..., order], city=self.city[:, order])

    @property
    def visited(self) -> list[str]:
        """Another category is listed only because somebody went to a quiet place that has it."""
        return [name for name, count in zip(self.categories, self.pooled.sum(axis=(0, 1)), strict=True) if count > 0]


def trip_support(config: Config, store: Store, ids: pd.Series) -> Support:
    return Support(config, store, ids, "trip_support" if config.inputs.flows else "support")


def load(config: Config, store: Store, regions: GeoDataFrame) -> Visits:
    manifest, weekdays = store.committed("visits"), sorted(set(config.tp2e.weekdays))
    categories = store.metadata("visits", VisitsMetadata).categories
    if manifest.rows * len(categories) > MAX_CELLS:
        raise CitytideError(
            f"{manifest.rows:,} regions × {len(categories)} categories is past tp2e's limit of {MAX_CELLS:,}. "
            "Use larger regions, a `boundary`, or a lower `visits.max_categories`."
        )
    support = trip_support(config, store, regions["region"])
    labelled = regions["region"][support.may_label_trips(weekdays) & (support.people >= config.min_people)]
    # Files depend on the number of cores, so rows are put in the order of the regions.
    names = pd.Index(regions["region"])
    batches, city = [], np.zeros((24, len(categories)))
    for batch in read_batches(store, "visits"):
        x = batch["x"].reshape(-1, 7, 24, len(categories))[:, weekdays]
        city += x.sum(axis=(0, 1), dtype=float)
        enough = x.sum(axis=(1, 2, 3), dtype=float).round(3) >= max(config.scoring.min_events, 0.001)
        enough &= pd.Index(batch["region"]).isin(labelled)
        batches.append((names.get_indexer(batch["region"][enough]), x[enough]))
    rows = np.sort(np.concatenate([np.empty(0, int), *(own for own, _ in batches)]))
    by_day = np.empty((len(weekdays), len(rows), 24, len(categories)), np.float32)
    while batches:
        own, x = batches.pop()
        by_day[:, np.searchsorted(rows, own)] = x.swapaxes(0, 1)
    return Visits(regions.iloc[rows].reset_index(drop=True), categories, by_day, city)


def neighbours(polygons: np.ndarray) -> sparse.csr_array:
    """Which regions touch, if only at a corner or across a street: a tenth of their width, and at most 50 m."""
    gap = np.minimum(np.sqrt(shapely.area(polygons)) / 10, _MAX_GAP_M / METRES_PER_DEGREE)
    a, b = shapely.STRtree(polygons).query(polygons, "dwithin", gap)
    near = sparse.csr_array((np.ones(np.count_nonzero(a != b), bool), (a[a != b], b[a != b])), (len(polygons),) * 2)
    return near + near.T


def shares(counts: np.ndarray) -> np.ndarray:
    """Along the last axis. Where there is nothing to share, zeros."""
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), np.finfo(np.float32).tiny)


def rings(adjacent: sparse.csr_array, pooled: np.ndarray, count: int) -> list[sparse.csr_array]:
    """For each ring, how much of each neighbour's visits a region borrows.

    Ours: the paper lines up a square's eight neighbours, which other regions don't have. Here a ring is pooled, and a
    neighbour counts for less the more its day differs, so that borrowing doesn't blur the edges of zones.
    """
    blocks = pooled.reshape(len(pooled), 6, 4, -1).sum(axis=2)
    profile = np.sqrt(shares(blocks) / 6).reshape(len(pooled), -1)
    reached = sparse.eye_array(len(pooled), dtype=bool, format="csr")
    found, scale = [], None
    for _ in range(count):
        wider = reached + reached @ adjacent
        a, b = (wider != reached).nonzero()
        distance = ((profile[a] - profile[b]) ** 2).sum(axis=1)
        scale = scale or (float(np.median(distance)) if len(a) else 0) + 1e-6
        found.append(sparse.csr_array((np.exp(-((distance / scale) ** 2) / 2), (a, b)), adjacent.shape, np.float32))
        reached = wider
    return found
