"""Algorithms 3 and 4: zones grow over neighbours whose days are alike."""

import heapq

import numpy as np
from scipy import sparse

_LEAST_THRESHOLD = 0.01  # a city of one theme has only noise to divide
_PAIRS = 20_000


def flattened(patterns: np.ndarray) -> np.ndarray:
    """Region × hour × unit as vectors whose dot product is the mean over the day of the hours' cosines.

    That is algorithm 4, with its random time points replaced by their exact expectation (ours).
    """
    length = np.sqrt(np.square(patterns).sum(axis=-1, keepdims=True) * patterns.shape[-2])
    return (patterns / np.maximum(length, 1e-12)).reshape(*patterns.shape[:-2], -1)


def distances(vectors: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    parts = (slice(first, first + _PAIRS) for first in range(0, len(a) + 1, _PAIRS))
    return np.concatenate([1 - np.einsum("ij,ij->i", vectors[a[own]], vectors[b[own]]) for own in parts]).clip(0)


def minimum_distance_threshold(patterns: np.ndarray, adjacent: sparse.csr_array, seed: int) -> float:
    """Where a minimum-distance classifier divides alike pairs from unlike ones, on a logarithmic scale.

    The centres are ours: the median distance from a region to its likest neighbour, and that between regions
    drawn at random.
    """
    vectors = flattened(patterns)
    if not adjacent.nnz:
        return _LEAST_THRESHOLD
    likest = np.minimum.reduceat(distances(vectors, *adjacent.nonzero()), np.unique(adjacent.indptr)[:-1])
    alike = np.median(likest)
    unlike = np.median(distances(vectors, *np.random.default_rng(seed).integers(len(vectors), size=(2, _PAIRS))))
    return max(float(np.sqrt(alike * unlike)), _LEAST_THRESHOLD)


def grow(
    patterns: np.ndarray, adjacent: sparse.csr_array, cluster: np.ndarray, threshold: float, leftover_share: float
) -> np.ndarray:
    """Algorithm 3: each region's zone. A leftover is a zone of its own.

    Pairs are sorted once, and candidates wait in a heap, where the paper compares all of them anew at every step.
    """
    vectors, zone = flattened(patterns), np.arange(len(patterns))
    a, b = sparse.triu(adjacent).nonzero()
    a, b = a[cluster[a] == cluster[b]], b[cluster[a] == cluster[b]]
    apart = distances(vectors, a, b)
    order = np.argsort(apart, kind="stable")[: np.count_nonzero(apart <= threshold)]
    free, remaining = np.ones(len(zone), bool), np.bincount(cluster)
    negligible = leftover_share * remaining
    for seed, partner in zip(a[order].tolist(), b[order].tolist(), strict=True):
        own = cluster[seed]
        if not (free[seed] and free[partner]) or remaining[own] < negligible[own]:
            continue
        total, centre, candidates = np.zeros_like(patterns[0]), vectors[seed], [(-2.0, seed), (-1.0, partner)]
        while candidates:
            region = heapq.heappop(candidates)[1]
            if not free[region] or 1 - vectors[region] @ centre > threshold:
                continue
            free[region], zone[region] = False, seed
            remaining[own] -= 1
            total += patterns[region]
            centre = flattened(total)
            near = adjacent.indices[adjacent.indptr[region] : adjacent.indptr[region + 1]]
            near = near[free[near] & (cluster[near] == own)]
            for candidate in zip((1 - vectors[near] @ centre).tolist(), near.tolist(), strict=True):
                heapq.heappush(candidates, candidate)
    return np.unique(zone, return_inverse=True)[1]


def join(patterns: np.ndarray, adjacent: sparse.csr_array, zone: np.ndarray, threshold: float) -> np.ndarray:
    """Ours: definition 3 applied to whole zones, since k-means cuts through those that lie between two of its centres.

    In each round, zones join their likest larger neighbour. The noise in a zone's mean falls with its size, so
    two large zones must be within half the threshold, and a leftover within one and a half.
    """
    first, second = sparse.triu(adjacent).nonzero()
    totals = membership(zone) @ patterns.reshape(len(zone), -1)
    vectors, size = flattened(totals.reshape(-1, *patterns.shape[1:])), np.bincount(zone)
    while True:
        ends = np.sort([zone[first], zone[second]], axis=0)
        a, b = np.divmod(np.unique((ends[0] * len(size) + ends[1])[ends[0] != ends[1]]), len(size))
        score = distances(vectors, a, b) / (0.5 + 1 / np.minimum(size[a], size[b]))
        order = np.argsort(score, kind="stable")[: np.count_nonzero(score <= threshold)]
        if not len(order):
            return np.unique(zone, return_inverse=True)[1]
        a, b = a[order], b[order]
        # The smaller zone of a pair joins its likest neighbour, unless that one has a better pair to join by.
        small, large = np.where(size[a] < size[b], (a, b), (b, a))
        rank, best = np.arange(len(a)), np.full(len(size), len(a))
        np.minimum.at(best, small, rank)
        chosen = (best[small] == rank) & (best[large] > rank)
        target = np.arange(len(size))
        target[small[chosen]] = large[chosen]
        chosen &= target[large] == large
        small, large, target = small[chosen], large[chosen], np.arange(len(size))
        target[small] = large
        np.add.at(totals, large, totals[small])
        np.add.at(size, large, size[small])
        vectors[large], zone = flattened(totals[large].reshape(-1, *patterns.shape[1:])), target[zone]


def membership(group: np.ndarray) -> sparse.csr_array:
    """Group × member, to sum by."""
    return sparse.csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
