"""The tables that the embedding reads: nodes, their POIs, and the graph of trips between them."""

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from cities import build, place, trips_of

import citytide
from citytide.conf.errors import CitytideError
from citytide.udfs.geo.catchments import group_squares


def test_groups_agree_with_measuring_every_square_to_every_stop():
    stops = np.unique(np.random.default_rng(0).integers(-8, 20, (25, 2)), axis=0)
    names = [f"50N_{x}_{y}" for x, y in stops]
    found = dict(zip(*group_squares(pa.array(names * 2), 3.5, 2).to_pydict().values(), strict=True))
    for x in range(-13, 25):
        for y in range(-13, 25):
            far = dict(zip(names, np.hypot(*(stops - (x, y)).T), strict=True))
            nearest = [distance for distance in sorted(far.values())[:2] if distance <= 3.5]
            group = found.pop(f"50N_{x}_{y}", "")
            assert sorted(far[name] for name in group.split("+") if name) == nearest
            assert group.split("+") == sorted(group.split("+"))
    assert not found


def test_edges_between_groups_of_squares(spark, tmp_path):
    stops = pd.DataFrame([place(0), place(3000), place(6000)], columns=["lon", "lat"])
    trips = trips_of(
        [
            ("a", 17.5, 18.5, 3200, 200),  # home again, after 9 hours
            ("b", 8, 8.25, 0, 3000),
            ("a", 8, 8.5, 200, 3200),
            ("b", 12, 13, 6000, 1500),  # leaves from elsewhere, for a place that no stop serves
            ("a", 5 * 24 + 1, 5 * 24 + 1.5, 200, 6000),  # Saturday here, but still Friday in UTC
        ]
    )
    pois = pd.DataFrame([("bar", *place(east)) for east in (100, 250, 1500, 3000)], columns=["category", "lon", "lat"])
    lake = tmp_path / "lake.geojson"
    geopandas.GeoSeries([shapely.box(*place(-900, -900), *place(-150, 900))], crs=4326).to_file(lake)
    output = build(tmp_path, "od", "node_pois", settings={"exclude": lake}, trips=trips, stops=stops, pois=pois)

    nodes = citytide.read(output, "nodes").sort_values("lon")
    name = dict(zip(nodes["region"], "WME", strict=True))
    assert nodes["km2"].iloc[1:].tolist() == pytest.approx([0.81, 0.81], rel=0.01)  # 81 squares lie within five
    assert 0.45 < nodes["km2"].iloc[0] < 0.65
    assert citytide.read(output, "node_pois").set_index("region")["count"].rename(name).to_dict() == {"W": 2, "M": 1}
    od = citytide.read(output, "od")
    od.index = od["day_type"] + " " + od["origin"].map(name) + od["destination"].map(name)
    expected = {
        "weekday MW": [1, 3, 60, 0, np.nan, 0, 0],
        "weekday WM": [2, 3, 22.5, 1, 540, 0, 2],
        "weekend WE": [1, 5.8, 30, 0, np.nan, 1, 0],
    }
    found = od.sort_index()[["count", "km", "minutes", "dwelt", "dwell_minutes", "from_00", "from_06"]]
    assert found.index.tolist() == list(expected)
    np.testing.assert_allclose(found, list(expected.values()), rtol=1e-3)


def test_counted_trips_between_regions_have_one_day_type(spark, tmp_path):
    west, east = "50N_1700_17600", "50N_1704_17600"
    trips = pd.DataFrame({"origin": [west, west, west], "destination": [east, east, west], "count": [5, 2, 3]})
    stops = pd.DataFrame([place(0)], columns=["lon", "lat"])
    attributes = pd.DataFrame({"region": [west, west, "elsewhere"], "category": "homes", "count": [1, 2, 4]})
    output = build(tmp_path, "od", "support", "attributes", trips=trips, stops=stops, attributes=attributes)
    od = citytide.read(output, "od").set_index("destination").loc[[east, west]]
    assert od["day_type"].tolist() == ["all", "all"] and od["count"].tolist() == [7, 3] and od["minutes"].isna().all()
    assert od["km"].tolist() == pytest.approx([1, 0.13], rel=0.01)
    assert citytide.read(output, "support").set_index("region")["events"].to_dict() == {west: 13, east: 7}
    assert citytide.read(output, "attributes").to_numpy().tolist() == [[west, "homes", 3]]
    with pytest.raises(CitytideError, match="describes no region"):
        build(tmp_path, "attributes", trips=tmp_path / "trips.parquet", attributes=attributes[2:])
