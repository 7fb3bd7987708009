"""Folds, scores and the training loop, which every method shares."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score
from small_city import squares

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.planning.plan import unmet_requirement
from citytide.training import loop
from citytide.training.controls import control_runs
from citytide.training.folds import Labelled, labelled_regions
from citytide.training.scoring import macro_f1, score


def labelled(names, fold=None, enough=None):
    regions = squares(len(names))
    labels = pd.DataFrame({"region": regions["region"], "label": names, "fold": fold})
    return labelled_regions(regions, labels, np.ones(len(names), bool) if enough is None else enough, 5, 0)


def by_hand(y, block):
    y = np.array(y)
    return Labelled(list("abc")[: y.max() + 1], np.arange(len(y)), y, None, np.array(block), None, 0.8, [])


def test_the_registry_is_cheap_and_says_what_is_missing():
    code = "import sys, citytide.training, citytide.report, citytide.storage.results; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "mlflow", "pandas", "matplotlib", "pyspark"} & set(loaded)
    missing = partial(unmet_requirement, name="ufai")
    assert missing(Config(timezone="UTC", inputs={"flows": "f"})) == "it needs labels"
    assert "signalling" in missing(Config(timezone="UTC", inputs={"labels": "l"}))
    assert missing(Config(timezone="UTC", inputs={"labels": "l", "taxis": "t"})) is None


def test_folds_are_compact_blocks_that_share_out_the_classes():
    regions = labelled(np.random.default_rng(0).choice(["a", "b", "c"], 900, p=[0.6, 0.3, 0.1]))
    assert pd.Series(regions.fold).groupby(regions.block).nunique().max() == 1
    grid = regions.fold.reshape(30, 30)
    assert (grid[1:] == grid[:-1]).mean() > 0.8  # 0.2 if regions were dealt one by one
    assert pd.crosstab(regions.fold, regions.y, normalize="columns").to_numpy().min() > 0.12


def test_settings_are_chosen_on_other_blocks_of_the_training_folds():
    regions = labelled(["a", "b"] * 200)
    for fold in regions.folds:
        fitting, validation = regions.split(fold)
        np.testing.assert_array_equal(fitting | validation, regions.fold != fold)
        assert not set(regions.block[fitting]) & set(regions.block[validation])
        assert 0.1 < validation.sum() / (fitting | validation).sum() < 0.3


def test_given_folds_are_kept_and_a_region_without_one_joins_its_neighbour():
    regions = labelled(["a", "b"] * 8, [None] + ["west"] * 7 + ["east"] * 7 + [None])
    assert regions.fold.tolist() == [1] * 8 + [0] * 8


def test_coverage_counts_thin_regions_and_a_rare_class_is_named():
    regions = labelled(["a", "b"] * 9 + ["port", "unknown"], enough=np.arange(20) >= 4)
    assert (regions.classes, regions.coverage, len(regions.y)) == (["a", "b"], 15 / 19, 14)
    assert regions.notes[0].endswith("port.")


@pytest.mark.parametrize(
    ("names", "fold", "message"),
    [
        (["a"] * 20, None, r"Too few labels.*\(a: 20\)"),
        (["a", "b"] * 4, None, "Too few labels"),
        ([None] * 4, None, r"0 regions have a label.*\(none\)"),
        (["a", "b"] * 8, "1", "has 1 distinct values"),
        (["a", "b"] * 8, ["1", "2"] * 8, "fewer than two classes"),
    ],
)
def test_labels_that_cannot_teach_are_refused(names, fold, message):
    with pytest.raises(CitytideError, match=message):
        labelled(names, fold)


def test_scores_worked_out_by_hand():
    chance_of_b = np.array([0.1, 0.2, 0.7, 0.3, 0.6, 0.9])
    probabilities = np.column_stack([1 - chance_of_b, chance_of_b])
    metrics, details = score(by_hand([0, 0, 0, 0, 1, 1], range(6)), probabilities.argmax(axis=1), probabilities, 0)
    assert details["confusion"] == [[3, 1], [0, 2]]
    assert (details["classes"][1]["precision"], details["classes"][0]["recall"]) == (2 / 3, 3 / 4)
    expected = {"macro_f1": (6 / 7 + 4 / 5) / 2, "accuracy": 5 / 6, "auc": 7 / 8, "coverage": 0.8, "regions": 6}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert macro_f1(np.diag([2, 0, 1])) == 1


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    y, probabilities = random.integers(3, size=60), random.dirichlet([1, 1, 1], 60)
    metrics, _ = score(by_hand(y, np.arange(60) // 4), probabilities.argmax(axis=1), probabilities, 0)
    assert metrics["macro_f1"] == pytest.approx(f1_score(y, probabilities.argmax(axis=1), average="macro"))
    assert metrics["auc"] == pytest.approx(roc_auc_score(y, probabilities, multi_class="ovr"))


def test_the_interval_widens_when_errors_come_by_the_block():
    y, position = np.arange(400) % 2, np.arange(400)
    predicted = np.where(position < 80, 1 - y, y)
    alone, together = (
        score(by_hand(y, block), predicted, np.eye(2)[predicted], 0)[0] for block in (position, position // 20)
    )
    assert alone["macro_f1_high"] - alone["macro_f1_low"] == pytest.approx(2 * 1.96 * np.sqrt(0.8 * 0.2 / 400), rel=0.1)
    assert together["macro_f1_high"] - together["macro_f1_low"] > 0.28


def test_the_controls_know_position_and_majority_only():
    coordinates, majority = control_runs(labelled(["west"] * 300 + ["east"] * 100), 0)
    assert coordinates.metrics["accuracy"] > 0.85
    assert majority.metrics["accuracy"] == 0.75
    assert coordinates.model(pd.DataFrame({"lon": [116, 116.2], "lat": 40.1}))["label"].tolist() == ["west", "east"]
    assert majority.model(pd.DataFrame({"x": [0]}))["label"].tolist() == ["west"]


def test_the_loop_stops_and_returns_its_best_epoch():
    def loss(network, x, y):
        return (network(x) - y).square().mean()

    def build():
        network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(network.weight)
        return network

    # Training pulls the weight from 0 to 3, past the 1 that the validation data wants.
    x = np.ones((8, 1), np.float32)
    network, curves = loop.fit(build, loss, (x, 3 * x), (x, x), loop.Schedule(0.02, 50, patience=2), 0)
    assert network.weight.item() == pytest.approx(1, abs=0.16)
    assert len(curves["checking_loss"]) == np.argmin(curves["checking_loss"]) + 3
