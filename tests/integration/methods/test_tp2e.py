import numpy as np
import pyarrow as pa
import pytest
import shapely
import torch
from scipy.spatial.distance import jensenshannon
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics import adjusted_rand_score
from small_city import squares, write_support

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.datasets.petastorm_adapter import add_metadata
from citytide.storage.store import Manifest, Store
from citytide.training.tp2e import baselines, dataset, extraction, growth, network, themes
from citytide.training.tp2e.dataset import shares
from citytide.training.tp2e.train import label, train
from citytide.training.tracking import model_files

NAMES = ["office", "bar", "$\\home <b>", "学校"]


def day(*spans):
    """Hour × 4 from (first hour, category) pairs."""
    first, category = np.transpose(spans)
    return np.eye(4, dtype=np.float32)[category[np.searchsorted(first, np.arange(24), side="right") - 1]]


def slow_spans(codes, visits, allowed, threshold, noise):
    spans = [(hour, codes[hour], visits[hour]) for hour in range(24)]
    while True:
        costs = {}
        for i in range(len(spans) - 1):
            (_, p, m), (hour, q, n) = spans[i : i + 2]
            divergence = jensenshannon(p, q, 2) ** 2
            if divergence <= threshold + noise * (1 / m + 1 / n) or not allowed[hour]:
                costs[i] = divergence / (1 / m + 1 / n)
        if not costs:
            return spans
        i = min(costs, key=costs.get)
        (hour, p, m), (_, q, n) = spans[i : i + 2]
        spans[i : i + 2] = [(hour, (m * p + n * q) / (m + n), m + n)]


def test_hours_merge_as_in_the_slow_twin():
    random = np.random.default_rng(0)
    codes, visits = random.dirichlet(np.ones(4), (8, 24)), random.uniform(1, 50, (8, 24))
    allowed = random.random((8, 24)) < 0.8
    merged, starts = extraction.spans((codes, visits), allowed, 0.08, 0.5)
    for row in range(8):
        first, means, _ = zip(*slow_spans(codes[row], visits[row], allowed[row], 0.08, 0.5), strict=True)
        assert np.flatnonzero(starts[row]).tolist() == list(first)
        np.testing.assert_allclose(merged[row], np.repeat(means, np.diff([*first, 24]), axis=0), atol=1e-5)


def test_days_align_on_a_change_that_wanders_and_drop_one_days_event():
    days = [day((0, 0), (hour, 1))[None] for hour in (17, 18, 18, 18, 19)]
    visits = np.full((5, 1, 24), 100.0)
    days[0][0, 9:12], visits[0, 0, 9:12] = np.eye(4)[2], 1000
    pooled = shares((np.array(days) * visits[..., None]).sum(axis=0)), visits.sum(axis=0)
    assert np.flatnonzero(extraction.spans(pooled, None, 0.2, 1.0)[1]).tolist() == [0, 9, 12, 18]
    starts = extraction.aligned_spans(list(zip(days, visits, strict=True)), pooled, 0.2, 1.0)[1]
    assert np.flatnonzero(starts).tolist() == [0, 18]


def test_similarity_is_the_share_of_the_day_spent_alike():
    vectors = growth.flattened(np.stack([day((0, 0), (18, 1)), 3 * day((0, 0), (12, 1))]))
    assert growth.distances(vectors, np.array([0]), np.array([1])) == pytest.approx([6 / 24])


def test_zones_stop_at_clusters_and_unlike_regions_until_they_are_joined():
    row = dataset.neighbours(shapely.box(np.arange(9), 0, np.arange(9) + 1, 1))
    patterns = np.stack([day((0, category)) for category in (0, 0, 0, 0, 1, 0, 0, 2, 2)])
    cluster = np.array([0, 0, 1, 1, 1, 1, 1, 1, 1])
    zone = growth.grow(patterns, row, cluster, 0.1, 0)
    assert zone.tolist() == [0, 0, 1, 1, 2, 3, 3, 4, 4]
    assert growth.join(patterns, row, zone, 0.1).tolist() == [0, 0, 0, 0, 1, 2, 2, 3, 3]
    # Three of the second cluster's seven are left when the last pair's turn comes.
    assert growth.grow(patterns, row, cluster, 0.1, 0.49).tolist() == [0, 0, 1, 1, 2, 3, 3, 4, 5]


def test_rings_follow_the_polygons_and_reach_across_a_street():
    polygons = np.asarray(squares(25).geometry.array)
    adjacent = dataset.neighbours(polygons)
    first, second = dataset.rings(adjacent, np.ones((25, 24, 2), np.float32), 2)
    assert (first.sum(axis=1)[[0, 12]].tolist(), second.sum(axis=1)[[0, 12]].tolist()) == ([3, 8], [5, 16])
    assert (dataset.neighbours(shapely.buffer(polygons, -1e-4)) != adjacent).nnz == 0


def test_the_elbow_finds_four_groups():
    points = np.eye(4).repeat(30, axis=0) + np.random.default_rng(0).normal(0, 0.05, (120, 4))
    assert extraction.elbow(points, 0)[0] == 4
    assert extraction.elbow(np.ones((5, 3)), 0)[0] == 1


def test_the_sparsity_penalty_is_kl_on_mean_activation():
    code = torch.tensor([[0.0, 0.4], [0.2, 0.6]])
    assert network.sparsity(code, 0.1).item() == pytest.approx(0.1 * np.log(0.1 / 0.5) + 0.9 * np.log(0.9 / 0.5))


def test_topic_mixtures_agree_with_scikit_learn():
    words = np.random.default_rng(0).poisson(30 * np.random.default_rng(1).dirichlet(np.ones(6) / 3, 20))
    model = LatentDirichletAllocation(3, max_iter=2, mean_change_tol=1e-9, random_state=0).fit(words)
    ours = shares(baselines.mixtures(words, model.components_, np.ones((20, 3)), 100))
    np.testing.assert_allclose(ours, model.transform(words), atol=1e-4)


def test_the_ratio_index_names_spans_and_small_ones_are_withheld():
    hourly = np.array([[[30, 10, 0, 0]] * 12 + [[40, 2, 2, 2]] * 12, [[0, 0, 1, 0]] * 24], np.float32)
    visits = dataset.Visits(squares(2), NAMES, hourly[None], np.tile([300.0, 20, 20, 20], (24, 1)))
    starts = np.isin(np.arange(24), [0, 12])[None].repeat(2, axis=0)
    zoning = extraction.Zoning(np.arange(2), hourly, hourly, starts, 0, 1, [])
    spans, by_theme = themes.describe(Config(timezone="UTC"), visits, zoning, np.array([True, True]))
    assert spans["label"].tolist() == ["bar", "mixed", NAMES[2], NAMES[2]]
    np.testing.assert_equal(spans["visits"].to_numpy(), [480, 555, np.nan, np.nan])
    np.testing.assert_equal(spans["share_office"].to_numpy(), [0.75, 0.87, np.nan, np.nan])
    assert by_theme["zone"].tolist() == [0] * 8
    assert by_theme["frequency_density"][:4].tolist() == [0.1, 0.5, 0, 0]
    assert by_theme["ratio_index"][:4].tolist() == [0.167, 0.833, 0, 0]
    assert themes.describe(Config(timezone="UTC"), visits, zoning, np.array([False, True]))[1].empty


def written(folder, regions, x, names=NAMES, **settings):
    """`x` is region × weekday × hour × category."""
    store, ids, names = Store(folder), regions["region"].tolist(), names[: x.shape[3]]
    tables = {
        "pois": pa.table({"region": ids, "category": np.resize(names, len(ids)), "count": np.ones(len(ids))}),
        "visits": pa.table({"region": ids, "x": list(x.reshape(len(x), -1))})[::-1],
    }
    with store.drafting("regions") as draft:
        store.commit(draft, Manifest("regions", {}, draft.write_geo(regions)))
    write_support(store, ids, x.sum(axis=(1, 2, 3)))
    for name, rows in tables.items():
        with store.drafting(name) as draft:
            files = draft.write(rows, "part-0", 50)
            if name == "visits":
                add_metadata(draft, files, {"x": x[0].size})
            store.commit(draft, Manifest(name, {}, files, {"categories": names}))
    return Config(timezone="UTC", output=str(folder), tp2e=settings), store


def trained(folder, regions, x, **settings):
    return train(*written(folder, regions, x, **settings))


@pytest.mark.parametrize("rings", [0, 1, 2])
def test_planted_zones_and_change_hours_come_back(tmp_path, rings):
    days = np.stack([day((0, 2), (8, 0), (19, 1)), day((0, 3)), day((0, 0), (14, 2)), day((0, 1))])
    zone = np.arange(100) // 50 * 2 + np.arange(100) % 10 // 5
    x = np.random.default_rng(rings).poisson(4 * days[zone, None] + 0.3, (100, 7, 24, 4))
    x[0] = 0
    outcome = trained(tmp_path, squares(100), x, rings=rings)
    rows = outcome.zones.groupby("region")[["from_hour", "to_hour", "label"]].apply(lambda own: own.to_numpy().tolist())
    assert rows["r0000"] == [[0, 24, "unknown"]]
    assert rows["r0001"] == [[0, 8, NAMES[2]], [8, 19, "office"], [19, 24, "bar"]]
    assert rows["r0050"] == [[0, 14, "office"], [14, 24, NAMES[2]]]
    assert adjusted_rand_score(zone[1:], outcome.zones.drop_duplicates("region")["zone"][1:]) > 0.95
    assert outcome.zones["confidence"][1:].mean() > 0.9
    polygons = outcome.tables["zones"].drop_duplicates("zone")
    assert shapely.area(polygons.geometry.array) == pytest.approx(polygons["regions"] * 1e-4)
    assert [run.name for run in outcome.runs] == ["tp2e", "base_dc", "base_lda", "tpe"]
    assert len({run.metrics["clusters"] for run in outcome.runs}) == 1


@pytest.mark.parametrize(("rows", "categories", "visits"), [([0], 4, 30), ([0, 8], 1, 30), ([0, 1], 2, 1)])
def test_tiny_cities_get_a_map(tmp_path, rows, categories, visits):
    x = np.zeros((len(rows), 7, 24, categories))
    x[:, 2, 9, 0] = visits
    zones = trained(tmp_path, squares(9).iloc[rows], x, max_epochs=2).zones
    name = "office" if visits >= 20 else "unknown"
    assert zones[["label", "from_hour", "to_hour"]].to_numpy().tolist() == [[name, 0, 24]] * len(rows)


def test_the_model_finds_its_types_in_a_city_that_orders_the_categories_otherwise(tmp_path, monkeypatch):
    days = np.stack([day((0, 2), (8, 0), (19, 1)), day((0, 3)), day((0, 0), (14, 2))])
    first, second, random = np.arange(81) // 27, 2 - np.arange(36) % 6 // 2, np.random.default_rng(0)
    outcome = trained(tmp_path / "a", squares(81), random.poisson(4 * days[first, None] + 0.3, (81, 7, 24, 4)))
    types = outcome.zones.drop_duplicates("region")["type"].to_numpy()[[13, 40, 67]]
    assert len(set(types)) == 3
    model = model_files.loads(model_files.dumps(outcome.runs[0].model))

    monkeypatch.delattr(network, "fit")
    x, regions = random.poisson(4 * days[second, None] + 0.3, (36, 7, 24, 4)), squares(36)
    zones = label(*written(tmp_path / "b", regions, x[..., ::-1], NAMES[::-1]), model).zones
    assert zones.drop_duplicates("region")["type"].tolist() == types[second].tolist()
    spans = zones[zones["region"] == "r0005"][["from_hour", "label"]].to_numpy().tolist()
    assert spans == [[0, NAMES[2]], [8, "office"], [19, "bar"]]
    assert model(regions.assign(x=list(x.reshape(36, -1))))["type"].tolist() == types[second].tolist()
    with pytest.raises(CitytideError, match=r"Only in the model: 学校\. Only in this city: park\."):
        label(*written(tmp_path / "c", regions, x, [*NAMES[:3], "park"]), model)
