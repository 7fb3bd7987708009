"""Two models that see no mobility data. A method that doesn't beat them has learnt nothing from it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from citytide.training.folds import Labelled, on_sphere
from citytide.training.outcome import LABELS, Run, Signature
from citytide.training.scoring import held_out_probabilities, score


@dataclass(frozen=True)
class Control:
    """Labels rows from their `lon` and `lat`, which the majority class can do without."""

    estimator: Any
    classes: list[str]

    signature = Signature({"lon?": "double", "lat?": "double"}, LABELS)

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        lon_lat = rows.reindex(columns=["lon", "lat"]).to_numpy(float)
        probabilities = self.estimator.predict_proba(on_sphere(lon_lat))
        label = np.array(self.classes)[probabilities.argmax(axis=1)]
        return pd.DataFrame({"label": label, "confidence": probabilities.max(axis=1)}, rows.index)


def control_runs(labelled: Labelled, seed: int) -> list[Run]:
    points, y = on_sphere(labelled.lon_lat), labelled.y
    neighbours = min(5, len(y) - int(np.bincount(labelled.fold).max()))
    controls: dict[str, tuple[Any, dict[str, Any]]] = {
        "coordinates": (KNeighborsClassifier, {"n_neighbors": neighbours, "weights": "distance"}),
        "majority": (DummyClassifier, {"strategy": "most_frequent"}),
    }
    runs = []
    for name, (kind, params) in controls.items():
        probabilities = held_out_probabilities(labelled, partial(kind, **params), points)
        metrics, details = score(labelled, probabilities.argmax(axis=1), probabilities, seed)
        model = Control(kind(**params).fit(points, y), labelled.classes)
        runs.append(Run(name, "control", params, metrics, details, model=model))
    return runs
