"""Trip ends shared among the POIs in walking range. All of it is ours: the paper only cites its matching model.

Ends are taken as a Poisson process whose rate at a place and hour is Σ prior[hour, category] × pull[category], where
a category's pull sums (1 − d²/r²)⁴ over its POIs within r. An end is shared in proportion to the terms of that sum.
"""

from typing import NamedTuple

import numpy as np

from citytide.udfs.columns import run_bounds
from citytide.udfs.geo.distance import METRES_PER_DEGREE
from citytide.udfs.jit import kernel

WEEK_HOURS = 168
# A spot packs a region's number with the column and row of a lattice. Ends on one spot share one search.
END = np.dtype([("spot", "i8"), ("hour", "u4"), ("amount", "f4")])
_BITS = 21
_SIDE = 1 << _BITS
_RADIUS = 8  # in steps of the lattice
_STRIP = 4
_EM_ROUNDS = 60
_PRIOR_VISITS = 5  # a category keeps its all-day rate in an hour that gives it fewer visits than this


class Lattice(NamedTuple):
    lon: float
    lat: float
    radius_m: float

    def steps(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows, both 0 for a position that is missing or off the lattice."""
        scale = METRES_PER_DEGREE * _RADIUS / self.radius_m
        east, north = (lon - self.lon) * (scale * np.cos(np.radians(self.lat))), (lat - self.lat) * scale
        on = np.maximum(np.abs(east), np.abs(north)) < _SIDE // 2 - 4 * _RADIUS
        return np.where(on, east + _SIDE // 2, 0), np.where(on, north + _SIDE // 2, 0)

    def ends(
        self, region: np.ndarray, lon: np.ndarray, lat: np.ndarray, hour: np.ndarray, amount: np.ndarray
    ) -> np.ndarray:
        column, row = (np.rint(axis).astype(np.int64) for axis in self.steps(lon, lat))
        rows = np.empty(len(region), END)
        rows["spot"] = region.astype(np.int64) << 2 * _BITS | row << _BITS | column
        rows["hour"], rows["amount"] = hour, amount
        return rows


def region_of(spots: np.ndarray) -> np.ndarray:
    return spots >> 2 * _BITS


class PoiIndex(NamedTuple):
    """Placed POIs in east-west strips, sorted along each."""

    key: np.ndarray  # strip × the lattice's side + column
    row: np.ndarray
    category: np.ndarray
    weight: np.ndarray
    by_region: np.ndarray  # region × category, for ends with no position or no POI in range

    @classmethod
    def of(
        cls, column: np.ndarray, row: np.ndarray, category: np.ndarray, weight: np.ndarray, by_region: np.ndarray
    ) -> PoiIndex:
        key = row // _STRIP * _SIDE + column
        order = np.argsort(key)[np.count_nonzero(key == 0) :]
        return cls(key[order], row[order], category[order].astype(np.uint8), weight[order].astype("f4"), by_region)

    def pulls(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ends sorted by spot, where each spot's ends start, and spot × category pulls."""
        ends = ends.take(np.argsort(ends["spot"]))
        bounds = run_bounds(ends["spot"])
        spots = ends["spot"][bounds[:-1]]
        column, row = spots & _SIDE - 1, spots >> _BITS & _SIDE - 1
        pulls = np.zeros((len(spots), self.by_region.shape[1]), np.float32)
        for offset in range(-_RADIUS, _RADIUS + 1, _STRIP):
            middle = ((row + offset) // _STRIP * _SIDE + column).astype(float)
            first = np.searchsorted(self.key, middle - _RADIUS)
            _add_pulls(pulls, middle, row, first, self.key, self.row, self.category, self.weight)
        alone = ~pulls.any(axis=1)
        pulls[alone] = self.by_region[region_of(spots[alone])]
        return ends, bounds, pulls


@kernel
def _add_pulls(
    pulls: np.ndarray,
    middle: np.ndarray,
    row: np.ndarray,
    first: np.ndarray,
    poi_key: np.ndarray,
    poi_row: np.ndarray,
    category: np.ndarray,
    weight: np.ndarray,
) -> None:
    for spot in range(len(pulls)):
        for poi in range(first[spot], len(poi_key)):
            east, north = poi_key[poi] - middle[spot], poi_row[poi] - row[spot]
            if east > _RADIUS:
                break
            nearness = max(0.0, 1 - (east * east + north * north) / (_RADIUS * _RADIUS))
            nearness *= nearness
            pulls[spot, category[poi]] += weight[poi] * nearness * nearness


def learn_prior(index: PoiIndex, ends: np.ndarray) -> np.ndarray:
    """Hour of day × category: visits per POI, by EM. Each hour's rates are scaled to a mean of 1."""
    ends, bounds, pulls = index.pulls(ends)
    pulls = pulls.repeat(np.diff(bounds), axis=0)
    matched, pois = pulls.any(axis=1), index.by_region.sum(axis=0) + 1
    hours = [matched & (ends["hour"] % 24 == hour) for hour in range(24)]
    samples = [(pulls[own].astype(float), ends["amount"][own].astype(float)) for own in hours]
    prior = np.ones((24, len(pois)))
    if not ends["amount"][matched].any():
        return prior
    for _ in range(_EM_ROUNDS):
        visits = prior * [(amount / (pull @ rate)) @ pull for (pull, amount), rate in zip(samples, prior, strict=True)]
        usual = visits.sum(axis=0) + 1
        prior = (visits + _PRIOR_VISITS * len(pois) * usual / usual.sum()) / pois
        prior /= prior.mean(axis=1, keepdims=True)
    return prior


def count_visits(index: PoiIndex, ends: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regions with any visit, and their visits as region × hour of the week × category."""
    ends, bounds, pulls = index.pulls(ends)
    regions, place = np.unique(region_of(ends["spot"][bounds[:-1]]), return_inverse=True)
    visits = np.zeros((len(regions), WEEK_HOURS, prior.shape[1]))
    _share_ends(visits, ends, bounds, place, pulls, np.tile(prior, (7, 1)))
    visited = visits.any(axis=(1, 2))
    return regions[visited], visits.astype(np.float32)[visited]


@kernel
def _share_ends(
    visits: np.ndarray, ends: np.ndarray, bounds: np.ndarray, place: np.ndarray, pulls: np.ndarray, prior: np.ndarray
) -> None:
    for spot in range(len(pulls)):
        for end in range(bounds[spot], bounds[spot + 1]):
            hour, total = ends[end].hour, 0.0
            for category in range(pulls.shape[1]):
                total += pulls[spot, category] * prior[hour, category]
            if total > 0:
                scale = ends[end].amount / total
                for category in range(pulls.shape[1]):
                    visits[place[spot], hour, category] += scale * pulls[spot, category] * prior[hour, category]
