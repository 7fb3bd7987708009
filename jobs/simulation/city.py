"""Lays out a city: districts, the buildings in them, and the masts that serve them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from citytide.jobs.simulation.frame import weekdays_lived
from citytide.jobs.simulation.network import Towers, patch
from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation.places import DWELLING, Places
from citytide.udfs.simulation.radio import MASTS_IN_REACH, PIXEL_M, Network

USES = ("housing", "office", "industry", "shop", "venue")


class Kind(NamedTuple):
    name: str
    activity: str
    frequency: float
    outwardness: float  # negative near the centre
    mast_spacing: float
    uses: tuple[float, ...]  # mean shares of USES


KINDS = (
    Kind("night life", "night life", 0.09, -0.6, 0.8, (0.10, 0.04, 0.01, 0.25, 0.60)),
    Kind("office", "employment", 0.15, -0.6, 0.8, (0.08, 0.78, 0.03, 0.10, 0.01)),
    Kind("shopping", "employment", 0.12, -0.3, 0.8, (0.10, 0.08, 0.01, 0.78, 0.03)),
    Kind("industry", "employment", 0.09, 1.0, 1.2, (0.07, 0.08, 0.80, 0.04, 0.01)),
    Kind("mixed", "balanced", 0.15, 0.0, 0.9, (0.42, 0.28, 0.07, 0.20, 0.03)),
    Kind("residential", "residential", 0.40, 0.0, 1.0, (0.84, 0.04, 0.02, 0.09, 0.01)),
)
# For each need: how much a building of each use attracts, and the metres over which that falls by a factor of e.
_ATTRACTION = np.array([[1, 0, 0, 0, 0], [0, 1, 0.8, 0.2, 0], [0, 0.1, 1, 0, 0.7], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
_DECAY_M = np.array([5000, 6000, 6000, 3000, 5000])
_DISTRICT_M, _BUILDING_M = 1100, 60
_OPERATOR_SHARE = 0.35


class City(NamedTuple):
    centres: np.ndarray  # [district, axis]; a district is all that is nearest to its centre
    kind: np.ndarray  # [district], an index of KINDS
    successor: np.ndarray  # [district]: whose occupants it houses from the day of the change
    operator_share: np.ndarray  # [district]: of its residents, those who are subscribers
    places: Places
    towers: Towers


def lay_out(options: Simulation) -> City:
    land, change, masts, market = np.random.default_rng(options.seed).spawn(4)
    half = options.side_m / 2
    centres = _scatter(land, half, _DISTRICT_M)
    kind = _zone(land, np.hypot(*centres.T) / half)

    xy = _scatter(land, half, _BUILDING_M)
    district = KDTree(centres).query(xy)[1]
    xy, district = xy[np.argsort(district, kind="stable")], np.sort(district)
    first = np.searchsorted(district, np.arange(len(centres) + 1))
    shares = np.array([land.dirichlet(60 * np.array(KINDS[k].uses)) for k in kind])
    use = (land.random((len(xy), 1)) > shares.cumsum(axis=1)[district, :-1]).sum(axis=1)
    size = land.lognormal(0, 0.6, len(xy)) * land.lognormal(0, 0.25, len(centres))[district]
    size *= np.exp(-0.7 * np.hypot(*xy.T) / half)

    successor = _swap(change, kind, options.changed_share if options.change_day else 0)
    moved = xy.copy()
    for old in np.flatnonzero(successor != np.arange(len(kind))):
        moved[district == old] = change.choice(xy[district == successor[old]], (district == old).sum())
    popularity = market.lognormal(0, options.share_spread, len(centres)).clip(max=1 / _OPERATOR_SHARE)
    attraction = _ATTRACTION[:, use] * size
    attraction[DWELLING] *= popularity[district]
    places = Places(
        options.seed,
        half,
        float(options.min_trip_m),
        float(options.speed),
        options.change_day or options.days + 1,
        weekdays_lived(options),
        np.stack([xy, moved]),
        use,
        district,
        first,
        *_odds(centres, first, attraction),
    )
    return City(centres, kind, successor, _OPERATOR_SHARE * popularity, places, _towers(masts, options, centres, kind))


def _lattice(half: float, step: float, count: int) -> np.ndarray:
    axis = (np.arange(count) + 0.5) * step - half
    return np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)


def _scatter(rng: np.random.Generator, half: float, spacing: float) -> np.ndarray:
    """One random point in each square of about that size: irregular, but without holes."""
    count = round(2 * half / spacing)
    step = 2 * half / count
    return _lattice(half, step, count) + rng.uniform(-0.45, 0.45, (count**2, 2)) * step


def _zone(rng: np.random.Generator, outwardness: np.ndarray) -> np.ndarray:
    """Give each kind its quota of districts, so that even a small town has them all."""
    kind = np.full(len(outwardness), len(KINDS) - 1)
    free = np.arange(len(kind))
    for index, wanted in enumerate(KINDS[:-1]):
        odds = np.exp(3 * wanted.outwardness * outwardness[free])
        taken = rng.choice(free, round(wanted.frequency * len(kind)), replace=False, p=odds / odds.sum())
        kind[taken] = index
        free = np.setdiff1d(free, taken)
    return kind


def _swap(rng: np.random.Generator, kind: np.ndarray, share: float) -> np.ndarray:
    """Residential districts trade occupants with those of business, which leaves all others as they were."""
    names = np.array([entry.name for entry in KINDS])[kind]
    homes = rng.permutation(np.flatnonzero(names == "residential"))
    firms = rng.permutation(np.flatnonzero(~np.isin(names, ["residential", "mixed"])))
    pairs = int(np.ceil(share * len(kind) / 2))
    successor = np.arange(len(kind))
    successor[homes[:pairs]], successor[firms[:pairs]] = firms[:pairs], homes[:pairs]
    return successor


def _odds(centres: np.ndarray, first: np.ndarray, attraction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    within = [part.cumsum(axis=1) for part in np.split(attraction, first[1:-1], axis=1)]
    totals = np.stack([part[:, -1] for part in within], axis=1)
    buildings = np.hstack([part / np.maximum(part[:, -1:], 1e-12) for part in within])
    metres = np.vstack([cdist(centres, centres), np.zeros(len(centres))])
    districts = (totals[:, None] * np.exp(-metres / _DECAY_M[:, None, None])).cumsum(axis=2)
    return np.ascontiguousarray(buildings, np.float32), np.ascontiguousarray(
        districts / districts[..., -1:], np.float32
    )


def _towers(rng: np.random.Generator, options: Simulation, centres: np.ndarray, kind: np.ndarray) -> Towers:
    half = options.side_m / 2 + 500  # the network does not end at the last house
    sites = rng.permutation(_scatter(rng, half, 100))
    busy = np.array([entry.mast_spacing for entry in KINDS])[kind[KDTree(centres).query(sites)[1]]]
    spacing = np.clip((200 + 400 * (np.hypot(*sites.T) / half) ** 2) * busy, 180, 750) * options.tower_spacing
    tree, free, built = KDTree(sites), np.ones(len(sites), bool), []
    for site in range(len(sites)):
        if free[site]:
            built.append(site)
            free[tree.query_ball_point(sites[site], spacing[site])] = False
    antennas, azimuth = rng.choice([1, 2, 3], len(built), p=[0.8, 0.1, 0.1]), np.empty(0)
    if options.sectors:
        antennas[:] = 3
        azimuth = (rng.uniform(0, 2 * np.pi, (len(built), 1)) + np.arange(3) * 2 * np.pi / 3).ravel()
    pixels = int(np.ceil(2 * half / PIXEL_M))
    nearest = KDTree(sites[built]).query(_lattice(half, PIXEL_M, pixels), MASTS_IN_REACH)[1]
    network = Network(
        half,
        sites[built],
        np.concatenate([[0], antennas.cumsum()]),
        nearest.astype(np.int32).reshape(pixels, pixels, MASTS_IN_REACH),
        azimuth,
        patch(rng, sites[built], options.outage_share).repeat(antennas),
    )
    return Towers(network, patch(rng, sites[built], options.renumbered_share).repeat(antennas))
