"""scikit-learn's classifiers as plain arrays, so that a stored model outlives the version that fitted it."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax


@dataclass(frozen=True)
class Linear:
    classes_: np.ndarray
    weights: np.ndarray  # feature × class
    intercepts: np.ndarray

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return softmax(x @ self.weights + self.intercepts, axis=1)


@dataclass(frozen=True)
class Pairs:
    """One linear classifier for each pair of classes. They vote, and their margins break ties."""

    classes_: np.ndarray
    weights: np.ndarray  # feature × pair
    intercepts: np.ndarray

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        margins, one_hot = x @ self.weights + self.intercepts, np.eye(len(self.classes_))
        first, second = one_hot[np.array(list(combinations(range(len(one_hot)), 2))).T]
        votes, sums = (margins <= 0) @ first + (margins > 0) @ second, margins @ (second - first)
        return softmax(votes + sums / (3 * (np.abs(sums) + 1)), axis=1)


@dataclass(frozen=True)
class Trees:
    """The nodes of all its trees in one list. A leaf is its own child."""

    classes_: np.ndarray
    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # node × (at or under the threshold, over it)
    value: np.ndarray  # node × class
    start: np.ndarray | None  # of boosting, whose leaves add up to log-odds; a forest's add up to probabilities
    precision: str  # in which the inputs were compared

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        x, rows, total = x.astype(self.precision), np.arange(len(x)), np.zeros((len(x), len(self.classes_)))
        for root in self.roots:
            node = np.full(len(x), root)
            while (
                (child := self.children[node, 1 * (x[rows, self.feature[node]] > self.threshold[node])]) != node
            ).any():
                node = child
            total += self.value[node]
        return total if self.start is None else softmax(self.start + total, axis=1)


@dataclass(frozen=True)
class Nearest:
    """The nearest points vote, weighted by closeness."""

    classes_: np.ndarray
    points: np.ndarray
    y: np.ndarray
    count: int

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        distance, nearest = KDTree(self.points).query(x, range(1, self.count + 1))
        weights = 1 / distance.clip(1e-12)
        return np.einsum(
            "ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), np.eye(len(self.classes_))[self.y[nearest]]
        )


@dataclass(frozen=True)
class Constant:
    classes_: np.ndarray
    probabilities: np.ndarray

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return np.tile(self.probabilities, (len(x), 1))


def as_arrays(fitted: Any) -> Any:
    """The same classifier as one of the classes above."""
    kind = type(fitted).__name__
    if not hasattr(fitted, "classes_"):
        raise TypeError(
            f"A model holds a {kind}, which needs a name in PARTS of citytide.training.tracking.model_files."
        )
    classes = fitted.classes_
    each_class = np.eye(len(classes))[-1 if len(classes) == 2 else 0 :]  # two classes have one score, the second's
    if kind == "LogisticRegression":
        return Linear(classes, fitted.coef_.T @ each_class, fitted.intercept_ @ each_class)
    if kind == "MultinomialNB":
        return Linear(classes, fitted.feature_log_prob_.T, fitted.class_log_prior_)
    if kind == "OneVsOneClassifier":
        own = fitted.estimators_
        return Pairs(classes, np.vstack([one.coef_ for one in own]).T, np.hstack([one.intercept_ for one in own]))
    if kind in ("DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesClassifier"):
        trees = [one.tree_ for one in getattr(fitted, "estimators_", [fitted])]
        return _joined(classes, [(*_nodes(tree), tree.value[:, 0] / len(trees)) for tree in trees], None, "float32")
    if kind == "GradientBoostingClassifier":
        stages = [(one.tree_, own) for stage in fitted.estimators_ for one, own in zip(stage, each_class, strict=True)]
        parts = [(*_nodes(tree), fitted.learning_rate * tree.value[:, 0] * own) for tree, own in stages]
        return _joined(classes, parts, np.log(fitted.init_.class_prior_), "float32")
    if kind == "HistGradientBoostingClassifier":
        stages = [(one.nodes, own) for stage in fitted._predictors for one, own in zip(stage, each_class, strict=True)]
        parts = [
            (nodes["feature_idx"], nodes["num_threshold"], nodes["left"], nodes["right"], nodes["value"][:, None] * own)
            for nodes, own in stages
        ]
        return _joined(classes, parts, fitted._baseline_prediction[0] @ each_class, "float64")
    if kind == "KNeighborsClassifier":
        return Nearest(classes, fitted._fit_X, fitted._y, fitted.n_neighbors)
    if kind == "DummyClassifier":
        return Constant(classes, fitted.predict_proba([[0]])[0].astype(float))
    raise TypeError(f"{kind} has no stored form")


def _nodes(tree: Any) -> tuple[np.ndarray, ...]:
    return tree.feature, tree.threshold, tree.children_left, tree.children_right


def _joined(classes: np.ndarray, trees: list[tuple], start: np.ndarray | None, precision: str) -> Trees:
    """Each tree is its nodes' features, thresholds, left and right children (0 or -1 at a leaf) and values."""
    sizes = [len(tree[0]) for tree in trees]
    roots, (feature, threshold, left, right, value) = (
        np.cumsum([0, *sizes[:-1]]),
        map(np.concatenate, zip(*trees, strict=True)),
    )
    children = np.column_stack([left, right]).astype(np.int64) + np.repeat(roots, sizes)[:, None]
    is_leaf = left <= 0
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return Trees(classes, roots, np.where(is_leaf, 0, feature), threshold, children, value, start, precision)
