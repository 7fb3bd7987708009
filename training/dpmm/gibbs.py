"""Collapsed Gibbs sampling of a Dirichlet-process mixture of multinomials."""

import math

import numpy as np

from citytide.udfs.jit import inlined, kernel


@inlined
def _log_gamma(count: int, beta: float, table: np.ndarray) -> float:
    return table[count] if count < len(table) else math.lgamma(count + beta)


@inlined
def _move(counts: np.ndarray, site: int, slot: int, sign: int, members: np.ndarray, sums: np.ndarray) -> None:
    members[slot] += sign
    for hour in range(counts.shape[1]):
        sums[slot, hour] += sign * counts[site, hour]


@inlined
def _log_predictive(
    counts: np.ndarray, site: int, sums: np.ndarray, slot: int, beta: float, table: np.ndarray
) -> float:
    """The paper's equations 10 and 11, less the multinomial coefficient, which every cluster shares."""
    hours = counts.shape[1]
    result, held, added = 0.0, 0, 0
    for hour in range(hours):
        before, own = sums[slot, hour], counts[site, hour]
        result += _log_gamma(before + own, beta, table) - _log_gamma(before, beta, table)
        held += before
        added += own
    return result + math.lgamma(held + hours * beta) - math.lgamma(held + added + hours * beta)


@kernel
def sweep(
    counts: np.ndarray,
    cluster: np.ndarray,
    members: np.ndarray,
    sums: np.ndarray,
    alpha: float,
    beta: float,
    table: np.ndarray,
    draws: np.ndarray,
    weights: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Draw each site's cluster in turn, given all the others, and keep `members` and `sums` up to date.

    Those two and `weights`, a scratch array, have a slot per site and one more. `table[n]` is ln Γ(n + β), as far as
    it goes. `draws` are uniform in [0, 1). Where `chances` has rows, nothing moves: it receives the probabilities.
    """
    top = 0
    for site in range(len(cluster)):
        top = max(top, cluster[site] + 1)
    for site in range(len(cluster)):
        own = cluster[site]
        _move(counts, site, own, -1, members, sums)
        fresh = own if members[own] == 0 else 0
        while members[fresh] > 0:
            fresh += 1
        slots, best = max(top, fresh + 1), -np.inf
        for slot in range(slots):
            weights[slot] = -np.inf
            if members[slot] > 0 or slot == fresh:
                prior = alpha if slot == fresh else members[slot]
                weights[slot] = math.log(prior) + _log_predictive(counts, site, sums, slot, beta, table)
                best = max(best, weights[slot])
        total = 0.0
        for slot in range(slots):
            weights[slot] = math.exp(weights[slot] - best)
            total += weights[slot]
        if len(chances):
            for slot in range(slots):
                chances[site, slot] = weights[slot] / total
        else:
            left = draws[site] * total
            for slot in range(slots):
                if weights[slot] > 0 and left >= 0:
                    own = slot
                    left -= weights[slot]
        cluster[site] = own
        top = max(top, own + 1)
        _move(counts, site, own, 1, members, sums)
