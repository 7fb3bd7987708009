"""The embedding: each formula against its plain form, then whole cities."""

import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from checkout import ROOT
from cities import configure
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import multivariate_normal

import citytide
from citytide.conf.tables.aggregates import PERIODS
from citytide.planning.plan import needs
from citytide.storage.store import Store
from citytide.training.embedding import figures, similarity
from citytide.training.embedding.dataset import Graph
from citytide.training.embedding.mixture import RIDGE, Mixture
from citytide.training.embedding.network import geodetector_q, pattern_loss
from citytide.training.embedding.selection import select
from citytide.training.embedding.train import train, type_numbers


def trained(city):
    config = citytide.load_config(city)
    return train(config, Store(citytide.run(config, *needs(config, "embedding"))))


def test_the_factor_keeps_the_distances_between_the_dense_rows():
    factor = np.random.default_rng(0).normal(size=(40, 5))
    np.testing.assert_allclose(pdist(similarity.row_coordinates(factor)), pdist(factor @ factor.T), rtol=1e-4)


def test_similarities_by_hand():
    factor = similarity.attribute_factor(sparse.csr_array([[4.0, 0], [16, 4], [0, 0]]), 8)
    np.testing.assert_allclose((factor @ factor.T)[0], [4 / 9, 2 * 4 / (3 * 5), 0], rtol=1e-6)
    edges = pd.DataFrame(
        {
            "origin": [0, 0, 1],
            "destination": [1, 2, 2],
            "count": [1.0, 2, 6],
            "km": [1.0, 2, 4],
            "minutes": [2, 4, np.nan],
        }
    )
    # From node 0: 1 trip × inflow 1 / 2 min, and 2 × 8 / 4. Into node 2: 2 × outflow 3 / 4, and 6 × 6 / (4 km × 2).
    profiles = similarity.pattern_profiles(edges, 3, 1).toarray() ** 2
    np.testing.assert_allclose(profiles[[0, 2]], [[0, 1 / 9, 8 / 9, 0, 0, 0], [0, 0, 0, 1 / 4, 3 / 4, 0]], rtol=1e-6)


def test_timing_tells_mornings_from_evenings_unless_trips_are_few():
    edges = pd.DataFrame({"origin": range(5), "destination": 5, **dict.fromkeys(PERIODS, 0.0)})
    edges["from_06"], edges["from_18"] = [900, 900, 0, 0, 1], [0, 0, 900, 900, 0]
    factor = similarity.timing_factor(edges, np.arange(6) < 5)
    alike = factor @ factor[0]
    assert alike[1] > 0.95 and alike[2] < -0.6 and 0 < alike[4] < 0.25


def test_the_loss_terms_agree_with_their_plain_forms():
    random = np.random.default_rng(0)
    codes, weights = random.normal(size=(30, 3)), squareform(random.random(435))
    expected = (weights * squareform(pdist(codes)) ** 2).sum() / weights.sum()
    assert pattern_loss(torch.tensor(codes), torch.tensor(weights)).item() == pytest.approx(expected)
    halves = torch.eye(2).repeat_interleave(2, dim=0)
    assert geodetector_q(torch.tensor([[1.0], [3], [7], [9]]), halves).item() == pytest.approx(1 - 4 / 40)
    kind = (np.arange(30) < 10).astype(int)
    joint = Mixture.of(torch.tensor(codes), torch.tensor(np.eye(2)[kind])).log_joint(torch.tensor(codes))
    for own in (0, 1):
        members = codes[kind == own]
        density = multivariate_normal(members.mean(axis=0), np.cov(members.T, bias=True) + RIDGE * np.eye(3))
        np.testing.assert_allclose(joint[:, own], density.logpdf(codes) + np.log(len(members) / 30), rtol=1e-4)


def test_the_count_of_types_is_found_where_two_pairs_lie_close():
    centres = np.array([[0, 0], [0, 8], [40, 0], [40, 8]])
    assert select(centres.repeat(50, axis=0) + np.random.default_rng(0).normal(size=(200, 2)), 2, 7, 0).types == 4


def test_weekend_types_keep_the_weekday_numbers():
    assert type_numbers(np.array([0, 1, 1, -1]), None).tolist() == [1, 0]
    assert type_numbers(np.array([0, 0, 1, 2, 2]), np.array([1, 1, 1, 0, 0])).tolist() == [1, 2, 0]


def test_a_flow_of_many_trips_by_few_people_is_withheld():
    edges = pd.DataFrame(
        {"origin": [0, 1, 2, 3], "destination": [2, 2, 0, 0], "count": [20.0, 30, 400, 90], "km": [1.0, 2, 5, 5]}
    ).assign(timed=0.0, minutes=np.nan, dwelt=[20.0, 0, 0, 0], dwell_minutes=60.0)
    flows = figures.flows(
        Graph(edges.assign(weight=[8.0, 8, 3, 40])), np.array([0, 0, 1, -1]), np.array(["a", "b"]), 15
    )
    np.testing.assert_array_equal(flows["trips"], [np.nan, 45, np.nan, np.nan])
    np.testing.assert_array_equal(flows["km"], [np.nan, 1.6, np.nan, np.nan])
    assert flows["dwell_minutes"].isna().all()  # only eight people stand behind it


def test_planted_types_are_recovered(spark, tmp_path):
    write_city = runpy.run_path(str(ROOT / "benchmarks" / "embedding_city.py"))["write_city"]
    outcome = trained(write_city(tmp_path, 400, 300, seed=1) | {"embedding": {"max_types": 6, "combo_nodes": 100}})
    scores = {run.name: run.metrics for run in outcome.runs}
    assert scores["embedding"]["ari/weekday"] > 0.9 and scores["embedding"]["ari/weekend"] > 0.9
    assert {own["clusters"] for own in scores.values()} == {5}
    assert min(scores["combo"]["q"], scores["graph_encoder"]["q"]) > 0.7 > scores["coordinates"]["q"]
    labels = outcome.zones.pivot(index="region", columns="day_type", values="label")
    assert (labels["weekday"] == labels["weekend"]).mean() > 0.85

    trips = pd.read_parquet(tmp_path / "trips.parquet").query("start.dt.day_of_week < 5")
    origin, destination = (trips[end].astype(str).map(labels["weekday"]) for end in ("origin", "destination"))
    minutes = (trips["end"] - trips["start"]).dt.total_seconds() / 60
    types = outcome.tables["types"].query("day_type == 'weekday'").set_index("label")
    np.testing.assert_allclose(types["minutes"], minutes.groupby(origin).mean()[types.index], atol=0.05)
    flows = outcome.tables["flows"].query("day_type == 'weekday'").set_index(["origin", "destination"])["trips"]
    assert (flows % 15 == 0).all() and (
        flows - trips.groupby([origin, destination]).size().reindex(flows.index)
    ).abs().max() < 8


@pytest.mark.parametrize(("regions", "labels"), [(2, {"unknown"}), (7, {"type 1", "type 2"})])
def test_a_tiny_city_is_no_fault(spark, tmp_path, regions, labels):
    names = [f"50N_{1700 + column}_17600" for column in range(regions)]
    trips = pd.DataFrame({"origin": names, "destination": names[::-1], "count": 30})
    pois = pd.DataFrame({"region": names[:1], "category": "bar"})
    settings = {"embedding": {"ablations": True, "epochs": 1, "rounds": 1}, "privacy": {"min_count": 1}}
    outcome = trained(configure(tmp_path, settings, trips=trips, pois=pois))
    assert set(outcome.zones["label"]) == labels and outcome.zones["region"].tolist() == names
    assert sum(run.role == "trial" for run in outcome.runs) == (4 if regions == 7 else 0)
