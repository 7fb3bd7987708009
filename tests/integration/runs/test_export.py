import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import yaml
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from published import FORMULA, ODD, write_results

import citytide
from citytide.cli import main
from citytide.report.charts import picture


@pytest.fixture
def config(tmp_path):
    return write_results(tmp_path / "out")


@pytest.mark.parametrize("name", ["地图.gpkg", "a.geojson", "a b.shp"])
@pytest.mark.parametrize("crs", ["wgs84", 4547])
def test_gis_files_read_back(config, tmp_path, name, crs):
    found, result = (
        geopandas.read_file(citytide.export(config, "ufai", tmp_path / name, crs=crs)),
        citytide.read(config.output, "ufai"),
    )
    assert found.crs.to_epsg() == (4326 if crs == "wgs84" else crs)
    pd.testing.assert_frame_equal(found.drop(columns="geometry"), result.drop(columns="geometry"))
    assert shapely.hausdorff_distance(found.to_crs(4326).geometry.array, result.geometry.array).max() < 1e-7


def test_gcj02_lies_where_chinese_maps_put_it(config, tmp_path):
    found = geopandas.read_file(citytide.export(config, "ufai", tmp_path / "a.geojson", crs="GCJ-02"))
    east, north = found.total_bounds[:2] - (116, 40)
    assert 0.005 < east < 0.007 and 0.0005 < north < 0.002  # some 500 m east and 150 m north, around Beijing


def test_a_spreadsheet_gets_text_and_no_formula(config, tmp_path):
    path = citytide.export(config, "ufai", tmp_path / "a.csv")
    rows = pd.read_csv(path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf") and set(rows["label"]) == {
        "work",
        f"'{FORMULA}",
        "unknown",
        ODD,
    }
    assert rows.loc[0, ["lon", "lat"]].tolist() == [116.005, 40.005]
    assert shapely.from_wkt(rows.loc[0, "WKT"]).bounds == (116, 40, 116.01, 40.01)
    assert len(pd.read_csv(citytide.export(config, "tp2e", tmp_path / "b.csv", at=21))) == 3
    assert pd.read_csv(citytide.export(config, "embedding_flows", tmp_path / "c.csv"))["trips"].sum() == 1545


def test_a_shapefile_keeps_every_column_of_fusion(fused_city, tmp_path):
    found = geopandas.read_file(citytide.export(fused_city, "fusion", tmp_path / "a.shp"))
    result = citytide.read(fused_city.output, "fusion")
    assert (
        len(found.columns) == len(result.columns) and found["reasons"].fillna("").tolist() == result["reasons"].tolist()
    )
    np.testing.assert_allclose(found["p_resident"], result["p_residential"], atol=1e-12)


def test_pictures(config, tmp_path, monkeypatch):
    svg = citytide.export(config, "ufai", tmp_path / "a.svg").read_text()
    assert "&lt;script&gt;夜市" in svg and "<script" not in svg and "1 km" in svg
    pixels = imread(citytide.export(config, "embedding", tmp_path / "a.png", at="weekday"))[::4, :2700:4, :3]
    areas = [(abs(pixels - to_rgb(colour)).max(axis=2) < 0.01).sum() for colour in ("#E69F00", "#0072B2")]
    assert areas[0] / areas[1] == pytest.approx(10 / 6, rel=0.02)
    monkeypatch.setattr(picture.font_manager, "findSystemFonts", list)
    with pytest.raises(citytide.CitytideError, match="fonts-noto-cjk"):
        citytide.export(config, "ufai", tmp_path / "b.png")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ufai mine.gpkg", "mine.gpkg exists. Choose another name, or add --replace"),
        ("ufai mine.shp", "mine.dbf exists"),
        ("ufai a.kml", "End it in .gpkg"),
        ("ufia a.csv", "did you mean 'ufai'"),
        ("stays a.csv", "unknown result 'stays'"),
        ("ufai a.gpkg --crs EPSG:1", "no coordinate system"),
        ("tp2e a.png", "an hour from 0 to 23"),
        ("embedding a.csv --at 9", "weekday or weekend"),
        ("embedding_flows a.gpkg", "Export it as .csv"),
    ],
)
def test_mistakes_get_one_line_and_harm_nothing(config, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "CITY.yaml").write_text(yaml.dump({"timezone": "UTC"}))
    for name in ("mine.gpkg", "mine.dbf"):
        (tmp_path / name).write_text("mine")
    assert main(["export", "CITY.yaml", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_text() for path in tmp_path.glob("[am]*.*")] == ["mine", "mine"]
