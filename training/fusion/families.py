"""The kinds of classifier that are averaged, and how their probabilities are made honest."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from citytide.training.estimators import Linear
from citytide.training.scoring import class_probabilities

_FLOOR = 1e-4
PENALTY = 2.0  # on a linear model's squared weights
_INTERCEPT_SPREAD = 0.7
_EVEN_LABELS = 2  # imagined of each class, so that one that is rare among few labels is not taken for rarer still
_EVEN_VOTES = 10  # imagined for each family


class Start(NamedTuple):
    """By class, where a model's weights lie before any label: on the first column, and the intercepts."""

    slopes: np.ndarray
    intercepts: np.ndarray


def fit_linear(x: np.ndarray, targets: np.ndarray, penalty: float, start: Start | None = None) -> Linear:
    """Multinomial regression on rows of shares, or of one class. scikit-learn's cannot shrink towards a `start`."""
    width, count = x.shape[1], targets.shape[1]
    centre, scale = np.zeros((width + 1, count)), np.append(np.full(width, penalty**-0.5), _INTERCEPT_SPREAD)[:, None]
    if start:
        centre[[0, -1]] = start
    sizes = targets.sum(axis=1, keepdims=True)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = centre + scale * values.reshape(-1, count)
        logs = log_softmax(x @ weights[:-1].astype(x.dtype) + weights[-1], axis=1)
        errors = np.exp(logs) * sizes - targets
        slopes = np.vstack([(errors.T.astype(x.dtype) @ x).T, errors.sum(axis=0)])
        return values @ values / 2 - (targets * logs).sum(), (scale * slopes).ravel() + values

    found = minimize(loss, np.zeros(centre.size), jac=True, method="L-BFGS-B", tol=1e-5).x
    weights = centre + scale * found.reshape(-1, count)
    return Linear(np.arange(count), weights[:-1].astype(x.dtype), weights[-1])


class Ordered:
    """Proportional odds: the classes are stretches of one scale, as residential, mixed and work are.

    Their order is that of their means along the line on which those differ most.
    """

    def fit(self, x: np.ndarray, y: np.ndarray, start: Start | None = None) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        means = np.array([x[y == index].mean(axis=0) for index in range(len(self.classes_))])
        self._rank = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0].argsort().argsort()
        rank, width, count = self._rank[y], x.shape[1], len(self.classes_)
        centre = np.zeros(width)
        if start:
            centre[0] = np.subtract(*start.slopes[self.classes_[self._rank.argsort()[[-1, 0]]]]) / 2

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            self._weights = (centre + values[:width]).astype(x.dtype)
            steps = np.append(values[width], np.exp(values[width + 1 :]))
            self._cuts = np.concatenate(([-np.inf], np.cumsum(steps), [np.inf]))
            low, high = expit(self._cuts[[rank, rank + 1]] - x @ self._weights)
            chance = high - low + 1e-9
            upper, lower = high * (1 - high) / chance, low * (1 - low) / chance
            by_cut = (np.bincount(rank, lower, count + 1) - np.bincount(rank + 1, upper, count + 1))[1:-1]
            by_step = np.cumsum(by_cut[::-1])[::-1] * np.append(1, steps[1:])
            by_weight = (upper - lower).astype(x.dtype) @ x + values[:width]
            return values[:width] @ values[:width] / 2 - np.log(chance).sum(), np.append(by_weight, by_step)

        bounds = [(None, None)] * (width + 1) + [(-6, 4)] * (count - 2)
        loss(minimize(loss, np.zeros(width + count - 1), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5).x)
        return self

    def stored(self) -> dict[str, np.ndarray]:
        return {"classes": self.classes_, "rank": self._rank, "weights": self._weights, "cuts": self._cuts}

    @classmethod
    def from_stored(cls, classes: np.ndarray, rank: np.ndarray, weights: np.ndarray, cuts: np.ndarray) -> Self:
        self = cls()
        self.classes_, self._rank, self._weights, self._cuts = classes, rank, weights, cuts
        return self

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return np.diff(expit(self._cuts - (x @ self._weights)[:, None]), axis=1)[:, self._rank]


@dataclass(frozen=True)
class Average:
    classes_: np.ndarray
    members: list[Any]
    weights: np.ndarray

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights, [class_probabilities(own, x, len(self.classes_)) for own in self.members], 1)


def mixing_weights(chances: np.ndarray) -> np.ndarray:
    """From family × row, the chance that each gave a held-out row's class: the likeliest mixture, by EM."""
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(30):
        votes = weights[:, None] * chances
        weights = (votes / votes.sum(axis=0)).sum(axis=1) + _EVEN_VOTES
        weights /= weights.sum()
    return weights


@dataclass(frozen=True)
class Classifier:
    estimator: Any  # with None, every row gets the prior
    prior: np.ndarray

    @classmethod
    def fit(cls, family: str, x: np.ndarray, y: np.ndarray, classes: int, seed: int, start: Start | None) -> Classifier:
        prior = (np.bincount(y, minlength=classes) + _EVEN_LABELS) / (len(y) + _EVEN_LABELS * classes)
        if family == "linear" or len(np.unique(y)) < 2:
            return cls(fit_linear(x, np.eye(classes)[y], PENALTY, start), prior)
        if family == "ordered":
            return cls(Ordered().fit(x, y, start), prior)
        estimator = {
            "trees": ExtraTreesClassifier(60, min_samples_leaf=3, max_features=0.2, random_state=seed),
            "boosting": HistGradientBoostingClassifier(
                max_iter=30, learning_rate=0.15, max_depth=3, max_bins=32, early_stopping=False, random_state=seed
            ),
        }[family]
        return cls(estimator.fit(x, y), prior)

    def logs(self, x: np.ndarray) -> np.ndarray:
        if self.estimator is None:
            return np.log(np.tile(self.prior, (len(x), 1)) + _FLOOR)
        return np.log(class_probabilities(self.estimator, x, len(self.prior)) + _FLOOR)


@dataclass(frozen=True)
class Calibration:
    """A temperature, fitted to predictions for regions that the classifier never saw."""

    sharpness: float

    @classmethod
    def fit(cls, logs: np.ndarray, y: np.ndarray) -> Calibration:
        def loss(value: np.ndarray) -> float:  # the prior keeps a few easy labels from promising certainty
            return float(cls(np.exp(value[0])).losses(logs, y).sum() + 2 * value[0] ** 2)

        return cls(float(np.exp(minimize(loss, [0.0], bounds=[(-3, 2)]).x[0])))

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        return softmax(self.sharpness * logs, axis=1)

    def losses(self, logs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -log_softmax(self.sharpness * logs, axis=1)[np.arange(len(y)), y]
