"""The one evaluation of held-out labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import auc, roc_curve

from citytide.training.folds import Labelled, cross_validated

_RESAMPLES = 2000
_ROC_POINTS = np.linspace(0, 1, 51)


def score(
    labelled: Labelled, predicted: np.ndarray, probabilities: np.ndarray, seed: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """The metrics and details of a run, from each labelled region's held-out prediction.

    A prediction of -1, `unknown`, is an error.
    The 95% interval resamples spatial blocks, not regions, because neighbours' errors go together.
    """
    size, blocks = len(labelled.classes), labelled.block.max() + 1
    by_block = np.zeros((blocks, size + 1, size + 1))
    np.add.at(by_block, (labelled.block, labelled.y, predicted), 1)
    confusion = by_block.sum(axis=0)
    draws = np.random.default_rng(seed).multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES)
    low, high = np.nanquantile(macro_f1(np.tensordot(draws, by_block, 1), size), [0.025, 0.975])

    per_class, present = [], np.unique(labelled.y)  # a registered model may know classes that this city lacks
    for index in present:
        false_rate, true_rate, _ = roc_curve(labelled.y == index, probabilities[:, index])
        hits, given, called = confusion[index, index], confusion[index].sum(), confusion[:, index].sum()
        per_class.append(
            {
                "label": labelled.classes[index],
                "regions": int(given),
                "precision": float(hits / max(called, 1)),
                "recall": float(hits / given),
                "f1": float(2 * hits / (given + called)),
                "auc": float(auc(false_rate, true_rate)),
                "roc": np.interp(_ROC_POINTS, false_rate, true_rate).round(4).tolist(),
            }
        )
    metrics = {
        "macro_f1": macro_f1(confusion, size),
        "macro_f1_low": low,
        "macro_f1_high": high,
        "accuracy": confusion.trace() / confusion.sum(),
        "auc": np.mean([figures["auc"] for figures in per_class]),
        "calibration_error": calibration_error(
            np.where(predicted < 0, 0, probabilities[np.arange(len(predicted)), predicted]), predicted == labelled.y
        ),
        "coverage": labelled.coverage,
        "regions": len(labelled.y),
    }
    details = {"classes": per_class, "confusion": confusion[np.ix_(present, present)].astype(int).tolist()}
    return {name: float(value) for name, value in metrics.items()}, details


def macro_f1(confusion: np.ndarray, classes: int | None = None) -> np.ndarray:
    """Over the last two axes (given, predicted), for the first `classes`.

    A class that is neither given nor predicted doesn't count.
    """
    totals = (confusion.sum(axis=-1) + confusion.sum(axis=-2))[..., :classes]
    f1 = 2 * np.diagonal(confusion, axis1=-2, axis2=-1)[..., :classes] / np.maximum(totals, 1)
    return f1.sum(axis=-1) / (totals > 0).sum(axis=-1)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and the share that is right, in ten bands of confidence."""
    band = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(band, confidence - right)).sum() / len(right))


def balanced_weights(y: np.ndarray) -> np.ndarray:
    """Weights, 1 on average, under which every class counts alike, as it does in macro-F1."""
    sizes = np.bincount(y)
    return len(y) / (np.count_nonzero(sizes) * sizes[y])


def held_out_probabilities(labelled: Labelled, make: Callable[[], Any], x: np.ndarray) -> np.ndarray:
    """From a new scikit-learn classifier for each fold."""
    y, classes = labelled.y, len(labelled.classes)
    return cross_validated(labelled, lambda out: class_probabilities(make().fit(x[~out], y[~out]), x[out], classes))


def class_probabilities(estimator: Any, x: np.ndarray, classes: int) -> np.ndarray:
    """A scikit-learn classifier's probabilities, with zero for the classes that its training folds lacked."""
    probabilities = np.zeros((len(x), classes))
    probabilities[:, estimator.classes_] = estimator.predict_proba(x)
    return probabilities
