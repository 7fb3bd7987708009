"""The Gibbs kernel against the model's definition."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from citytide.training.dpmm.sampler import Chain, Mixture, Partition, convergence, run_chain, split_r_hat

COUNTS = np.array([[4, 0, 1], [3, 1, 1], [0, 3, 2], [1, 2, 0], [1, 1, 4]])


def canonical(cluster):
    order = list(dict.fromkeys(cluster))
    return tuple(order.index(own) for own in cluster)


def joint(counts, cluster, alpha, beta):
    """Sites take their seats one by one, and draw their counts one by one from their table's Pólya urn."""
    chance, seated, urns = 1.0, Counter(), {}
    for site, (row, table) in enumerate(zip(counts, cluster, strict=True)):
        chance *= (seated[table] or alpha) / (site + alpha)
        seated[table] += 1
        urn = urns.setdefault(table, np.full(len(row), float(beta)))
        for hour in np.repeat(np.arange(len(row)), row):
            chance *= urn[hour] / urn.sum()
            urn[hour] += 1
    return chance


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0.5), (0.3, 2)])
def test_partitions_are_drawn_from_the_exact_posterior(alpha, beta):
    exact = {own: joint(COUNTS, own, alpha, beta) for own in set(map(canonical, product(range(5), repeat=5)))}
    assert len(exact) == 52
    partition, random = Partition(Mixture(COUNTS, alpha, beta), np.zeros(5, int)), np.random.default_rng(0)
    seen, sweeps = Counter(), 40_000
    for _ in range(sweeps):
        partition.step(random)
        seen[canonical(partition.cluster.tolist())] += 1
    distance = sum(abs(seen[own] / sweeps - chance / sum(exact.values())) for own, chance in exact.items()) / 2
    assert distance < 0.02


@pytest.mark.parametrize("seed", range(8))
def test_conditionals_and_log_posterior_follow_the_definition(seed):
    random = np.random.default_rng(seed)
    counts, alpha, beta = random.poisson(2, (7, 4)), *random.choice([0.01, 1, 10], 2)
    mixture = Mixture(counts, alpha, beta)
    mixture.table = mixture.table[: 5 if seed % 2 else None]  # half the cases run past the table's end
    partition = Partition(mixture, random.integers(0, 4, 7))
    partition.step(random)
    assert partition.log_posterior() == pytest.approx(np.log(joint(counts, partition.cluster, alpha, beta)))
    chances, cluster = partition.chances(), partition.cluster
    for site in range(7):
        alone = (cluster == cluster[site]).sum() == 1  # then its own cluster is the new one
        options = range(cluster.max() + (1 if alone else 2))
        weights = np.array([joint(counts, np.where(np.arange(7) == site, k, cluster), alpha, beta) for k in options])
        assert chances[site] == pytest.approx((weights / weights.sum())[: cluster.max() + 1])


def test_burn_in_joins_twin_clusters_and_no_others():
    random, truth = np.random.default_rng(0), np.arange(2000) % 2
    counts = random.multinomial(200, np.array([[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]])[truth])
    chain = run_chain(Mixture(counts, 0.01, 0.01), np.arange(2000) % 8, 10, 0)
    assert canonical(chain.cluster.tolist()) == tuple(truth)
    assert chain.clusters[-1] == 2


def test_split_r_hat_by_hand():
    # Halves have variance 2 and means 1, 1, 5, 5, whose variance is 16/3.
    assert split_r_hat(np.array([[0.0, 2, 0, 2], [4, 6, 4, 6]])) == pytest.approx(np.sqrt(1 / 2 + 8 / 3))
    assert split_r_hat(np.full((2, 8), -5.0)) == 1


def test_chains_that_drift_or_disagree_have_not_converged():
    def chain(cluster, trace):
        return Chain(np.eye(2)[cluster], trace, np.full(40, 2))

    level, same = np.tile([0.0, 1], 20), [0, 0, 1, 1]
    assert convergence([chain(same, level), chain([1, 1, 0, 0], level)])["converged"]
    assert not convergence([chain(same, level), chain([0, 1, 0, 1], level)])["converged"]
    assert not convergence([chain(same, level + np.arange(40))] * 2)["converged"]
