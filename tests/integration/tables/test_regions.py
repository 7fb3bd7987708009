import geopandas as gpd
import h3
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from cities import LAT, LON, build, dwell, place, records

import citytide
from citytide.udfs.geo.locators import Hexagons, Polygons, Squares, StudyArea
from citytide.udfs.geo.tower_areas import tower_areas

RANDOM = np.random.default_rng(0)
LONS, LATS = place(RANDOM.uniform(-4000, 4000, 500), RANDOM.uniform(-4000, 4000, 500))


def box(west, east, south=-500, north=500):
    return shapely.box(*place(west, south), *place(east, north))


def shapes(path, geometry, crs="EPSG:4326", **columns):
    gpd.GeoDataFrame(columns, geometry=geometry, crs="EPSG:4326").to_crs(crs).to_file(path)
    return path


@pytest.mark.parametrize("kind", [Squares, Hexagons])
def test_a_position_lies_in_the_polygon_of_its_region(kind):
    locator = kind(250 if kind is Squares else 9, (LON, LAT), StudyArea())
    ids = locator.locate(LONS, LATS).cast(pa.string())
    assert shapely.distance(locator.geometries(ids), shapely.points(LONS, LATS)).max() < 1e-7
    assert locator.resolve(pa.array([ids[0].as_py(), "12"])).to_pylist() == [ids[0].as_py(), None]


def test_squares_count_from_the_origin_of_the_utm_zone():
    # The zone's central meridian has easting 500,000; 0.01° of latitude is 1,105 m.
    north, south = (Squares(250, (117.5, lat), StudyArea()) for lat in (0.5, -0.5))
    assert north.locate(np.array([117.0001]), np.array([0.01])).to_pylist() == ["50N_2000_4"]
    assert south.locate(np.array([116.9999]), np.array([-0.01])).to_pylist() == ["50S_1999_39995"]
    square = gpd.GeoSeries(north.geometries(pa.array(["50N_2000_4"])), crs=4326).to_crs(32650)
    assert square.total_bounds == pytest.approx([500_000, 1000, 500_250, 1250], abs=1e-3)


def test_hexagons_are_those_of_h3():
    found = Hexagons(9, (LON, LAT), StudyArea()).locate(np.append(LONS, np.nan), np.append(LATS, np.nan))
    assert found.to_pylist() == [*(h3.latlng_to_cell(lat, lon, 9) for lon, lat in zip(LONS, LATS, strict=True)), None]


def test_a_tower_area_holds_the_positions_nearest_to_its_tower():
    east, north = RANDOM.uniform(-5000, 5000, (2, 40))
    names = pa.array([f"t{i:02}" for i in range(40)] + ["twin of t00"])
    locator = tower_areas(names, *place(np.append(east, east[0] + 2), np.append(north, north[0])), StudyArea())
    x, y = RANDOM.uniform(-3000, 3000, (2, 300))
    nearest = np.hypot(x[:, None] - east, y[:, None] - north).argmin(axis=1)
    assert locator.locate(*place(x, y)).to_pylist() == names.take(nearest).to_pylist()
    assert locator.resolve(pa.array(["twin of t00", "nowhere"])).to_pylist() == ["t00", None]


def test_the_first_of_overlapping_polygons_takes_a_position():
    locator = Polygons(pa.array(["b", "a"]), np.array([box(0, 2000), box(1000, 3000)]), StudyArea())
    east = np.array([500, 1500, 1500, 2500, 9000, np.nan])
    assert locator.locate(*place(east, 0 * east)).to_pylist() == ["b", "a", "a", "a", None, None]


def test_boundary_and_exclude_leave_stays_without_a_region(spark, tmp_path):
    settings = {
        "boundary": shapes(tmp_path / "city.geojson", [box(-1000, 7000)]),
        "exclude": shapes(tmp_path / "lake.gpkg", [box(2000, 4000)], "EPSG:3857"),
    }
    rows = records({east: dwell(8, 10, east) for east in (0, 3000, 6000, 9000)})
    output = build(tmp_path, "regions", settings=settings, signalling=rows)
    stays = citytide.read(output, "stays").sort_values("lon")
    assert stays["region"].notna().tolist() == [True, False, True, False]
    assert gpd.read_parquet(output / "features" / "regions")["region"].tolist() == stays["region"].dropna().tolist()


@pytest.fixture
def zones(spark, tmp_path):
    polygons = [box(east, east + 1000) for east in (0, 1000, 2000, 3000)]
    return {"regions": {"path": shapes(tmp_path / "zones.shp", polygons, "EPSG:4547", TAZ=[1, 2, 3, 4]), "id": "TAZ"}}


def labels_of(output):
    return {row.region: (row.label, round(row.share, 2)) for row in citytide.read(output, "labels").itertuples()}


def test_a_region_takes_the_label_that_covers_more_than_half_of_it(tmp_path, zones):
    parcels = [box(0, 300), box(300, 600), box(600, 1400), box(1000, 1400), box(1900, 3500)]
    plan = shapes(tmp_path / "plan.gpkg", parcels, "EPSG:32650", label=["R1", "R2", "B1", "B1", "it's; --"])
    output = build(tmp_path, "labels", settings=zones | {"label_map": {"homes": ["R1", "R2"]}}, labels=plan)
    assert labels_of(output) == {"1": ("homes", 0.6), "3": ("it's; --", 1)}


def test_points_label_a_region_by_majority(tmp_path, zones):
    points = [("a", 100), ("a", 200), ("b", 300), ("a", 1100), ("b", 1200), ("b", 3500), ("b", 9000)]
    plan = pd.DataFrame([(label, *place(east)) for label, east in points], columns=["label", "lon", "lat"])
    assert labels_of(build(tmp_path, "labels", settings=zones, labels=plan)) == {"1": ("a", 0.67), "4": ("b", 1)}


def test_labels_by_id_keep_their_folds(tmp_path, zones):
    plan = pd.DataFrame({"TAZ": [1, 2, 3, 77], "label": ["a", None, "b", "b"], "fold": [0, 0, 1, 1]})
    labels = citytide.read(build(tmp_path, "labels", settings=zones, labels=plan), "labels")
    assert labels[["region", "label", "fold"]].to_numpy().tolist() == [["1", "a", "0"], ["3", "b", "1"]]


@pytest.mark.parametrize(
    ("regions", "labels", "message"), [([1, 1], ["a", "b"], "two labels"), (["z1"], ["a"], "labels no region")]
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, zones, regions, labels, message):
    with pytest.raises(citytide.CitytideError, match=message):
        build(tmp_path, "labels", settings=zones, labels=pd.DataFrame({"region": regions, "label": labels}))


def test_records_that_miss_the_regions_stop_the_run(tmp_path, zones):
    with pytest.raises(citytide.CitytideError, match=r"signalling\.parquet.* overlap"):
        build(tmp_path, "stays", settings=zones, signalling=records({"a": dwell(8, 10, 300_000)}))
