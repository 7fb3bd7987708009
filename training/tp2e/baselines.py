"""BaseDC and BaseLDA: what each takes a region to be, for k-means to cluster."""

import numpy as np
import pandas as pd
from sklearn.decomposition import LatentDirichletAllocation

from citytide.storage.store import Store
from citytide.training.tp2e.dataset import Visits, shares

_FITTED_REGIONS = 1000


def poi_ratios(store: Store, visits: Visits) -> np.ndarray:
    """BaseDC: the ratio index of the POIs themselves. Rare categories are pooled as they are in the visits."""
    pois = store.read("pois").to_pandas()
    category = pd.Index(visits.categories).get_indexer(pois["category"]) % len(visits.categories)
    counts = pois["count"].groupby([pois["region"], category]).sum().unstack(fill_value=0)
    return shares((counts / counts.sum()).reindex(visits.regions["region"], fill_value=0).to_numpy())


def topics(visits: Visits, count: int, seed: int) -> np.ndarray:
    """BaseLDA: a region is a document, and a visit to a category in a sixth of the day is a word."""
    words = visits.pooled.reshape(len(visits.pooled), 6, 4, -1).sum(axis=2).reshape(len(visits.pooled), -1)
    model = LatentDirichletAllocation(n_components=count, max_doc_update_iter=30, random_state=seed)
    return model.fit(np.random.default_rng(seed).permutation(words)[:_FITTED_REGIONS]).transform(words)
