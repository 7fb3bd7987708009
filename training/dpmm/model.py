"""From curves to named clusters: the multiplier, the sweep over α and β, and the chains."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import calinski_harabasz_score

from citytide.conf.methods.dpmm import Dpmm
from citytide.training.dpmm.curves import Curves
from citytide.training.dpmm.multiplier import as_counts, fit_totals
from citytide.training.dpmm.naming import TYPES, name_clusters
from citytide.training.dpmm.sampler import Chain, Mixture, run_chain, scattered

TRIAL_SITES = 2000  # settings are chosen on a sample; the chains see every site
_TRIAL_SWEEPS = 20
_ROUNDS = 3
_SITES_PER_START = 5  # fewer would hide the scatter that the first multiplier is fitted to


@dataclass(frozen=True)
class Trial:
    alpha: float
    beta: float
    scores: dict[str, float]


@dataclass(frozen=True)
class Fit:
    cluster: np.ndarray  # by site, numbered from 0 by falling size
    names: np.ndarray  # by cluster
    confidence: np.ndarray  # by site, in its named type
    multiplier: np.ndarray  # by site
    chosen: Trial
    trials: list[Trial]
    chains: list[Chain]

    @property
    def label(self) -> np.ndarray:
        return self.names[self.cluster]


def sample_of(sites: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(sites)[:TRIAL_SITES])


def fit(curves: Curves, settings: Dpmm, seed: int) -> Fit:
    sample = sample_of(len(curves.scaled), seed)
    totals = _totals(curves, sample, settings, seed)
    counts = as_counts(curves.scaled, totals)
    start = scattered(counts[sample], settings.start_clusters, seed)

    def attempt(priors: tuple[float, float]) -> Trial:
        chain = run_chain(Mixture(counts[sample], *priors), start, _TRIAL_SWEEPS, seed)
        cluster = chain.cluster
        scores = {"clusters": float(len(np.unique(cluster))), "log_posterior": float(chain.settled.mean())}
        if 1 < scores["clusters"] < len(sample):
            scores["calinski_harabasz"] = float(calinski_harabasz_score(curves.scaled[sample], cluster))
        return Trial(*priors, scores)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        trials = list(pool.map(attempt, product(settings.alpha, settings.beta)))
        # Calinski-Harabasz can't score one cluster, and on noisy curves it prefers two to the true number.
        chosen = max(trials, key=lambda trial: trial.scores["log_posterior"])
        mixture = Mixture(counts, chosen.alpha, chosen.beta)
        seeds = np.random.SeedSequence(seed).generate_state(settings.chains).tolist()
        starts = [scattered(counts, settings.start_clusters, own) for own in seeds]
        chains = list(pool.map(lambda begin, own: run_chain(mixture, begin, settings.sweeps, own), starts, seeds))

    best = max(chains, key=lambda chain: chain.settled.mean()).cluster
    cluster = np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best]
    names = _names(curves, totals, cluster)
    label = names[cluster]
    confidence = np.mean([_chance_of(label, curves, totals, chain) for chain in chains], axis=0).clip(0, 1)
    return Fit(cluster, names, confidence, totals / curves.scaled.sum(axis=1), chosen, trials, chains)


def _totals(curves: Curves, sample: np.ndarray, settings: Dpmm, seed: int) -> np.ndarray:
    """Each site's number of counts: fitted to clusters that are too fine, then to those that it yields, in turn."""
    scaled = curves.scaled
    if settings.multiplier:
        return settings.multiplier * scaled.sum(axis=1)
    fine = min(settings.start_clusters, max(1, len(sample) // _SITES_PER_START))
    totals = fit_totals(scaled, curves.noise, sample, scattered(scaled[sample], fine, seed))
    for _ in range(_ROUNDS):
        counts = as_counts(scaled[sample], totals[sample])
        mixture = Mixture(counts, max(settings.alpha), max(settings.beta))
        chain = run_chain(mixture, scattered(counts, settings.start_clusters, seed), _TRIAL_SWEEPS, seed)
        totals = fit_totals(scaled, curves.noise, sample, chain.cluster)
    return totals


def _names(curves: Curves, totals: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Of each cluster that has members. Noisy sites count for less, as they do in the mixture."""
    net = weighted_means(curves.net, totals, cluster)
    return name_clusters(net, curves.hours, np.unique(cluster, return_counts=True)[1])


def weighted_means(values: np.ndarray, totals: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Of each cluster that has members."""
    weights = totals / np.bincount(cluster, totals)[cluster]
    return pd.DataFrame(values * weights[:, None]).groupby(cluster).sum().to_numpy()


def _chance_of(label: np.ndarray, curves: Curves, totals: np.ndarray, chain: Chain) -> np.ndarray:
    """The probability that this chain gives each site's label. Names, unlike numbers, mean the same in every chain."""
    chances, names = chain.chances[:, np.unique(chain.cluster)], _names(curves, totals, chain.cluster)
    return np.select([label == name for name in TYPES], [chances[:, names == name].sum(axis=1) for name in TYPES])
