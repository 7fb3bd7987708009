"""A stored model gives what the fitted one did, and names no class."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from citytide.training.attstfn.network import DESIGNS, Network
from citytide.training.fusion.families import Ordered
from citytide.training.tracking import model_files


def stored(model):
    files = model_files.dumps(model)
    assert b"citytide" not in files["model.json"] and b"sklearn" not in files["model.json"]
    return model_files.loads(files)


def examples(classes):
    x = np.random.default_rng(classes).random((300, 5))
    return x, 2 * ((x[:, 0] + x[:, 1] * x[:, 2]) * classes / 1.4).astype(int).clip(max=classes - 1)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "make",
    [
        LogisticRegression,
        MultinomialNB,
        DecisionTreeClassifier,
        Ordered,
        lambda: RandomForestClassifier(5, min_samples_leaf=3, class_weight="balanced"),
        lambda: ExtraTreesClassifier(5),
        lambda: GradientBoostingClassifier(n_estimators=5),
        lambda: HistGradientBoostingClassifier(max_iter=5),
        lambda: KNeighborsClassifier(weights="distance"),
        lambda: DummyClassifier(strategy="most_frequent"),
    ],
)
def test_a_classifier_gives_the_same_probabilities(make, classes):
    x, y = examples(classes)
    fitted = make().fit(x[:200], y[:200])
    np.testing.assert_allclose(stored(fitted).predict_proba(x), fitted.predict_proba(x), atol=1e-6)
    assert stored(fitted).classes_.tolist() == list(range(0, 2 * classes, 2))


def test_pairs_of_classes_vote_as_in_scikit_learn():
    x, y = examples(4)
    fitted = OneVsOneClassifier(LinearSVC()).fit(x, y)
    np.testing.assert_allclose(stored(fitted).predict_proba(x), softmax(fitted.decision_function(x), axis=1))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("form", "width"), [("rows", 4), ("series", 146)])
def test_a_network_gives_the_same_output(design, form, width):
    x = np.random.default_rng(0).random((9, width), np.float32)
    network = Network(design, form, x, 3, 4).eval()
    assert torch.equal(stored(network)(torch.as_tensor(x)), network(torch.as_tensor(x)))


def test_every_part_has_its_class():
    assert all(
        model_files.class_of(part).__name__ == home.partition(":")[2] for part, home in model_files.PARTS.items()
    )
