"""DPMM from the `flows` table to its map."""

import json

import numpy as np
import pandas as pd
import pytest
from checkout import ROOT
from dpmm_city import observe, plant, write_flows
from sklearn.metrics import adjusted_rand_score

import citytide
from citytide.conf.methods.dpmm import Dpmm
from citytide.storage.store import Store
from citytide.training.dpmm.curves import Curves, read_curves
from citytide.training.dpmm.model import fit
from citytide.training.dpmm.naming import name_clusters
from citytide.training.dpmm.train import train

QUICK = {"alpha": 0.1, "beta": 10, "chains": 2, "sweeps": 12}


def trained(folder, flows, **options):
    config = write_flows(folder, flows, **{"dpmm": QUICK} | options)
    outcome = train(config, Store(folder))
    json.dumps([run.metrics for run in outcome.runs], allow_nan=False)
    return outcome


def summed(flows):
    return Curves(*flows.sum(axis=2), np.arange(24), np.full(24, flows.shape[2]))


@pytest.mark.parametrize(("sites", "seed"), [(60, 11), (235, 12), (1000, 13)])
def test_default_settings_recover_and_name_planted_types(sites, seed):
    kind, rates = plant(sites, seed)
    found = fit(summed(observe(rates, 5, seed)), Dpmm(), 0)
    assert adjusted_rand_score(kind, found.label) >= 0.9
    assert (found.label == kind).mean() >= 0.95


def test_the_outcome_has_zones_curves_baselines_and_the_sweep(tmp_path):
    kind, rates = plant(100, 1, daily=200)
    flows = observe(rates, 7, 1)
    flows[:, 0] = 0
    flows[:, 1] = 0
    flows[0, 1, 0, 8] = 19
    outcome = trained(tmp_path, flows, dpmm={})
    zones, curves = outcome.zones, outcome.tables["curves"]
    assert zones["label"].tolist() == ["unknown", "unknown", *kind[2:]]
    assert zones[["cluster", "confidence"]][:2].isna().all(axis=None)
    assert zones["confidence"][2:].between(0.5, 1).all()
    assert curves.groupby("cluster")["regions"].first().tolist() == zones["cluster"].value_counts().tolist()
    homes = curves[curves["cluster"] == 0].set_index("hour")["net_share"]
    assert (homes.idxmin(), homes.idxmax()) == (7, 18)
    assert [run.role for run in outcome.runs] == ["method", *["baseline"] * 3, *["trial"] * 9]
    best = max(outcome.runs[4:], key=lambda run: run.metrics["log_posterior"])
    assert best.params.items() <= outcome.runs[0].params.items()
    assert best.metrics["calinski_harabasz"] == pytest.approx(outcome.runs[0].metrics["calinski_harabasz"], rel=0.05)
    assert outcome.runs[0].metrics["converged"] == 1
    assert "night life" in outcome.runs[0].charts["Net flow of each cluster"]


def test_curves_average_the_covered_hours_of_working_days(tmp_path):
    flows, covered = np.zeros((2, 1, 7, 24)), np.ones((7, 24), int)
    flows[0, 0, :, 8], flows[1, 0, :, 17] = 6, 2
    flows[0, 0, 1, 8], covered[1, 8] = 1, 0  # an outage
    flows[0, 0, 2, 12], covered[2] = 99, 0  # a holiday
    flows[0, 0, 5, 12] = 99  # a Saturday
    covered[:, 3] = 0
    write_flows(tmp_path, flows, covered)
    curves = read_curves(Store(tmp_path), pd.Series(["r0000"]), None)
    assert dict(zip(curves.hours, curves.net[0], strict=True)) == pytest.approx(
        {hour: {8: 0.75, 17: -0.25}.get(hour, 0) for hour in range(24) if hour != 3}
    )
    assert read_curves(Store(tmp_path), pd.Series(["r0000"]), (5,)).arrivals.sum() == 105


def test_a_weekend_alone_is_used_and_a_night_alone_is_refused(tmp_path):
    kind, rates = plant(60, 2, daily=2000)
    flows, day = observe(rates, 7, 2), np.arange(7)[:, None]
    assert trained(tmp_path, flows, covered=(day >= 5) * np.ones(24, int)).zones["label"].tolist() == list(kind)
    outcome = trained(tmp_path, flows, covered=np.ones((7, 1), int) * (np.arange(24) < 6))
    assert set(outcome.zones["label"]) == {"unknown"}
    assert "06:00" in outcome.notes[0]


def test_the_unit_of_a_typical_week_does_not_matter(tmp_path):
    flows = observe(plant(80, 3)[1], 7, 3)
    first, second = (
        trained(tmp_path, flows * unit, dated=False, scoring={"min_events": 0}).zones for unit in (1 / 64, 1024)
    )
    assert first["label"].nunique() == 4
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(("sites", "daily"), [(300, 10), (300, 10_000), (10, 100)])
def test_noise_in_a_flat_city_makes_no_types(sites, daily):
    found = fit(summed(observe(plant(sites, 4, daily, ["balanced"])[1] + 0.1, 5, 4)), Dpmm(**QUICK), 0)
    assert found.names.tolist() == ["balanced"]


@pytest.mark.parametrize("sites", [1, 2, 40])
def test_identical_sites_are_one_balanced_cluster(tmp_path, sites):
    zones = trained(tmp_path, np.ones((2, sites, 1, 24))).zones
    assert zones[["label", "cluster"]].drop_duplicates().to_numpy().tolist() == [["balanced", 0]]


def test_three_unlike_sites_keep_their_own_types(tmp_path):
    flows = np.zeros((2, 3, 1, 24))
    for site, (arrive, leave) in enumerate([(18, 8), (8, 18), (21, 1)]):
        flows[0, site, 0, arrive] = flows[1, site, 0, leave] = 500
    assert trained(tmp_path, flows).zones["label"].tolist() == ["residential", "employment", "night life"]


def test_too_little_data_gives_an_unknown_map_and_the_reason(tmp_path):
    outcome = trained(tmp_path, np.ones((2, 4, 1, 24)), people=9.0)
    assert set(outcome.zones["label"]) == {"unknown"}
    assert "15 people" in outcome.notes[0]
    assert outcome.tables["curves"].empty


def test_few_people_get_neither_a_curve_nor_a_label(tmp_path):
    kind, rates = plant(60, 5, daily=500)
    outcome = trained(tmp_path, observe(rates, 5, 5), people=np.where(kind == "night life", 14.0, 15.0))
    assert outcome.zones["label"].tolist() == list(np.where(kind == "night life", "unknown", kind))
    assert set(outcome.tables["curves"]["label"]) == {"residential", "employment", "balanced"}
    assert "night life" not in "".join(outcome.runs[0].charts.values())


def test_wrong_labels_have_lower_confidence():
    kind, rates = plant(400, 6, daily=4)
    flows = observe(rates, 5, 6)
    used = flows.any(axis=(0, 2, 3))
    found = fit(summed(flows[:, used]), Dpmm(**QUICK), 0)
    right = found.label == kind[used]
    assert found.confidence[~right].mean() < found.confidence[right].mean() - 0.1


@pytest.mark.parametrize(
    ("curve", "name"),
    [
        ({8: -0.2, 18: 0.2}, "residential"),
        ({8: -0.2, 22: 0.1, 1: 0.1}, "residential"),
        ({10: 0.06, 19: -0.06}, "employment"),
        ({8: 0.2, 17: -0.2, 21: 0.03, 1: -0.03}, "employment"),
        ({8: 0.04, 18: -0.04}, "balanced"),
        ({10: 0.05, 17: -0.05, 22: 0.1, 1: -0.1}, "night life"),
        ({19: 0.1, 22: -0.1}, "night life"),
    ],
)
def test_names(curve, name):
    net = pd.DataFrame([curve, {8: -0.3, 18: 0.3}], columns=range(24)).fillna(0).to_numpy()
    assert name_clusters(net, np.arange(24), np.array([5, 5]))[0] == name


def test_the_papers_configuration_loads():
    config = citytide.load_config(ROOT / "conf" / "dpmm.yaml")
    assert (config.stays.min_minutes, config.regions.towers, config.dpmm.beta) == (20, True, (0.01,))
