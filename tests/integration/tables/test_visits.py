import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from cities import at, build, configure, place

import citytide
from citytide.conf.errors import CitytideError
from citytide.planning.plan import make_plan
from citytide.storage.store import Store
from citytide.udfs.aggregates.categories import themes
from citytide.udfs.aggregates.poi_visits import Lattice, PoiIndex, count_visits, learn_prior

LATTICE = Lattice(*place(0), 200)


def index_of(xy, category, weight, by_region):
    return PoiIndex.of(*LATTICE.steps(*place(*xy.T)), category, weight, np.asarray(by_region, np.float32))


def test_categories_are_cut_or_mapped():
    names = ["餐饮服务;中餐厅;川菜", "餐饮服务\uff1b咖啡厅", " 购物服务 ; 超市|餐饮服务;快餐厅", "bar", " ", None]
    table = {"餐饮服务": "food", "餐饮服务;咖啡厅": "coffee", "ba": "nothing"}

    def cut(level, table):
        return themes(pa.array(names), level, ";", table).to_pylist()

    assert cut(1, {}) == ["餐饮服务", "餐饮服务", "购物服务", "bar", None, None]
    assert cut(2, {}) == ["餐饮服务;中餐厅", "餐饮服务;咖啡厅", "购物服务;超市", "bar", None, None]
    assert cut(None, {})[0] == names[0]
    assert cut(1, table) == ["food", "coffee", "购物服务", "bar", None, None]


def test_matching_agrees_with_comparing_every_end_to_every_poi():
    random = np.random.default_rng(0)
    pois, category, weight = random.uniform(-700, 700, (150, 2)), random.integers(3, size=150), random.random(150)
    xy = random.integers(-45, 45, (400, 2)) * 25.0  # on the lattice, and some out of any POI's range
    xy[:20] = np.nan
    region, hour, amount = random.integers(4, size=400), random.integers(168, size=400), random.integers(1, 4, 400)
    prior, by_region = random.random((24, 3)), np.array([[1, 2, 0], [0, 0, 0], [5, 1, 1], [0, 0, 3]])
    expected = np.zeros((4, 168, 3))
    for i in range(400):
        nearness = np.nan_to_num(1 - ((pois - xy[i]) ** 2).sum(axis=1) / 200**2).clip(0) ** 4
        pull = np.bincount(category, weight * nearness, 3)
        odds = (pull if pull.any() else by_region[region[i]]) * prior[hour[i] % 24]
        expected[region[i], hour[i]] += amount[i] * odds / (odds.sum() or 1)
    ends = LATTICE.ends(region, *place(*xy.T), hour, amount)
    regions, visits = count_visits(index_of(pois, category, weight, by_region), ends, prior)
    assert regions.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(visits, expected, atol=1e-4)


def test_the_prior_finds_when_each_category_is_visited():
    random = np.random.default_rng(0)
    pois, category = random.uniform(0, 3000, (1200, 2)), np.arange(1200) % 3 // 2  # two offices to a bar
    rates = {10: np.array([9, 1]), 22: np.array([1, 4])}
    visited = [random.choice(1200, 20_000, p=rate[category] / rate[category].sum()) for rate in rates.values()]
    xy = pois[np.concatenate(visited)] + random.normal(0, 62, (40_000, 2))
    ends = LATTICE.ends(np.zeros(40_000, int), *place(*xy.T), np.repeat(list(rates), 20_000), np.ones(40_000))
    prior = learn_prior(index_of(pois, category, np.ones(1200), [[800, 400]]), ends)
    for hour, rate in rates.items():
        assert prior[hour] / prior[hour].sum() == pytest.approx(rate / rate.sum(), abs=0.03)


def two_regions(folder):
    boxes = [shapely.box(*place(east, -500), *place(east + 1000, 500)) for east in (0, 1000)]
    geopandas.GeoDataFrame({"id": ["west", "east"]}, geometry=boxes, crs=4326).to_file(folder / "regions.geojson")
    return {"regions": {"path": folder / "regions.geojson", "id": "id"}, "quality": {"check_rhythm": False}}


def visits_of(output):
    """{(region, hour of the week, category): visits}"""
    names, rows = Store(output).committed("visits").metadata["categories"], citytide.read(output, "visits")
    return {
        (region, cell // len(names), names[cell % len(names)]): round(float(x[cell]), 2)
        for region, x in zip(rows["region"], rows["x"], strict=True)
        for cell in np.flatnonzero(x).tolist()
    }


def test_ends_go_to_shapes_in_range_even_across_a_border_and_holidays_are_left_out(spark, tmp_path):
    def shape(east):
        return shapely.Point(place(east)).buffer(1e-4).wkt

    names = ["shop;mall", "shop;kiosk", "bar;pub", "park", None]
    pois = pd.DataFrame({"category": names, "geometry": [shape(east) for east in (100, 120, 1050, 500, 700)]})
    hours = [32.5, 32.5 + 168, 32 * 24 + 8.5]  # two Tuesdays, and the Qingming holiday
    trips = pd.DataFrame({"start": map(at, hours), "end": [at(hour + 1) for hour in hours], "count": [2, 3, 50]})
    trips[["origin_lon", "origin_lat", "destination_lon", "destination_lat"]] = *place(150), *place(950)
    output = build(tmp_path, "visits", settings=two_regions(tmp_path), trips=trips, pois=pois)
    counts = citytide.read(output, "pois").to_numpy().tolist()
    assert counts == [["east", "bar", 1], ["west", "park", 1], ["west", "shop", 2]]
    assert visits_of(output) == {("west", 32, "shop"): 5, ("west", 33, "bar"): 5}


def test_ids_and_counts_serve_without_coordinates_and_rare_categories_are_pooled(spark, tmp_path):
    pois = pd.DataFrame(
        [("west", "shop", 8), ("east", "bar", 2), ("east", "gym", 1), ("nowhere", "zoo", 99)],
        columns=["region", "category", "count"],
    )
    trips = pd.DataFrame({"start": [at(9.5)] * 4, "origin": "west", "destination": "east"})
    settings = two_regions(tmp_path) | {"visits": {"max_categories": 2}}
    output = build(tmp_path, "visits", settings=settings, trips=trips, pois=pois)
    assert visits_of(output) == {("west", 9, "shop"): 4, ("east", 9, "other"): 4}
    with pytest.raises(CitytideError, match=r"pois\.parquet has no POI"):
        build(tmp_path, "pois", settings=settings, trips=trips, pois=pois[3:])


def test_a_city_without_pois_or_timed_trips_skips_tp2e(tmp_path):
    trips = pd.DataFrame({"start": [at(9)], "origin": "west", "destination": "east"})
    pois = pd.DataFrame({"region": ["west"], "category": "shop"})
    flows = pd.DataFrame({"region": ["west"], "weekday": 0, "hour": 9, "arrivals": 1, "departures": 1})
    for inputs, reason in (
        ({"trips": trips}, "needs pois"),
        ({"trips": trips.drop(columns="start"), "pois": pois}, "`start` or `end`"),
        ({"flows": flows, "pois": pois}, "signalling, taxis or trips"),
    ):
        config = citytide.load_config(configure(tmp_path, two_regions(tmp_path), **inputs))
        assert "tp2e" not in make_plan(config, [])
        with pytest.raises(CitytideError, match=reason):
            make_plan(config, ["tp2e"])
