import numpy as np
import pandas as pd
import pytest
from small_city import write_city

from citytide.conf.errors import CitytideError
from citytide.conf.methods.scoring import Scoring
from citytide.conf.methods.ufai import Ufai
from citytide.storage.store import Store
from citytide.training.ufai import train as training
from citytide.training.ufai.baselines import BASELINES, fit_baseline, pooled
from citytide.training.ufai.dataset import Dataset
from citytide.training.ufai.weeks import Votes, Weeks
from citytide.udfs.aggregates.week_sums import TensorShape

LAYOUT = TensorShape(("present", "max_radius"), 24)


@pytest.fixture
def train(monkeypatch):
    """Short training, with one baseline."""
    monkeypatch.setattr(training, "BASELINES", {"knn": BASELINES["knn"]})
    quick = {"ufai": Ufai(max_epochs=3), "scoring": Scoring(folds=2)}
    return lambda config, **changes: training.train(config.model_copy(update=quick | changes), Store(config.output))


def observed(x, covered):
    weeks, region = Weeks(LAYOUT, 1), np.zeros(len(x), int)
    for row in range(len(x)):
        weeks.observe(region[:1], x[row : row + 1], covered[row : row + 1])
    return weeks, region


def filled(x, covered):
    weeks, region = observed(x, covered)
    return weeks.filled(region, x, LAYOUT.valid(covered))


def by_day(*weeks):
    return np.broadcast_to(np.array(weeks, np.float32)[:, None, :, None], (len(weeks), 2, 7, 24)).copy()


def dataset(config):
    store = Store(config.output)
    return Dataset(store, store.read_geo("regions")["region"], config, np.ones(store.committed("regions").rows, bool))


def test_a_holiday_takes_the_same_day_of_other_weeks():
    x, covered = by_day([2, 1, 1, 1, 1, 1, 1], [4, 1, 1, 1, 1, 1, 1], [99, 7, 7, 7, 7, 7, 7]), np.ones((3, 7, 24))
    covered[2, 0] = 0
    np.testing.assert_array_equal(filled(x, covered)[2:], by_day([3, 7, 7, 7, 7, 7, 7]))


def test_days_never_seen_take_like_days_and_then_any_day():
    x = by_day([0, 0, 0, 2, 4, 9, 0])
    np.testing.assert_array_equal(filled(x, x[:, 0] > 0), by_day([3, 3, 3, 2, 4, 9, 9]))
    x = by_day([2, 4, 0, 0, 0, 0, 0])
    np.testing.assert_array_equal(filled(x, x[:, 0] > 0), by_day([2, 4, 3, 3, 3, 3, 3]))


def test_an_outage_replaces_its_slots_but_the_whole_days_radii():
    x, covered = by_day([5, 1, 1, 1, 1, 1, 1]), np.ones((1, 7, 24))
    covered[0, 0, :6] = 0
    present, radii = filled(x, covered)[0, :, 0]
    assert present.tolist() == [1] * 6 + [5] * 18
    assert radii.tolist() == [1] * 24


def test_thin_and_empty_weeks_are_left_out_and_inputs_have_no_size():
    x = by_day([4, 0, 0, 0, 0, 0, 3], [400, 0, 0, 0, 0, 0, 300], [1, 1, 1, 0, 0, 0, 0], [0] * 7)
    covered = np.ones((4, 7, 24))
    covered[2, 3:] = 0
    weeks, region = observed(x, covered)
    rows, inputs = weeks.inputs(region, x, covered)
    assert rows.tolist() == [0, 1]
    np.testing.assert_allclose(inputs, by_day(*[[2, 0, 0, 0, 0, 0, 3**0.5]] * 2), rtol=1e-6)


def test_most_weeks_win_and_probability_only_breaks_ties():
    votes = Votes(3, 2)
    votes.add(np.array([0, 0, 0, 1, 1]), np.array([[0.6, 0.4], [0.6, 0.4], [0, 1], [0.6, 0.4], [0.1, 0.9]]))
    assert votes.winners.tolist() == [0, 1, -1]
    np.testing.assert_allclose(votes.probabilities[:2], [[0.4, 0.6], [0.35, 0.65]])


def test_baselines_see_the_mean_working_day_and_weekend_day():
    features = pooled(np.sqrt(by_day([1, 1, 1, 1, 16, 0, 18])))
    np.testing.assert_allclose(features[0], ([2] * 24 + [3] * 24) * 2, rtol=1e-6)


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_learns_two_classes_and_gives_nothing_to_one_it_never_saw(name):
    y = np.tile([0, 2, 2], 20)
    x = np.where(y[:, None, None, None] == 0, by_day([4] * 5 + [1] * 2), by_day([1] * 5 + [4] * 2))
    fitting = np.arange(60) < 45
    [(model, _)] = fit_baseline(BASELINES[name], pooled(x), y, [(fitting, ~fitting)], 3, 0)
    assert model(x).argmax(axis=1).tolist() == y.tolist()
    assert not model(x)[:, 1].any()


def test_a_large_city_is_sampled_from_every_region(tmp_path):
    config, _ = write_city(tmp_path, weeks=6)
    owner, inputs = dataset(config).sample(np.arange(2, 64), limit=130)
    assert np.bincount(owner).tolist() == [2] * 62
    assert inputs.shape == (124, 2, 7, 24)


def test_data_without_an_ordinary_day_is_refused(tmp_path):
    with pytest.raises(CitytideError, match="ordinary day"):
        dataset(write_city(tmp_path, covered=np.zeros((2, 7, 24)))[0])


def test_three_days_of_signalling_are_enough(tmp_path, train):
    covered = np.zeros((1, 7, 48))
    covered[0, 1:4] = 1
    config, truth = write_city(tmp_path, weeks=1, crowds=True, covered=covered)
    outcome = train(config)
    assert outcome.zones["label"].tolist() == ["unknown"] * 2 + truth[2:].tolist()
    with pytest.raises(CitytideError, match="takes 10 × 7 × 48 counts"):
        outcome.runs[0].model(pd.DataFrame({"x": [np.ones(336)], "covered": [np.ones(168)]}))


def test_the_seed_decides_the_result_and_the_order_of_rows_does_not(tmp_path, train):
    config, reversed_config = write_city(tmp_path / "a")[0], write_city(tmp_path / "b", reverse=True)[0]
    first, again, reseeded = train(config), train(reversed_config), train(config, seed=1)
    pd.testing.assert_frame_equal(first.zones, again.zones)
    assert [(run.metrics, run.curves) for run in first.runs] == [(run.metrics, run.curves) for run in again.runs]
    assert first.runs[0].curves != reseeded.runs[0].curves


def test_a_folds_own_labels_never_reach_its_predictions(tmp_path, train):
    def folded(labels):
        return labels.assign(fold=np.where(labels.index < 28, "west", "east"))

    def west_scrambled(labels):
        return folded(labels).assign(label=[*np.roll(labels["label"][:28], 1), *labels["label"][28:]])

    true, scrambled = (train(write_city(tmp_path / f.__name__, relabel=f)[0]).zones for f in (folded, west_scrambled))
    np.testing.assert_array_equal(true["confidence"][:28], scrambled["confidence"][:28])
    assert (true["label"][28:56] != scrambled["label"][28:56]).any()
