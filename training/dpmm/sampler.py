"""Gibbs chains, and whether they converged."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import gammaln
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from citytide.training.dpmm.gibbs import sweep

_TABLE_ENTRIES = 1 << 23  # 64 MB; past it the kernel calls lgamma, which is several times slower
MAX_R_HAT, MIN_AGREEMENT = 1.1, 0.9


class Mixture:
    """Sites' counts by hour, under the priors α and β."""

    def __init__(self, counts: np.ndarray, alpha: float, beta: float) -> None:
        self.counts, self.alpha, self.beta = np.ascontiguousarray(counts, np.int64), float(alpha), float(beta)
        self.table = gammaln(np.arange(min(counts.sum(axis=0).max() + 1, _TABLE_ENTRIES)) + self.beta)

    def log_weight(self, members: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Each cluster's term in the log posterior of a partition."""
        hours = sums.shape[-1]
        evidence = gammaln(sums + self.beta).sum(axis=-1) - gammaln(sums.sum(axis=-1) + hours * self.beta)
        return (
            np.log(self.alpha) + gammaln(members) + evidence + gammaln(hours * self.beta) - hours * gammaln(self.beta)
        )


class Partition:
    """The state of one chain."""

    def __init__(self, mixture: Mixture, cluster: np.ndarray) -> None:
        self.mixture = mixture
        self._assign(cluster)

    def _assign(self, cluster: np.ndarray) -> None:
        self.cluster, slots = np.unique(cluster, return_inverse=True)[1], len(cluster) + 1
        self.members = np.bincount(self.cluster, minlength=slots)
        self.sums = np.column_stack([np.bincount(self.cluster, hour, slots) for hour in self.mixture.counts.T])
        self.sums = self.sums.astype(np.int64)

    def _sweep(self, draws: np.ndarray, chances: np.ndarray) -> None:
        model, weights = self.mixture, np.empty(len(self.members))
        state = (self.cluster, self.members, self.sums)
        sweep(model.counts, *state, model.alpha, model.beta, model.table, draws, weights, chances)

    def step(self, random: np.random.Generator) -> None:
        self._sweep(random.random(len(self.cluster)), np.empty((0, 0)))

    def chances(self) -> np.ndarray:
        """Sites × clusters: the probability of each, given all other sites. What is missing from 1 is a new cluster."""
        self._assign(self.cluster)
        chances = np.zeros((len(self.cluster), self.cluster.max() + 2))
        self._sweep(np.empty(0), chances)
        return chances[:, :-1]

    def log_posterior(self) -> float:
        """Up to a constant that depends on the counts alone, so that values under different priors compare."""
        used, alpha = np.flatnonzero(self.members), self.mixture.alpha
        seating = gammaln(alpha) - gammaln(alpha + len(self.cluster))
        return float(seating + self.mixture.log_weight(self.members[used], self.sums[used]).sum())

    def merge(self) -> None:
        """Join disjoint pairs of clusters where that raises the posterior, the best pair first.

        Ours, and for burn-in only: moving one site at a time, twin clusters take about as many sweeps to join as they
        have members.
        """
        used = np.flatnonzero(self.members)
        members, sums = self.members[used], self.sums[used]
        first, second = np.triu_indices(len(used), 1)
        apart = self.mixture.log_weight(members, sums)
        gain = self.mixture.log_weight(members[first] + members[second], sums[first] + sums[second])
        gain -= apart[first] + apart[second]
        target = np.arange(len(self.members))
        while len(gain) and gain.max() > 0:
            pair = first[gain.argmax()], second[gain.argmax()]
            target[used[pair[1]]] = used[pair[0]]
            gain[np.isin(first, pair) | np.isin(second, pair)] = 0
        if (target[used] != used).any():
            self._assign(target[self.cluster])


@dataclass(frozen=True)
class Chain:
    chances: np.ndarray  # sites × clusters, after the last sweep
    log_posterior: np.ndarray  # by sweep
    clusters: np.ndarray  # by sweep

    @property
    def cluster(self) -> np.ndarray:
        return self.chances.argmax(axis=1)

    @property
    def settled(self) -> np.ndarray:
        """The log posterior after burn-in."""
        return self.log_posterior[len(self.log_posterior) // 2 :]


def scattered(counts: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    """Many clusters round sites that lie far apart. A chain that starts from one cluster never leaves it."""
    totals = np.maximum(counts.sum(axis=1), 1)
    shapes = counts / totals[:, None]
    centres, _ = kmeans_plusplus(shapes, min(clusters, len(counts)), sample_weight=totals, random_state=seed)
    return pairwise_distances_argmin(shapes, centres)


def run_chain(mixture: Mixture, start: np.ndarray, sweeps: int, seed: int) -> Chain:
    random, partition = np.random.default_rng(seed), Partition(mixture, start)
    log_posterior, clusters = np.empty(sweeps), np.empty(sweeps)
    for index in range(sweeps):
        partition.step(random)
        if index < sweeps // 2:
            partition.merge()
        log_posterior[index], clusters[index] = partition.log_posterior(), np.count_nonzero(partition.members)
    return Chain(partition.chances(), log_posterior, clusters)


def split_r_hat(traces: np.ndarray) -> float:
    """Gelman and Rubin's ratio over the halves of each chain; near 1 when they all sample one distribution."""
    half = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :half], traces[:, -half:]]) - traces[0, 0]
    # Chains in which no site ever moves have no variance, so differences well under one nat count as none.
    within = max(halves.var(axis=1, ddof=1).mean(), 0.01)
    return float(np.sqrt(max(1, (half - 1) / half + halves.mean(axis=1).var(ddof=1) / within)))


def convergence(chains: list[Chain]) -> dict[str, float]:
    r_hat = split_r_hat(np.array([chain.settled for chain in chains]))
    agreement = min(adjusted_rand_score(a.cluster, b.cluster) for a, b in combinations(chains, 2))
    converged = r_hat <= MAX_R_HAT and agreement >= MIN_AGREEMENT
    return {"r_hat": r_hat, "chain_agreement": float(agreement), "converged": float(converged)}
