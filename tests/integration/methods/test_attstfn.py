import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
import torch
from small_city import PEAK_HOURS, write_city

from citytide.conf.errors import CitytideError
from citytide.conf.methods.attstfn import Attstfn
from citytide.storage.datasets.petastorm_adapter import add_metadata
from citytide.storage.store import Manifest, Store
from citytide.training.attstfn import dataset, layers
from citytide.training.attstfn.areas import areas, diagonal_areas, spread_of
from citytide.training.attstfn.model import Scales, log_areas
from citytide.training.attstfn.network import DESIGNS, Network
from citytide.training.attstfn.splits import row_scores, row_split
from citytide.training.attstfn.train import label, train
from citytide.training.tracking import model_files


def close(a, b):
    return a.shape == b.shape and torch.allclose(a, b, atol=1e-5)


def test_the_convolution_is_causal_and_reaches_the_whole_past():
    torch.manual_seed(0)
    network, x = layers.TemporalConvolution(3, 16), torch.randn(24, 8, 3)
    for step in range(24):
        changed = x.clone()
        changed[step] += 1
        moved = (network(changed) != network(x)).flatten(1).any(dim=1)
        assert moved.tolist() == [later >= step for later in range(24)]


@pytest.mark.parametrize("dilation", layers.DILATIONS)
def test_a_filter_is_torchs_dilated_convolution_with_weight_norm(dilation):
    torch.manual_seed(0)
    filters, x = layers.CausalConvolutions(1, 3, 5), torch.randn(18, 2, 3)
    ((weight, _),), bias = filters(), torch.randn(5)
    padded = torch.nn.functional.pad(x.permute(1, 2, 0), (dilation, 0))
    expected = torch.conv1d(padded, weight.view(5, 2, 3).transpose(1, 2), bias, dilation=dilation)
    assert close(layers.causal_convolution(x, dilation, weight, bias), expected.permute(2, 0, 1))
    assert close(weight.norm(dim=1), filters.length.flatten())


def test_the_spatial_module_is_the_papers():
    module, pair = layers.SpatialModule(16, 32), torch.randn(4, 2)
    maps = module.spread(pair).view(4, 6, 18)
    expected = torch.conv1d(maps, module.convolution.weight.view(32, 6, 3), module.convolution.bias).relu()
    assert close(module(pair), expected.permute(2, 0, 1))


def test_attention_follows_the_area():
    pooling = layers.AttentionPooling(1)
    pooling.load_state_dict({"query.weight": torch.tensor([[100.0]]), "query.bias": torch.zeros(1)})
    steps = torch.tensor([0, np.log(3)]).float().view(2, 1, 1).expand(2, 3, 1)
    pooled = pooling(steps, torch.tensor([[1.0], [0.0], [-1.0]]))
    assert pooled.flatten().tolist() == pytest.approx(np.log(3) * np.array([3 / 4, 1 / 2, 1 / 4]))


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("form", "width"), [("rows", 4), ("series", 50)])
def test_every_design_heeds_its_last_input_and_not_its_batch(design, form, width):
    torch.manual_seed(0)
    x = torch.randn(6, width)
    network = Network(design, form, x.numpy(), 5, 8).eval()
    assert close(network(x[:1]), network(x)[:1])
    assert not torch.equal(network(x), network(x + torch.eye(width)[-1]))


def test_areas_worked_by_hand():
    angle = np.arange(6) * np.pi / 3
    hexagon = shapely.Polygon(np.column_stack([np.cos(angle), np.sin(angle)]))
    rhombus = shapely.Polygon([(-2, 0), (0, 1), (2, 0), (0, -1)])
    detailed = shapely.segmentize(shapely.box(0, 0, 3, 4), 0.1)
    assert diagonal_areas(np.array([hexagon, rhombus, detailed])) == pytest.approx([3**0.5, 4, 12.5])
    shapes = geopandas.GeoSeries([shapely.box(0, 0, 0.01, 0.01), shapely.box(104, 60, 104.01, 60.01)], crs=4326)
    assert areas(shapes, "exact", np.array([True, True])) == pytest.approx([1.113 * 1.106, 0.558 * 1.114], rel=2e-3)
    assert areas(shapes, "diagonals", np.array([False, True]))[1] == pytest.approx(4)


ROWS = {"hour": [8, 8, 20, 3], "origin": [*"aabz"], "destination": [*"abaa"], "rate": [0.25, 0.75, 1, 1]}


@pytest.mark.parametrize(
    ("counts", "arrivals", "departures", "partner"),
    [({"count": [1, 3, 8, 9]}, (1, 8), 4, 11 / 13), ({}, (0.25, 1), 2, 7 / 9)],
)
def test_a_regions_series_worked_by_hand(counts, arrivals, departures, partner):
    transfers = dataset.Transfers.of([ROWS | counts], pd.Index([*"abc"]))
    samples = dataset.series(transfers, np.array([0.0, 1, 2]))
    hourly = samples.x[0, 2:].reshape(24, 6)
    assert samples.owner.tolist() == [0, 1]
    assert samples.x[0, :2] == pytest.approx([0, partner])
    assert hourly[[8, 20], 1] ** 2 == pytest.approx(np.divide(arrivals, sum(arrivals)))
    assert np.flatnonzero(hourly[:, 0]).tolist() == np.flatnonzero(hourly[:, 2]).tolist() == [8]
    assert hourly[0, 3] == pytest.approx(np.log1p(departures))


def test_rows_put_the_target_end_first():
    transfers = dataset.Transfers.of([ROWS], pd.Index([*"ab"]))
    samples = dataset.rows(transfers, np.array([5.0, 7]), "destination", 1)
    assert samples.owner.tolist() == [0, 1]
    assert samples.x[1].tolist() == [7, 5, 8, 0.75]


def test_the_row_split_is_six_to_one_in_each_class_and_scores_count_rows():
    y = np.repeat([0, 1], [70, 14])
    assert [np.bincount(y[mask]).tolist() for mask in row_split(y, 0)] == [[50, 10], [10, 2], [10, 2]]
    first = np.array([0.9, 0.4, 0.45, 0.1])
    scores = row_scores(np.array([0, 0, 1, 1]), np.column_stack([first, 1 - first]))
    assert scores == pytest.approx({"accuracy": 0.75, "macro_f1": (2 / 3 + 4 / 5) / 2, "auc": 0.75})


def written(folder, relabel=lambda labels: labels, reverse=False, times=1, **layout):
    """Empty taxis leave a region round its use's peak hour. The first region has none, and the second one."""
    config, truth = write_city(
        folder, relabel=lambda labels: relabel(labels.assign(fold=(labels.index % 2).astype(str))), **layout
    )
    random, store = np.random.default_rng(0), Store(folder)
    origin = truth[2:].repeat(40)
    hour = (origin.map(PEAK_HOURS).to_numpy() + random.integers(-1, 2, len(origin))) % 24
    rows = pd.DataFrame({"hour": hour, "origin": origin.index, "destination": random.permutation(origin.index)})
    rows.loc[0, "origin"] = "r0001"
    rows = rows.value_counts().sort_index().reset_index()
    rows["rate"] = rows["count"] / rows.groupby(["hour", "origin"])["count"].transform("sum")
    rows["count"] *= times
    with store.drafting("transfers") as draft:
        files = draft.write(pa.Table.from_pandas(rows[::-1] if reverse else rows), "part-0", 500)
        add_metadata(draft, files, {})
        store.commit(draft, Manifest("transfers-1", {}, files))
    return config, store, truth, rows


def city(folder, *arguments, **settings):
    config, store, truth, rows = written(folder, *arguments)
    return train(config.model_copy(update={"attstfn": Attstfn(**{"baselines": []} | settings)}), store), truth, rows


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return city(tmp_path_factory.mktemp("attstfn"), baselines=["att_lstm"])


def test_planted_uses_are_found_and_thin_regions_are_unknown(default):
    outcome, truth, _ = default
    zones, runs = outcome.zones.set_index("region"), {run.name: run for run in outcome.runs}
    assert [run.role for run in outcome.runs] == ["method", "baseline", "control", "control"]
    assert zones["label"][:2].tolist() == ["unknown", "unknown"]
    assert (zones["label"] == truth)[2:].mean() > 0.9
    scored = zones[zones["held_out"]]
    assert runs["attstfn"].metrics["accuracy"] == (scored["label"] == scored["given_label"]).mean()
    assert runs["att_lstm"].metrics["macro_f1"] > 0.75 > 0.6 > runs["coordinates"].metrics["macro_f1"]


def test_the_logged_model_repeats_the_map_from_raw_rows(default):
    outcome, _, rows = default
    stored = model_files.dumps(outcome.runs[0].model)
    judged = model_files.loads(stored)(rows)
    unlabelled = outcome.zones[-8:].set_index("region")
    own = judged.groupby(rows["origin"]).first().loc[unlabelled.index]
    assert own["origin_label"].tolist() == unlabelled["label"].tolist()
    assert own["origin_confidence"].to_numpy() == pytest.approx(unlabelled["confidence"].to_numpy(), abs=1e-5)
    assert b"r0005" not in stored["model.json"]


def test_a_folds_predictions_depend_neither_on_its_labels_nor_on_the_order_of_rows(default, tmp_path):
    def shuffled(labels):
        return labels.assign(label=labels["label"].where(labels["fold"] == "1", np.roll(labels["label"], 2)))

    before, after = (one.zones["confidence"].to_numpy() for one in (default[0], city(tmp_path, shuffled, True)[0]))
    assert after[2:-8:2] == pytest.approx(before[2:-8:2], abs=1e-5)
    assert after[3:-8:2] != pytest.approx(before[3:-8:2], abs=1e-2)


def test_the_row_form_has_a_model_for_each_end_and_reports_both_splits(tmp_path):
    outcome, _, _ = city(tmp_path, forms=["rows", "series"], row_channels=8, row_learning_rate=0.02, max_steps=80)
    metrics, splits = outcome.runs[0].metrics, outcome.tables["splits"].set_index(["end", "split"])["accuracy"]
    for split in ("row", "spatial"):  # the hour tells the origin's use, and nothing tells the destination's
        assert metrics[f"origin_{split}_split_accuracy"] == splits["origin", split] > 0.7
        assert metrics[f"destination_{split}_split_accuracy"] == splits["destination", split] < 0.55
    assert f"{splits['origin', 'row']:.2f} at origins" in outcome.notes[-1]
    assert [(run.name, run.role) for run in outcome.runs[:2]] == [("attstfn", "method"), ("attstfn_series", "baseline")]


def test_the_model_labels_another_city_whatever_the_size_of_its_fleet(default, tmp_path):
    model, maps = default[0].runs[0].model, []
    for times in (1, 10):
        config, store, truth, rows = written(tmp_path / str(times), times=times, count=100, seed=1)
        maps.append(label(config, store, model).zones)
    assert maps[0]["label"][:2].tolist() == ["unknown"] * 2
    assert (maps[0]["label"] == truth.to_numpy())[2:].mean() > 0.9
    assert maps[1]["confidence"][2:].to_numpy() == pytest.approx(maps[0]["confidence"][2:].to_numpy(), abs=1e-4)
    with pytest.raises(CitytideError, match="trained on counts of taxis, and these transfers have rates alone"):
        model(rows.drop(columns="count"))


def test_a_region_of_one_size_has_one_area_in_cities_of_any_extent_and_latitude():
    def city_of(count, lat):
        west, width = np.arange(count) / 10, 0.01 / np.cos(np.radians(lat))
        south = lat + west - west.mean()
        return geopandas.GeoSeries(shapely.box(west, south - 0.005, west + width, south + 0.005), crs=4326)

    first, second = city_of(3, 0), city_of(9, 60)
    expected = areas(first, "diagonals", np.ones(3, bool))[0]
    assert areas(second, "diagonals", np.ones(9, bool), spread_of(first, np.ones(3, bool))) == pytest.approx(expected)


@pytest.mark.parametrize(("widths", "ratio"), [((1, 1.01), 1), ((1, 2), 4)])
def test_areas_carry_over_unless_the_training_regions_were_of_one_size(widths, ratio):
    def boxes(widths):
        west, widths = np.array([0, 0.1]), np.array(widths) / 100
        return geopandas.GeoSeries(shapely.box(west, west, west + widths, west + widths), crs=4326)

    row = {"hour": [0], "origin": ["a"], "destination": ["b"], "rate": [1]}
    transfers, shapes = dataset.Transfers.of([row], pd.Index(["a", "b"])), boxes(widths)
    scales = Scales.of(transfers, shapes, log_areas(shapes, "diagonals", np.ones(2, bool)), "diagonals")
    assert np.exp(np.diff(scales.log_area(transfers, boxes((1, 2))))) == pytest.approx(ratio)
