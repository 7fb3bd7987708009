"""The usual clusterings of the same sites."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture

from citytide.training.dpmm.curves import Curves
from citytide.training.dpmm.model import sample_of


def gaussian_mixture(components: int, seed: int) -> BayesianGaussianMixture:
    """Diagonal, since a full covariance has 300 parameters and a cluster often has fewer sites."""
    return BayesianGaussianMixture(n_components=components, covariance_type="diag", max_iter=2000, random_state=seed)


def baselines(curves: Curves, clusters: int, most: int, seed: int) -> Iterator[tuple[str, dict[str, Any], np.ndarray]]:
    """Name, parameters and each site's cluster. k-means is told how many `clusters`; the mixture only the `most`."""
    for name, space in (("k_means", curves.scaled), ("k_means_on_profiles", curves.profiles)):
        yield name, {"k": clusters}, _fitted(KMeans(clusters, n_init=10, random_state=seed), space).predict(space)
    sample = curves.scaled[sample_of(len(curves.scaled), seed)]
    if len(sample) > 1:
        model = _fitted(gaussian_mixture(min(most, len(sample)), seed), sample)
        params = {"components": model.n_components, "fitted_sites": len(sample), "converged": model.converged_}
        yield "gaussian_mixture", params, model.predict(curves.scaled)


def _fitted(model: Any, space: np.ndarray) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # raised for identical curves too
        return model.fit(space)
