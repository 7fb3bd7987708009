"""The kinds of classifier that compete inside the training folds, and how their probabilities are made honest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from citytide.training.scoring import class_probabilities

_FLOOR = 1e-4


class Ordered:
    """Proportional odds: the classes are stretches of one scale, as residential, mixed and work are.

    Their order is that of their means along the line on which those differ most.
    """

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        means = np.array([x[y == index].mean(axis=0) for index in range(len(self.classes_))])
        self._rank = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0].argsort().argsort()
        rank, width, count = self._rank[y], x.shape[1], len(self.classes_)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            self._weights, steps = values[:width], np.append(values[width], np.exp(values[width + 1 :]))
            self._cuts = np.concatenate(([-np.inf], np.cumsum(steps), [np.inf]))
            low, high = expit(self._cuts[[rank, rank + 1]] - x @ self._weights)
            chance = high - low + 1e-9
            upper, lower = high * (1 - high) / chance, low * (1 - low) / chance
            by_cut = (np.bincount(rank, lower, count + 1) - np.bincount(rank + 1, upper, count + 1))[1:-1]
            by_step = np.cumsum(by_cut[::-1])[::-1] * np.append(1, steps[1:])
            penalty = self._weights @ self._weights / 2
            return penalty - np.log(chance).sum(), np.append(x.T @ (upper - lower) + self._weights, by_step)

        bounds = [(None, None)] * (width + 1) + [(-6, 4)] * (count - 2)
        loss(minimize(loss, np.zeros(width + count - 1), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x)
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
class Classifier:
    estimator: Any  # None where the training rows held one class
    prior: np.ndarray

    @classmethod
    def fit(cls, family: str, x: np.ndarray, y: np.ndarray, classes: int, seed: int) -> Classifier:
        estimator = {
            "ordered": Ordered,
            "linear": lambda: LogisticRegression(alpha=1.4, max_iter=300, tol=1e-3),
            "trees": lambda: ExtraTreesClassifier(60, min_samples_leaf=3, max_features=0.2, random_state=seed),
            "boosting": lambda: HistGradientBoostingClassifier(
                max_iter=30, learning_rate=0.15, max_depth=3, max_bins=32, early_stopping=False, random_state=seed
            ),
        }[family]()
        return cls(estimator.fit(x, y) if np.ptp(y) else None, np.bincount(y, minlength=classes) / len(y))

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
