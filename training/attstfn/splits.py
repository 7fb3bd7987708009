"""The paper's scores, which count rows, and its split, which puts a region's rows on both sides."""

import numpy as np
from sklearn.metrics import confusion_matrix, roc_auc_score

from citytide.training.scoring import macro_f1

_PARTS = 7  # the paper's 6:1


def row_split(y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the rows to fit on, stop on and score: five sevenths, a seventh and a seventh of each class."""
    part = np.empty(len(y), int)
    part[np.lexsort((np.random.default_rng(seed).random(len(y)), y))] = np.arange(len(y)) % _PARTS
    return part > 1, part == 1, part == 0


def row_scores(y: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    confusion = confusion_matrix(y, probabilities.argmax(axis=1), labels=range(probabilities.shape[1]))
    present = np.unique(y)
    areas = [roc_auc_score(y == index, probabilities[:, index]) for index in present if len(present) > 1]
    return {
        "accuracy": float(confusion.trace() / len(y)),
        "macro_f1": float(macro_f1(confusion)),
        **({"auc": float(np.mean(areas))} if areas else {}),
    }
