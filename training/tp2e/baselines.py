"""BaseDC and BaseLDA: what each takes a region to be, for k-means to cluster."""

import numpy as np
import pandas as pd
from scipy.special import digamma

from citytide.storage.store import Store
from citytide.training.tp2e.dataset import Visits, shares

_FITTED_REGIONS = 2000
_ROUNDS, _MIXTURE_ROUNDS = 100, 100


def poi_ratios(store: Store, visits: Visits) -> np.ndarray:
    """BaseDC: the ratio index of the POIs themselves. Rare categories are pooled as they are in the visits."""
    pois = store.read("pois").to_pandas()
    category = pd.Index(visits.categories).get_indexer(pois["category"]) % len(visits.categories)
    counts = pois["count"].groupby([pois["region"], category]).sum().unstack(fill_value=0)
    return shares((counts / counts.sum()).reindex(visits.regions["region"], fill_value=0).to_numpy())


def topics(visits: Visits, count: int, seed: int) -> np.ndarray:
    """BaseLDA: a region is a document, and a visit to a category in a sixth of the day is a word."""
    words = visits.pooled.reshape(len(visits.pooled), 6, 4, -1).sum(axis=2).reshape(len(visits.pooled), -1)
    random = np.random.default_rng(seed)
    sample = random.permutation(words)[:_FITTED_REGIONS]
    # Variational EM on whole matrices: scikit-learn's goes through documents one by one, and took longer than TP2E.
    by_topic, mixture = random.gamma(100, 0.01, (count, words.shape[1])), np.ones((len(sample), count))
    for _ in range(_ROUNDS):
        mixture = mixtures(sample, by_topic, mixture, 3)
        theta, beta = _geometric_mean(mixture), _geometric_mean(by_topic)
        by_topic = 1 / count + beta * (theta.T @ (sample / (theta @ beta + 1e-100)))
    return shares(mixtures(words, by_topic, np.ones((len(words), count)), _MIXTURE_ROUNDS))


def mixtures(words: np.ndarray, by_topic: np.ndarray, mixture: np.ndarray, rounds: int) -> np.ndarray:
    """Each document's Dirichlet parameters over the topics, under a prior of 1 / their number."""
    beta = _geometric_mean(by_topic)
    for _ in range(rounds):
        theta = _geometric_mean(mixture)
        mixture = 1 / len(beta) + theta * (words / (theta @ beta + 1e-100) @ beta.T)
    return mixture


def _geometric_mean(dirichlet: np.ndarray) -> np.ndarray:
    return np.exp(digamma(dirichlet) - digamma(dirichlet.sum(axis=1, keepdims=True)))
