"""`fusion` and `dpmm` from counts alone: no labels, shares, a wrong plan, strange places, and another city's model."""

import numpy as np
import pandas as pd
import pytest
from cities import configure
from mixed_city import SIDE, counts, shares_of_use, three_classes
from sklearn.metrics import r2_score

import citytide
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.dpmm import train as dpmm
from citytide.training.fusion import train
from citytide.training.fusion.mapping import chances, shares_in
from citytide.training.fusion.pretrained import Pretrained
from citytide.training.fusion.shares import Mixes, mix_of
from citytide.training.tracking import model_files

pytestmark = pytest.mark.usefixtures("spark")
TRUTH = shares_of_use(0)
CLASS = three_classes(TRUTH)
WHEN = ["region", "day_type", "hour"]


def city(folder, rows, columns=("count",), **inputs):
    given = {"presence" if "count" in columns else "flows": rows[[*WHEN, *columns]]}
    config = citytide.load_config(configure(folder, {"scoring": {"folds": 3}}, **given, **inputs))
    citytide.run(config, *needs(config, "fusion"))
    return config, Store(config.output)


def as_input(labels):
    return labels.rename_axis("region").reset_index()


def result(outcome):
    return outcome.zones.set_index("region")


@pytest.mark.parametrize("columns", [("count",), ("arrivals", "departures"), ("arrivals",), ("departures",)])
def test_any_one_signal_gives_a_map_without_labels(tmp_path, columns):
    found = result(train.train(*city(tmp_path, counts(TRUTH), columns))).loc[TRUTH.index]
    assert list(shares_in(found)) == ["residential", "work"] and list(chances(found)) == [
        "residential",
        "mixed",
        "work",
    ]
    assert r2_score(TRUTH["work"], found["share_work"]) > 0.6 and (found["label"] == CLASS).mean() > 0.6
    np.testing.assert_allclose(shares_in(found).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(("low", "high", "label"), [(0, 0.1, "residential"), (0.9, 1, "work")])
def test_a_town_of_one_use_is_not_stretched_over_all_three(tmp_path, low, high, label):
    work = low + (high - low) * TRUTH["work"]
    found = result(train.train(*city(tmp_path, counts(pd.DataFrame({"residential": 1 - work, "work": work})))))
    assert (found["label"] == label).mean() > 0.9


def test_a_few_labels_move_the_pretrained_map_their_way(tmp_path):
    before = result(train.train(*city(tmp_path, counts(TRUTH))))
    some = before.index[before["label"] == "mixed"][:6]
    outcome = train.train(*city(tmp_path, counts(TRUTH), labels=as_input(pd.Series("work", some, name="label"))))
    assert "adapted to 6 labels" in outcome.notes[1]
    assert (result(outcome)["p_work"][some] > before["p_work"][some] + 0.1).all()
    assert (result(outcome)["label"] == "residential").sum() > 0.9 * (before["label"] == "residential").sum()


def test_dpmm_names_its_types_from_presence(tmp_path):
    config, store = city(tmp_path, counts(TRUTH))
    outcome = dpmm.train(config, store)
    label = result(outcome)["label"]
    assert (label[TRUTH["work"] < 0.1] == "residential").all() and (label[TRUTH["work"] > 0.6] == "employment").all()
    assert (label[(TRUTH["work"] - 0.23).abs() < 0.02] == "balanced").mean() > 0.5  # where the two tides cancel
    rows = citytide.read(config.output, "people_present").query("weekday < 5")
    assert (outcome.runs[0].model(rows)["label"] == rows["region"].map(label)).mean() > 0.9


@pytest.mark.parametrize(("with_shares", "least"), [(True, 0.95), (False, 0.8)])
def test_shares_are_not_probabilities(tmp_path, with_shares, least):
    truth = shares_of_use(1, uses=3)
    labels = (
        truth.melt(var_name="label", value_name="share", ignore_index=False)
        if with_shares
        else truth.idxmax(axis=1).rename("label")
    )
    outcome = train.train(*city(tmp_path, counts(truth), labels=as_input(labels)))
    found = result(outcome).loc[truth.index]
    shares = r2_score(truth, shares_in(found)[truth.columns], multioutput="variance_weighted")
    assert shares > max(least, r2_score(truth, chances(found)[truth.columns], multioutput="variance_weighted"))
    assert outcome.runs[0].metrics.get("share_r2") == (pytest.approx(shares, abs=0.002) if with_shares else None)
    assert np.corrcoef(found["mix"], mix_of(truth.to_numpy()))[0, 1] > 0.7
    is_likeliest = (found["label"] == chances(found).idxmax(axis=1)) | (found["label"] == "unknown")
    assert found["note"][~is_likeliest & ~found["novel"]].str.contains("is likelier").all()
    assert (found["note"][is_likeliest & ~found["novel"]] == "").all()


def test_what_bare_labels_say_of_shares():
    mixes = Mixes.of(["mixed", "residential", "work"], np.array([4, 5, 6]), np.arange(3))
    assert mixes.uses == ["residential", "work"]
    np.testing.assert_allclose(mixes.shares, [[0.5, 0.5], [0.9, 0.1], [0.1, 0.9]])
    assert mix_of(np.array([[1, 0], [0.5, 0.5], [0.25, 0.75]])) == pytest.approx([0, 1, 0.8113], abs=1e-4)


def test_a_wrong_plan_and_its_empty_squares_are_found(tmp_path):
    clear = TRUTH.index[(TRUTH["work"] < 0.1) | (TRUTH["work"] > 0.9)]
    column, row = np.divmod(TRUTH.index.get_indexer(clear), SIDE)
    inner = clear[(np.minimum(column, row) > 1) & (np.maximum(column, row) < SIDE - 2)]
    *wrong, unused, lone = np.random.default_rng(0).permutation(inner)[:10]
    plan, rows = CLASS.copy(), counts(TRUTH).query("region != @unused")
    plan[wrong] = plan[wrong].map({"residential": "work", "work": "residential"})
    rows.loc[rows["region"] == lone, "count"] = 1
    outcome = train.train(*city(tmp_path, rows, labels=as_input(plan)))
    found, areas = outcome.tables["departures"], outcome.tables["plan"]
    assert found["rank"].tolist() == list(range(1, len(found) + 1)) and found["confidence"].is_monotonic_decreasing
    found = found.set_index("region")
    planted = CLASS[wrong].to_dict() | dict.fromkeys((unused, lone), "empty")
    assert found["observed"].to_dict().items() <= planted.items() and len(found) >= 9
    assert found["planned"].to_dict() == plan[found.index].to_dict() and found["reasons"].str.len().min() > 10
    assert found["reasons"][unused] == found["reasons"][lone]
    assert areas["km2"].sum() == pytest.approx(SIDE**2 / 16, rel=0.01)
    assert areas.query("planned != observed")["km2"].sum() == pytest.approx(len(found) / 16, rel=0.01)


def test_a_place_unlike_all_the_labelled_is_none_of_them(tmp_path):
    rows, stadium = counts(TRUTH), TRUTH.index[SIDE * 9 + 9]
    rows.loc[rows["region"] == stadium, "count"] = np.tile(np.where(np.arange(24) % 12 < 4, 20_000, 20), 2)
    found = result(train.train(*city(tmp_path, rows, labels=as_input(CLASS.drop(stadium)))))
    assert found.loc[stadium, ["label", "novel", "reasons"]].tolist() == [
        "unknown",
        True,
        "unlike all the labelled regions",
    ]
    assert found["novel"].mean() < 0.02


def test_a_model_of_presence_labels_a_city_of_departures(tmp_path):
    model = train.train(*city(tmp_path / "a", counts(TRUTH), labels=as_input(CLASS))).runs[0].model
    other = shares_of_use(2)
    outcome = train.label(
        *city(tmp_path / "b", counts(other), ["departures"]), model_files.loads(model_files.dumps(model))
    )
    assert (result(outcome)["label"][other.index] == three_classes(other)).mean() > 0.6
    assert "are left out: curves" in outcome.notes[1]


def test_a_file_that_is_no_pretrained_model_is_refused(tmp_path):
    (path := tmp_path / "own.json").write_text(Pretrained.read().text())
    assert Pretrained.read(str(path)) == Pretrained.read()
    path.write_text('{"score": {}}')
    with pytest.raises(citytide.CitytideError, match=r"own\.json is missing, or is not laid out"):
        Pretrained.read(str(path))
