"""Regions that are none of the classes. A model is surest far from what it learnt from, so its doubt won't tell."""

import numpy as np

from citytide.training.fusion.features import ACTIVITY, AREA, DENSER, Groups
from citytide.training.fusion.model import City
from citytide.training.fusion.space import distances

_LEAST_LABELS, _MOST_LABELS = 30, 2000
_NEAREST, _FENCE = 3, 2.5  # quartile ranges beyond the upper quartile
_FAR = 0.75  # of the usual distance between two regions; where they lie close, a gap is not yet a new use
_LARGEST, _LARGER, _EMPTIER = 0.97, np.log(3), np.log(0.5)
_QUIET = 0.85  # busier ones are districts with a river or a mountain
_ROWS_AT_ONCE = 5000


def novelties(groups: Groups, city: City, labelled: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each region, in words, how it is unlike the labelled ones; and whether that makes it none of the classes.

    With few labels it is compared with the rest of the city, from which a business centre may differ most of all.
    """
    has_labels = labelled is not None and len(labelled) >= _LEAST_LABELS
    rows = labelled if labelled is not None and has_labels else np.flatnonzero(city.enough)
    if len(rows) < _LEAST_LABELS:
        return np.full(len(city.enough), "", object), np.zeros(len(city.enough), bool)
    is_own = np.array([not name.startswith(("neighbours", "tides")) for name in city.space.owners], bool)
    rows, x = np.random.default_rng(0).permutation(rows)[:_MOST_LABELS], city.coordinates[:, is_own]
    nearest = np.concatenate(
        [
            np.sort(np.partition(distances(part, x[rows]), _NEAREST, axis=1)[:, : _NEAREST + 1], axis=1)
            for part in np.array_split(x, len(x) // _ROWS_AT_ONCE + 1)
        ]
    )
    apart = np.where(np.isin(np.arange(len(x)), rows), nearest[:, -1], nearest[:, -2])  # each is nearest to itself
    low, high = np.quantile(apart[rows], [0.25, 0.75])
    fence = max(high + _FENCE * (high - low), _FAR * np.sqrt(2 * x[rows].var(axis=0).sum()))
    area, denser = groups["size"][AREA].to_numpy(), groups["neighbours: contrast"][DENSER].to_numpy()
    is_open = (area > max(np.quantile(area[rows], _LARGEST), np.median(area[rows]) + _LARGER)) & (denser < _EMPTIER)
    is_open &= (activity := groups["size"][ACTIVITY].to_numpy()) < np.quantile(activity[rows], _QUIET)
    others = "the labelled regions" if has_labels else "the other regions"
    ways = [
        f"unlike {others}: larger than nearly all, and emptier than its neighbours, as a park is",
        f"unlike all {others}",
    ]
    is_none = (is_open | (apart > fence) & has_labels) & ~np.isin(
        np.arange(len(x)), [] if labelled is None else labelled
    )
    return np.select([is_open, apart > fence], ways, "").astype(object), is_none
