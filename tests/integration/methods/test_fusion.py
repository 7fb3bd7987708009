import datetime
import json

import numpy as np
import pandas as pd
import pytest
import shapely
from cities import place
from scipy import stats
from sklearn.metrics import f1_score

import citytide
from citytide.conf.methods.fusion import Change
from citytide.storage.results import write_result
from citytide.storage.store import Store
from citytide.training.folds import Labelled
from citytide.training.fusion import change, train
from citytide.training.fusion.evidence import read_evidence
from citytide.training.fusion.families import Calibration, Ordered
from citytide.training.fusion.mapping import chances
from citytide.training.fusion.suggestions import rank
from citytide.training.fusion.zones import zones_of
from citytide.training.scoring import calibration_error, score
from citytide.training.tracking import model_files


@pytest.fixture
def config(fused_city):
    return fused_city


def relabelled(config, labels):
    """A store that has other labels."""

    class Relabelled(Store):
        def read(self, table):
            rows = super().read(table)
            return rows.from_pandas(labels(rows.to_pandas())) if table == "labels" else rows

    return Relabelled(config.output)


def test_the_map_beats_its_rivals_and_explains_itself(config):
    own, *rivals = json.loads((Store(config.output).root / "results" / "fusion.json").read_text())["runs"]
    assert own["metrics"]["macro_f1"] > max(0.75, *(run["metrics"]["macro_f1"] for run in rivals))
    result = citytide.read(config.output, "fusion")
    scored, known = result[result["held_out"]], result[result["label"] != "unknown"]
    classes = list(chances(result))
    assert f1_score(scored["given_label"], scored["label"], labels=classes, average="macro") == pytest.approx(
        own["metrics"]["macro_f1"]
    )
    np.testing.assert_allclose(chances(known).sum(axis=1), 1)
    assert known["confidence"].tolist() == [row[f"p_{row['label']}"] for _, row in known.iterrows()]
    homes = known.loc[(known["label"] == "residential") & ~known["reasons"].str.startswith("too few"), "reasons"]
    assert homes.str.contains("more .*reside|less like a work").mean() > 0.5 > homes.str.contains("more 'work'").mean()
    judged = result.dropna(subset="p_work")
    assert judged["region"].isin(citytide.read(config.output, "served_regions")["region"]).sum() > 30


def test_sharing_keeps_every_total(config):
    weeks = citytide.read(config.output, "region_weeks")
    counted = (np.stack(weeks["x"]).reshape(len(weeks), 10, -1)[:, :8] * np.stack(weeks["covered"])[:, None]).sum(
        axis=0
    )
    shared = read_evidence(config, Store(config.output)).week.sums[:, :8].sum(axis=0, dtype=float)
    np.testing.assert_allclose(shared.reshape(8, -1), counted, rtol=1e-4)


def test_shuffled_labels_score_at_chance(config):
    def auc(seed):
        store = relabelled(
            config, lambda rows: rows.assign(label=rows["label"].sample(frac=1, random_state=seed).array)
        )
        return train.train(config, store).runs[0].metrics["auc"]

    aucs = [auc(seed) for seed in range(3)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.07)


def test_a_fold_s_own_labels_never_reach_its_predictions(config):
    def in_strips(rows):
        return rows.assign(fold=(rows["region"].str.split("_").str[1].astype(int) // 3 % 3).astype(str))

    def spoilt(rows):
        rows = in_strips(rows)
        return rows.assign(label=rows["label"].where(rows["fold"] != "0", "work"))

    honest, other = (train.train(config, relabelled(config, labels)).zones for labels in (in_strips, spoilt))
    own = (in_strips(honest)["fold"] == "0") & honest["held_out"]
    pd.testing.assert_frame_equal(chances(honest[own]), chances(other[own]))
    assert not np.allclose(chances(honest[~own]), chances(other[~own]), equal_nan=True)


def test_zones_add_up_and_hide_small_counts(config):
    result, zones = citytide.read(config.output, "fusion"), citytide.read(config.output, "fusion_zones")
    assert zones["regions"].sum() == (result["label"] != "unknown").sum()
    np.testing.assert_allclose(zones["km2"], zones["regions"] / 16, rtol=0.01)
    counts = zones[["people", "residents", "workers"]].stack().dropna()
    assert counts.min() >= 15 and not (counts % 15).any()
    assert zones["residents"].sum() == pytest.approx(
        citytide.read(config.output, "population")["residents"].sum(), rel=0.08
    )
    totals = zones.groupby("label")[["workers", "residents"]].sum()
    ratio = totals["workers"] / totals["residents"]
    assert ratio["work"] > 1 > ratio["residential"]


def test_a_zone_crosses_roads_but_no_parcel_and_no_junction():
    corners = [(0, 0, 200), (224, 0, 200), (448, 0, 20), (492, 0, 200), (716, 224, 200), (0, 300, 200)]
    parcels = np.array([shapely.box(*place(x, y), *place(x + width, y + 200)) for x, y, width in corners])
    zone, outlines = zones_of(parcels, np.array(list("aabaaa")), 60)
    assert zone[0] == zone[1] and len(set(zone)) == 5
    assert outlines[zone[0]].area / parcels[0].area == pytest.approx(424 / 200, rel=1e-3)


def test_regions_join_along_an_edge_and_not_at_a_corner():
    squares = shapely.box(*np.array([(x, y, x + 1, y + 1) for x, y in [(0, 0), (1, 0), (2, 1), (2, 0), (3, 0)]]).T)
    assert zones_of(squares, np.array(["a", "a", "a", "b", "unknown"]))[0].tolist() in (
        [0, 0, 1, 2, -1],
        [1, 1, 0, 2, -1],
    )


def test_from_no_labels_to_a_filled_in_worksheet(config, tmp_path):
    unlabelled = config.model_copy(update={"inputs": config.inputs.model_copy(update={"labels": None})})
    outcome = train.train(unlabelled, Store(config.output))
    found = outcome.zones.merge(citytide.read(config.output, "labels"), on="region", suffixes=("", "_planned"))
    assert set(found["label"]) - {"unknown"} == {"residential", "mixed", "work"} and "other cities" in outcome.notes[1]
    work = found.groupby("label_planned")["share_work"].mean()
    assert work["residential"] < 0.3 < 0.6 < work["work"]

    store, summary = Store(tmp_path), {"fingerprint": "f", "tables": {}, "runs": []}
    sheet = outcome.worksheets["to_label"]
    filled = sheet.assign(label=["=1+1", "居住区", None, "'-x", *[None] * 46])
    for rows in (sheet, filled):
        write_result(store, "fusion", outcome.zones, summary, worksheets={"to_label": rows})
    path = tmp_path / "results" / "fusion_to_label.csv"
    assert pd.read_csv(path)["label"].dropna().tolist() == ["'=1+1", "居住区", "''-x"]
    path.write_bytes(edited := path.read_bytes() + b"\r\n")
    write_result(store, "fusion", outcome.zones, summary, worksheets={"to_label": sheet})
    assert path.read_bytes() == edited and pd.read_csv(path.with_stem("fusion_to_label_2"))["label"].isna().all()

    again = config.model_dump() | {"output": tmp_path / "out"}
    again["inputs"]["labels"] = path
    labels = citytide.read(citytide.run(again, "labels"), "labels").set_index("region")["label"]
    assert labels.to_dict() == filled.dropna().set_index("region")["label"].to_dict()


def test_a_model_labels_as_it_did_and_names_no_region(config):
    outcome = train.train(config, store := Store(config.output))
    stored = model_files.dumps(outcome.runs[0].model)
    assert b"50N_" not in stored["model.json"]
    reused = train.label(config, store, model_files.loads(stored)).zones
    assert (reused["label"] == outcome.zones["label"]).mean() > 0.8 and not reused["held_out"].any()
    without_pois = config.model_copy(update={"inputs": config.inputs.model_copy(update={"pois": None})})
    simpler = train.label(without_pois, store, model_files.loads(stored))
    assert (simpler.zones["label"] == reused["label"]).mean() > 0.7 and "are left out: POIs" in simpler.notes[1]


def test_the_ordered_family_finds_the_middle_class_and_its_chances():
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, 3))
    y = np.array([2, 0, 1])[np.digitize(2 * x[:, 0] + random.logistic(size=5000), [-1, 1])]
    found = Ordered().fit(x, y).predict_proba(np.array([[0.0, 0, 0], [1, 0, 0]]))
    np.testing.assert_allclose(found, [[0.462, 0.269, 0.269], [0.222, 0.731, 0.047]], atol=0.025)


def test_calibration_undoes_overconfidence():
    random = np.random.default_rng(0)
    chance = random.uniform(0.05, 0.95, 4000)
    y, logs = (random.random(4000) < chance).astype(int), 3 * np.log(np.column_stack([1 - chance, chance]))
    assert Calibration.fit(logs, y).sharpness == pytest.approx(1 / 3, rel=0.1)
    assert calibration_error(np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 0])) == pytest.approx(0.25)


def test_unknown_is_an_error():
    y = np.array([0, 0, 1, 1])
    labelled = Labelled(["a", "b"], np.arange(4), y, np.zeros((4, 2)), np.arange(4), y, 1, [])
    metrics, _ = score(labelled, np.array([0, -1, 1, 1]), np.eye(2)[y], 0)
    assert (metrics["accuracy"], metrics["macro_f1"]) == pytest.approx((0.75, (2 / 3 + 1) / 2))


def test_suggestions_go_to_the_kinds_of_place_without_a_label_and_lie_apart():
    random, kind = np.random.default_rng(0), np.arange(400) % 4
    x, points = np.eye(4)[kind] * 2 + random.normal(0, 0.1, (400, 4)), random.uniform(0, 20, (400, 2))
    picks = rank(x, np.full((400, 2), 0.5), (kind == 0) & (np.arange(400) < 100), points, 1, 9)
    assert sorted(kind[picks[:3]]) == [1, 2, 3] and 0 not in kind[picks]
    assert min(np.hypot(*(points[a] - points[b])) for a in picks for b in picks if a < b) > 2.5


def weekly_counts(seed, changed):
    """Regions of all sizes and mixes, each with noise of its own, in a city that is wetter in the last two weeks."""
    random, cells = np.random.default_rng(seed), np.arange(12) * np.pi / 3
    mix = np.repeat(random.uniform(-1, 1, (500, 1, 1)), 4, axis=1)
    mix[:changed, :2], mix[:changed, 2:] = 0.6, -0.6
    noise = random.normal(size=(500, 4, 12)) * random.lognormal(-2.3, 0.4, (500, 1, 1))
    weather = 0.3 * np.sin(cells) * np.array([0, 0, 1, 1])[:, None]
    return random.poisson(np.exp(mix * np.cos(cells) + noise + weather + random.uniform(2.5, 6, (500, 1, 1))))


def test_changes_are_found_at_the_stated_false_discovery_rate():
    def found(seed, changed):
        return stats.false_discovery_control(change.compare(weekly_counts(seed, changed), 2)[1]) <= 0.05

    planted = np.array([found(seed, 50) for seed in range(10)])
    assert planted[:, :50].mean() >= 0.9 and planted[:, 50:].sum() <= 0.05 * planted.sum()
    assert np.mean([found(seed, 0).any() for seed in range(60)]) <= 0.05


def test_periods_are_whole_weeks():
    mondays = [datetime.date(2019, 3, 4) + datetime.timedelta(weeks=week) for week in range(5)]
    assert change._periods(mondays, Change()) == (mondays[:2], mondays[2:])
    asked = Change(before=("2019-03-01", "2019-03-18"), after=("2019-03-25", "2019-03-31"))
    assert change._periods(mondays, asked) == (mondays[:2], mondays[3:4])
    with pytest.raises(citytide.CitytideError, match="`after` 0"):
        change._periods(mondays[:3], asked)
