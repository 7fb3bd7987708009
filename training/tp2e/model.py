"""The model that is logged: the autoencoder and the types of zone. Zones themselves belong to one city."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin

from citytide.conf.errors import CitytideError
from citytide.training.outcome import Signature
from citytide.training.tp2e import dataset
from citytide.training.tp2e.dataset import Visits
from citytide.training.tp2e.growth import flattened
from citytide.training.tp2e.network import Embedding, SparseAutoencoder


@dataclass(frozen=True)
class ThemeModel:
    network: SparseAutoencoder
    categories: list[str]
    rings: int
    types: pd.DataFrame  # by type, its mean pattern; only of those that may be published

    signature = Signature({"x": "any", "geometry": "any"}, {"type": "long"})

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The `type` of each row of `visits`. The rows need their `geometry`, and `x` in the order of `categories`."""
        pooled = np.stack(rows["x"].tolist()).astype(np.float32).reshape(len(rows), 7, 24, len(self.categories)).sum(1)
        codes, _ = self.embedding(dataset.neighbours(np.asarray(rows["geometry"])), pooled)(pooled)
        return pd.DataFrame({"type": self.type_of(flattened(codes))}, rows.index)

    def in_own_order(self, visits: Visits) -> Visits:
        """Each city lists its commonest category first."""
        ours, theirs = set(self.categories), {*visits.visited, *set(self.categories) & set(visits.categories)}
        if ours != theirs:
            lacking, extra = (", ".join(sorted(names)) or "none" for names in (ours - theirs, theirs - ours))
            raise CitytideError(
                f"It was trained on other POI categories. Only in the model: {lacking}. Only in this city: {extra}. "
                "Give both cities the same ones with `categories.map`, and a `visits.max_categories` that pools none."
            )
        return visits.with_categories(self.categories)

    def embedding(self, adjacent: sparse.csr_array, pooled: np.ndarray) -> Embedding:
        return Embedding(self.network, dataset.rings(adjacent, pooled, self.rings))

    def type_of(self, patterns: np.ndarray) -> np.ndarray:
        return self.types.index.to_numpy()[pairwise_distances_argmin(patterns, self.types.to_numpy())]
