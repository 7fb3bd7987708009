"""Which labelled regions are held out together. Neighbours resemble each other, so folds are made of blocks."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from citytide.conf.errors import CitytideError
from citytide.conf.methods.scoring import MAX_FOLDS
from citytide.storage.results import UNKNOWN

BLOCKS_PER_FOLD = 5
MIN_PER_CLASS = 3
MIN_REGIONS = 10
_INNER_FOLDS = 5


@dataclass(frozen=True)
class Labelled:
    """The regions that train and score a method. The arrays run in parallel."""

    classes: list[str]
    rows: np.ndarray  # positions in the table of regions
    y: np.ndarray  # positions in `classes`
    lon_lat: np.ndarray
    block: np.ndarray
    fold: np.ndarray  # 0, 1, ...
    coverage: float  # the share of all labelled regions that have enough data
    notes: list[str]

    @property
    def folds(self) -> range:
        return range(self.fold.max() + 1)

    def split(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the regions to fit on, and of those that choose settings and stop training. Neither meets `fold`."""
        training = self.fold != fold
        validation = np.zeros_like(training)
        validation[training] = deal_blocks(self.block[training], self.y[training], _INNER_FOLDS) == 0
        validation &= np.isin(self.y, self.y[training & ~validation])  # a class's only examples are needed for fitting
        return training & ~validation, validation if validation.any() else training


def labelled_regions(
    regions: GeoDataFrame, labels: pd.DataFrame, enough: np.ndarray, folds: int, seed: int, known: Sequence[str] = ()
) -> Labelled:
    """`enough` says, for each of `regions`, whether it has enough data. The `known` classes need no labels."""
    planned = (labels["label"].notna() & (labels["label"] != UNKNOWN)).sum()
    given = labels.set_index("region").reindex(regions["region"]).reset_index(drop=True)
    given = given[given["label"].notna() & (given["label"] != UNKNOWN)]
    with_data = given[enough[given.index]]
    sizes = with_data["label"].value_counts().sort_index()
    classes = sizes.index[(sizes >= MIN_PER_CLASS) | sizes.index.isin(known)].tolist()
    used = with_data[with_data["label"].isin(classes)]
    if (sizes >= MIN_PER_CLASS).sum() < 2 or len(used) < MIN_REGIONS:
        found = ", ".join(f"{name}: {size}" for name, size in sizes.nlargest(8).items()) or "none"
        raise CitytideError(
            f"Too few labels to learn from. {planned} regions have a label, and {len(with_data)} of them have "
            f"enough data ({found}). It takes {MIN_REGIONS}, with {MIN_PER_CLASS} in each of two classes. Label more "
            "regions, group classes with `label_map`, or use larger regions."
        )
    notes = []
    if rare := sizes.index.difference(classes).tolist():
        notes.append(f"Neither learnt nor scored, having under {MIN_PER_CLASS} regions with data: {', '.join(rare)}.")

    rows, y = used.index.to_numpy(), pd.Index(classes).get_indexer(used["label"])
    lon_lat = shapely.get_coordinates(shapely.centroid(regions.geometry.to_numpy()[rows]))
    points = on_sphere(lon_lat)
    block = _blocks(points, folds * BLOCKS_PER_FOLD, seed)
    fold = _given_folds(used["fold"], points) if used["fold"].notna().any() else deal_blocks(block, y, folds)
    fold = np.unique(fold, return_inverse=True)[1]
    for held_out in np.unique(fold):
        if len(np.unique(y[fold != held_out])) < 2:
            raise CitytideError(
                "With one fold held out, the labels that are left have fewer than two classes. "
                "Spread each class over several folds, or label regions in more parts of the city."
            )
    classes += [name for name in known if name not in classes]
    return Labelled(classes, rows, y, lon_lat, block, fold, len(with_data) / planned, notes)


def cross_validated(labelled: Labelled, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Each labelled region's held-out row. `predict(held_out)` fits on the rest, and gives the rows of the mask."""
    masks = [labelled.fold == fold for fold in labelled.folds]
    return np.concatenate([predict(mask) for mask in masks])[np.argsort(np.argsort(labelled.fold, kind="stable"))]


def one_to_a_core[Fold, Fitted](fit: Callable[[Fold], Fitted], folds: Iterable[Fold]) -> list[Fitted]:
    """For scikit-learn's models, whose own threads would only get in each other's way."""

    def alone(fold: Fold) -> Fitted:
        with threadpool_limits(1, "openmp"):  # holds for this thread alone
            return fit(fold)

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(alone, folds))


def by_members(
    members: Sequence[Callable[[np.ndarray], np.ndarray]], x: np.ndarray, fold: np.ndarray, classes: int
) -> np.ndarray:
    """Probabilities from the member that never saw a row's fold, or for a row of none (-1) the mean of all."""
    result = np.zeros((len(x), classes))
    for index, member in enumerate(members):
        if (rows := (fold == index) | (fold < 0)).any():
            result[rows] += member(x[rows])
    result[fold < 0] /= len(members)
    return result


def on_sphere(lon_lat: np.ndarray) -> np.ndarray:
    """Points in kilometres from the Earth's centre, between which straight distances are fair anywhere."""
    lon, lat = np.radians(lon_lat).T
    return 6371 * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def deal_blocks(block: np.ndarray, y: np.ndarray, folds: int) -> np.ndarray:
    """Each region's fold. Whole blocks go, the weightiest first, to the fold that has least of their classes."""
    shares = pd.crosstab(block, y, normalize="columns")
    held = np.zeros((folds, shares.shape[1]))
    fold_of = np.zeros(block.max() + 1, int)
    for name in shares.max(axis=1).sort_values(ascending=False, kind="stable").index:
        share = shares.loc[name].to_numpy()
        fold_of[name] = np.argmin(held @ share + 1e-6 * held.sum(axis=1))
        held[fold_of[name]] += share
    return fold_of[block]


def _blocks(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # regions that share a centre give fewer blocks, which is fine
        return KMeans(min(count, len(points)), n_init=1, random_state=seed).fit_predict(points - points.mean(axis=0))


def _given_folds(names: pd.Series, points: np.ndarray) -> np.ndarray:
    """A region without a fold joins that of the nearest region with one."""
    fold, distinct = pd.factorize(names, sort=True)
    if not 2 <= len(distinct) <= MAX_FOLDS:
        raise CitytideError(
            f"The labels' `fold` column has {len(distinct)} distinct values among the regions with data. "
            f"Give between 2 and {MAX_FOLDS}, or leave the column out to have spatial blocks made."
        )
    known = fold >= 0
    fold[~known] = fold[known][KDTree(points[known]).query(points[~known])[1]]
    return fold
