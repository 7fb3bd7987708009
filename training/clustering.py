"""The one way to score a clustering, so that every method without labels has the same metric names."""

import numpy as np
import pandas as pd
from sklearn import metrics

from citytide.conf.settings import Config
from citytide.storage.store import Store

_SILHOUETTE_ROWS = 4000  # it is quadratic


def given_labels(config: Config, store: Store, regions: pd.Series) -> np.ndarray:
    """Each region's label, or None. Clusterings are scored against these, and never see them."""
    labels = store.read("labels").to_pandas().set_index("region")["label"] if config.inputs.labels else {}
    return np.array(regions.map(labels).astype(object).where(lambda found: found.notna(), None))


def score_clusters(space: np.ndarray, cluster: np.ndarray, given: np.ndarray | None, seed: int) -> dict[str, float]:
    """`space` is the feature space that a method and its baselines share. Undefined scores are left out."""
    names, code = np.unique(cluster, return_inverse=True)
    centres = pd.DataFrame(space).groupby(code).mean().to_numpy()
    scores = {"clusters": len(names), "sse": ((space - centres[code]) ** 2).sum()}
    sample = np.random.default_rng(seed).permutation(len(code))[:_SILHOUETTE_ROWS]
    if 1 < len(np.unique(code[sample])) < len(sample):
        scores["silhouette"] = metrics.silhouette_score(space[sample], code[sample])
        scores["calinski_harabasz"] = metrics.calinski_harabasz_score(space, code)
    return {name: float(value) for name, value in scores.items()} | ({} if given is None else agreement(given, code))


def agreement(given: np.ndarray, cluster: np.ndarray) -> dict[str, float]:
    """NMI and ARI over the rows that have a label."""
    known = pd.notna(given)
    if known.sum() < 2:
        return {}
    return {
        "nmi": float(metrics.normalized_mutual_info_score(given[known], cluster[known])),
        "ari": float(metrics.adjusted_rand_score(given[known], cluster[known])),
    }
