"""The number of types, from the gap statistic (Tibshirani, Walther and Hastie 2001) and the silhouette."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

_SAMPLE, _DIMENSIONS, _REFERENCES = 1000, 12, 5
_FEWEST_PER_TYPE = 3
_CLEAR_GAIN = 0.07  # in log SSE: with many nodes the standard error is so small that any split would pass
_TIE = 0.02  # in silhouette


@dataclass(frozen=True)
class Selection:
    types: int
    counts: range
    gap: list[float]
    silhouette: list[float]


def most_types(points: np.ndarray) -> int:
    """How many types these nodes can bear."""
    return max(1, min(len(points) // _FEWEST_PER_TYPE, len(np.unique(points.round(3), axis=0))))


def k_means(points: np.ndarray, count: int, seed: int, starts: int = 10) -> KMeans:
    return KMeans(count, n_init=starts, random_state=seed).fit(points)


def first_types(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Where the mixture starts: Gaussians that share one covariance, in the leading components.

    k-means would cut a long type across and merge two that lie side by side, and EM with a covariance for each
    type, in all the dimensions, never leaves its start.
    """
    found = GaussianMixture(count, covariance_type="tied", n_init=4, random_state=seed).fit_predict(_leading(points))
    return np.unique(found, return_inverse=True)[1]


def _leading(points: np.ndarray) -> np.ndarray:
    left, values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return (left * values)[:, :_DIMENSIONS].astype(float)


def select(points: np.ndarray, fewest: int, most: int, seed: int) -> Selection:
    """On a sample, in its leading components. The references are uniform in the box that those span."""
    random = np.random.default_rng(seed)
    sample = _leading(random.permutation(points)[:_SAMPLE])
    most = max(2, min(most, most_types(sample)))
    counts = range(min(fewest, most), most + 1)
    references = random.uniform(sample.min(axis=0), sample.max(axis=0), (_REFERENCES, *sample.shape))
    with threadpool_limits(1):  # each fit is too small to share
        fits = [k_means(sample, count, seed, 4) for count in counts]
        expected = np.log([[k_means(box, count, seed, 1).inertia_ + 1e-12 for count in counts] for box in references])
    gap = expected.mean(axis=0) - np.log([fit.inertia_ + 1e-12 for fit in fits])
    error = expected.std(axis=0) * np.sqrt(1 + 1 / _REFERENCES)
    silhouette = np.array([silhouette_score(sample, fit.labels_) for fit in fits])
    return Selection(counts[choose(gap, error, silhouette)], counts, gap.tolist(), silhouette.tolist())


def choose(gap: np.ndarray, error: np.ndarray, silhouette: np.ndarray) -> int:
    """Ours: the gap gives the least count, the last to gain clearly, and the silhouette chooses from there on.

    Tibshirani's own rule stops at the first pause, and the silhouette alone prefers to merge like types.
    """
    gains = np.flatnonzero(np.diff(gap) > np.maximum(error[1:], _CLEAR_GAIN))
    least = int(gains[-1]) + 1 if len(gains) else 0
    return least + int(np.argmax(silhouette[least:] >= silhouette[least:].max() - _TIE))
