"""The paper's seven baselines. Ours: balanced classes, the settings tried, and pooling by hour and day type."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from citytide.training.estimators import Pairs, as_arrays
from citytide.training.folds import one_to_a_core
from citytide.training.scoring import balanced_weights, class_probabilities, macro_f1
from citytide.udfs.aggregates.week_sums import WEEKEND, WORKING_DAYS

Split = tuple[np.ndarray, np.ndarray]  # masks of the rows to fit on and to check on


class LinearSvm:
    """One against one, as libsvm does it, but it keeps weights where libsvm would keep training rows."""

    def __init__(self, **params: Any) -> None:
        self.pairs = OneVsOneClassifier(LinearSVC(class_weight="balanced", **params))

    def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        """Each pair of classes is balanced on its own, in place of `sample_weight`."""
        self.centre = x.mean(axis=0)  # liblinear penalises the intercept, which uncentred inputs need large
        self.classes_ = self.pairs.fit(x - self.centre, y).classes_
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self._as_arrays().predict_proba(x)

    def _as_arrays(self) -> Pairs:
        pairs = as_arrays(self.pairs)
        return replace(pairs, intercepts=pairs.intercepts - self.centre @ pairs.weights)

    def stored(self) -> dict[str, Pairs]:
        return {"pairs": self._as_arrays()}

    @staticmethod
    def from_stored(pairs: Pairs) -> Pairs:
        return pairs


class PcaNeighbours:
    """k-NN on a few principal components, with the classes balanced."""

    def __init__(self, n_neighbors: int, random_state: int) -> None:
        self.n_neighbors, self.random_state = n_neighbors, random_state

    def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        self.axes = PCA(int(np.clip(len(x) // 10, 1, 12)), random_state=self.random_state).fit(x)
        self.neighbours = KNeighborsClassifier(min(self.n_neighbors, len(x))).fit(self.axes.transform(x), y)
        self.classes_, first = np.unique(y, return_index=True)
        self.class_weights = sample_weight[first]
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        votes = self.neighbours.predict_proba(self.axes.transform(x)) * self.class_weights
        return votes / votes.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Baseline:
    kind: Callable[..., Any]
    fixed: dict[str, Any]
    setting: str  # the one that is chosen inside the training folds
    values: tuple[float, ...]
    seeded: bool = True


BASELINES = {
    "decision_tree": Baseline(DecisionTreeClassifier, {"min_samples_leaf": 3}, "max_depth", (4, 8)),
    "random_forest": Baseline(RandomForestClassifier, {"n_estimators": 50}, "min_samples_leaf", (8, 2)),
    "linear_svm": Baseline(LinearSvm, {"dual": False, "tol": 0.01}, "C", (0.001, 0.01, 0.1)),
    "naive_bayes": Baseline(MultinomialNB, {}, "alpha", (1, 0.01), seeded=False),
    "knn": Baseline(PcaNeighbours, {}, "n_neighbors", (25, 5)),
    "logistic_regression": Baseline(LogisticRegression, {"max_iter": 200, "tol": 0.001}, "alpha", (100, 10, 1)),
    "gradient_boosting": Baseline(
        GradientBoostingClassifier,
        {"n_estimators": 30, "learning_rate": 0.2, "max_features": "sqrt", "subsample": 0.5},
        "max_depth",
        (2, 4),
    ),
}
# Their models are training weeks, or mean weeks in which a quiet hour may be one person's.
UNPUBLISHED = ("knn", "naive_bayes")


def pooled(x: np.ndarray) -> np.ndarray:
    """Each channel's mean working day and mean weekend day, in 24 steps: what convolution and pooling do for UFAI."""
    days = np.stack([np.square(x[:, :, part]).mean(axis=2) for part in (WORKING_DAYS, WEEKEND)], axis=2)
    return np.sqrt(days.reshape(len(x), -1, x.shape[3] // 24).mean(axis=2))


@dataclass(frozen=True)
class FittedBaseline:
    estimator: Any
    classes: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return class_probabilities(self.estimator, pooled(x), self.classes)


def fit_baseline(
    baseline: Baseline, features: np.ndarray, y: np.ndarray, splits: list[Split], classes: int, seed: int
) -> list[tuple[FittedBaseline, float]]:
    """A model and its chosen setting for each split, one to a core. `features` are pooled inputs."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return one_to_a_core(lambda split: _fit(baseline, features, y, split, classes, seed), splits)


def _fit(
    baseline: Baseline,
    features: np.ndarray,
    y: np.ndarray,
    split: Split,
    classes: int,
    seed: int,
) -> tuple[FittedBaseline, float]:
    """Choose the setting by macro-F1 on the validation rows, then fit on both parts."""
    fitting, validation = split

    def fit(value: float, rows: np.ndarray) -> Any:
        params = baseline.fixed | {baseline.setting: value} | ({"random_state": seed} if baseline.seeded else {})
        return baseline.kind(**params).fit(features[rows], y[rows], sample_weight=balanced_weights(y[rows]))

    def check(value: float) -> float:
        predicted = class_probabilities(fit(value, fitting), features[validation], classes).argmax(axis=1)
        confusion = np.bincount(y[validation] * classes + predicted, minlength=classes**2)
        return float(macro_f1(confusion.reshape(classes, classes)))

    best = max(baseline.values, key=check)
    return FittedBaseline(fit(best, fitting | validation), classes), best
