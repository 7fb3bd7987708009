"""Algorithm 1: from each region's hours to zones with their time spans."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import entropy
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from citytide.conf.methods.tp2e import Tp2e
from citytide.storage.privacy.suppression import backed_runs
from citytide.training.tp2e import growth
from citytide.training.tp2e.dataset import Visits, shares
from citytide.training.tp2e.spans import merge_hours

Coded = tuple[np.ndarray, np.ndarray]  # region × hour × unit distributions, and the visits behind each hour
_NOISE = 1.0  # about twice the divergence, times n, of two samples of n visits from one distribution on four themes
_MAX_CLUSTERS = 12
_FITTED_ROWS = 3000


@dataclass(frozen=True)
class Zoning:
    zone: np.ndarray  # by region
    codes: np.ndarray  # region × hour × unit, constant within each of the region's own spans
    patterns: np.ndarray  # zone × hour × unit, likewise
    starts: np.ndarray  # zone × hour: whether a span begins
    threshold: float
    clusters: int
    sse: list[float]  # of the regions' spans, for 1, 2, ... clusters


def extract(
    visits: Visits,
    encode: Callable[[np.ndarray], Coded],
    adjacent: sparse.csr_array,
    backed_until: Callable[[np.ndarray], np.ndarray],
    settings: Tp2e,
    seed: int,
) -> Zoning:
    """`backed_until(zone)` is as in `Support`: spans merge until each has enough people behind it."""
    days, pooled = [encode(day) for day in visits.by_day], encode(visits.pooled)
    scale = contrast(pooled[0], visits.pooled, seed)
    limits = scale * settings.time_threshold, scale * _NOISE
    codes, starts = aligned_spans(days, pooled, *limits)
    # A change is smeared over the hours beside it, so that changes an hour apart are close.
    changes = np.pad(starts[:, 1:], ((0, 0), (2, 2))).astype(np.float32)
    changes = changes[:, 1:-1] + (changes[:, :-2] + changes[:, 2:]) / 2
    clusters, sse = elbow(changes, seed)
    threshold = settings.space_threshold or growth.minimum_distance_threshold(codes, adjacent, seed)
    zone = growth.grow(codes, adjacent, k_means(changes, clusters, seed), threshold, settings.leftover_share)
    zone = growth.join(codes, adjacent, zone, threshold)

    members = growth.membership(zone)

    def together(code: np.ndarray, behind: np.ndarray) -> Coded:
        weighted = members @ (code * behind[:, :, None]).reshape(len(zone), -1)
        return shares(weighted.reshape(-1, *code.shape[1:])), members @ behind

    starts = aligned_spans([together(*day) for day in days], together(*pooled), *limits)[1]
    runs = backed_runs(backed_until(zone), starts)
    patterns, starts = spans(together(*pooled), runs == np.arange(24), -1.0, 0.0)
    return Zoning(zone, codes, patterns, starts, threshold, clusters, sse)


def contrast(codes: np.ndarray, visits: np.ndarray, seed: int) -> float:
    """Ours: the divergence of codes per bit of that of visits, between region-hours drawn by their visits.

    How sharp the codes are is an accident of training, and this keeps it out of the threshold.
    """
    codes, visits = (array.reshape(-1, array.shape[2]) for array in (codes, visits))
    weight = visits.sum(axis=1, dtype=float)
    pairs = np.random.default_rng(seed).choice(len(weight), (2, _FITTED_ROWS), p=weight / weight.sum())
    coded, plain = (
        np.mean(entropy(both.mean(axis=0), axis=1) - entropy(both, axis=2).mean(axis=0))
        for both in (codes[pairs], shares(visits[pairs]))
    )
    return float(coded / plain) if min(coded, plain) > 1e-5 else 1.0


def spans(coded: Coded, allowed: np.ndarray | None, threshold: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 2: the codes averaged within spans, and where those begin."""
    codes, behind = np.array(coded[0], np.float32, order="C"), np.ascontiguousarray(coded[1], np.float32)
    starts = np.empty(behind.shape, bool)
    merge_hours(codes, behind, np.ones_like(starts) if allowed is None else allowed, threshold, noise, starts)
    return codes, starts


def aligned_spans(days: list[Coded], pooled: Coded, threshold: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Split each day, align the days, and merge again on their sum.

    The rule of alignment is ours: a span may begin where at least half the days with visits change within an hour.
    Single days get no allowance for noise, so that a thin day lets a change stand and only a steady one vetoes it.
    """
    votes, voters = np.zeros(pooled[1].shape), np.zeros((len(pooled[1]), 1))
    for codes, behind in days:
        changes = spans((codes, behind), None, threshold, 0.0)[1]
        changes[:, 0] = False
        present = behind.any(axis=1, keepdims=True)
        votes += present & (changes | np.roll(changes, 1, axis=1) | np.roll(changes, -1, axis=1) | (behind < 1))
        voters += present
    return spans(pooled, 2 * votes >= voters, threshold, noise)


def elbow(points: np.ndarray, seed: int) -> tuple[int, list[float]]:
    """The k at which the curve of k-means' SSE lies farthest below its chord, and that curve."""
    sample = _sample(points, seed)
    most = min(_MAX_CLUSTERS, len(np.unique(sample, axis=0)))
    sse = [float(_fitted(sample, k, seed, 1).inertia_) for k in range(1, most + 1)]
    padded = np.pad(sse, (0, _MAX_CLUSTERS - most))
    return int(np.argmax(np.linspace(padded[0], padded[-1], _MAX_CLUSTERS) - padded)) + 1, sse


def k_means(points: np.ndarray, k: int, seed: int) -> np.ndarray:
    return _fitted(_sample(points, seed), min(k, len(points)), seed, 4).predict(points)


def _sample(points: np.ndarray, seed: int) -> np.ndarray:
    return points[np.random.default_rng(seed).permutation(len(points))[:_FITTED_ROWS]]


def _fitted(points: np.ndarray, k: int, seed: int, tries: int) -> KMeans:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct points than k
        return KMeans(k, n_init=tries, random_state=seed).fit(points)
