"""Small inputs: workbooks, shapes and tables of counts."""

import shutil
from datetime import datetime

import geopandas as gpd
import openpyxl
import pytest
import shapely

from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.storage.reading import open_input

SQUARE = shapely.box(114.0, 22.5, 114.1, 22.6)
PLAN = gpd.GeoDataFrame({"TAZ": [12.0], "用途": ["居住用地"]}, geometry=[SQUARE], crs=4326)


def opened(name, path, zone="Asia/Shanghai", regions=None, **settings):
    given = {"path": str(path), **settings}
    config = {"regions": given} if name == "regions" else {"inputs": {name: given}, "regions": regions or {"h3": 9}}
    return open_input(load_config({"timezone": zone, **config}), name)


@pytest.fixture
def read(tmp_path):
    def rows(name, content, **settings):
        (path := tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return opened(name, path, **settings).table().to_pydict()

    return rows


def is_square(shape):
    return shapely.equals_exact(shape.normalize(), SQUARE.normalize(), 1e-7)


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson", "a.fgb", "a.parquet", "zip", "no cpg"])
def test_shapes_in_any_format_and_system(tmp_path, name):
    plan, path = PLAN.to_crs(4547), tmp_path / name
    if name == "a.parquet":
        plan.rename_geometry("outline").to_parquet(path)
    elif "." in name:
        plan.to_file(path)
    else:
        path.mkdir()
        plan.to_file(path / "a.shp", encoding="gbk")
        (path / "a.cpg").unlink()
        path = shutil.make_archive(path, "zip", tmp_path, name) if name == "zip" else path
    labels = opened("labels", path, columns={"label": "用途"}).geo()
    assert labels["label"].tolist() == ["居住用地"]
    assert is_square(labels.geometry[0])
    assert opened("regions", path, id="TAZ").table()["region"].to_pylist() == ["12"]


@pytest.mark.parametrize(
    ("lost", "message"), [(".prj", r"no \.prj.*`crs"), (".shx", r"no \.shx"), (".dbf", r"no \.dbf")]
)
def test_a_shapefile_that_lacks_a_part(tmp_path, lost, message):
    PLAN.to_file(path := tmp_path / "a.shp")
    path.with_suffix(lost).unlink()
    with pytest.raises(CitytideError, match=message):
        opened("regions", path)
    if lost == ".prj":
        assert is_square(opened("regions", path, crs=4326).geo().geometry[0])


def test_one_layer_among_several_is_never_guessed(tmp_path):
    for layer in ("old", "new"):
        PLAN.assign(use=layer).to_file(tmp_path / "a.gpkg", layer=layer)
    with pytest.raises(CitytideError, match="more than one layer"):
        opened("labels", tmp_path / "a.gpkg")
    assert opened("labels", tmp_path / "a.gpkg", layer="new").table()["label"].to_pylist() == ["new"]


@pytest.mark.parametrize(
    "content",
    [
        f'region,WKT\n7,"{SQUARE.wkt}"\n',
        f"region;geom\n7;{SQUARE.wkb_hex}\n",
        "7,114.1,22.5,114.1,22.6,114,22.6,114,22.5\n",
        "key,y1,x1,y2,x2,y3,x3,y4,x4,y5,x5\n7,22.5,114.1,22.6,114.1,22.6,114,22.5,114,,\n",
    ],
)
def test_regions_from_text(read, content):
    regions = read("regions", content)
    assert regions["region"] == ["7"]
    assert is_square(shapely.from_wkb(regions["geometry"][0]))


def test_a_bow_tie_is_mended(read):
    shape = shapely.from_wkb(read("regions", 'id,wkt\n1,"POLYGON((0 0,2 2,2 0,0 2,0 0))"')["geometry"][0])
    assert shape.is_valid and shape.area == 2


def test_points_come_from_shapes_too(tmp_path):
    gpd.GeoDataFrame({"id": ["007"]}, geometry=[shapely.Point(500_000, 0)], crs=4547).to_file(tmp_path / "a.gpkg")
    towers = opened("towers", tmp_path / "a.gpkg").table().to_pylist()
    assert towers == [{"tower": "007", "lon": pytest.approx(114), "lat": pytest.approx(0)}]


def test_a_workbook_with_notes_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("基站")
    tower = [4301, "012", 116.4102445, 39.9164043, datetime(2019, 3, 4)]
    for row in (["基站表"], [], ["LAC", "CI", "经度", "纬度", "valid from"], tower, [], [1, 2, 0, 0]):
        sheet.append(row)
    book.save(path := tmp_path / "towers.xlsx")
    assert opened("towers", path, crs="GCJ-02").table().to_pydict() == {
        "tower": ["4301-012", "1-2"],
        "lon": pytest.approx([116.404, 0], abs=1e-6),
        "lat": pytest.approx([39.915, 0], abs=1e-6),
        "valid_from": [1_551_628_800, None],
    }
    sheet.append([1, 3, "east", 39])
    book.save(path)
    with pytest.raises(CitytideError, match="row 7: `lon` is 'east'"):
        opened("towers", path).table()


@pytest.mark.parametrize(
    ("zone", "encoding", "words"),
    [
        *(("Asia/Shanghai", encoding, ["居住", "商业服务业", "工业"]) for encoding in ("utf-8", "gbk", "utf-16")),
        *(
            ("Asia/Shanghai", "gbk", [word])
            for word in ("住宅", "学校", "居住", "商业", "餐饮服务", "绿地", "公园", "办公")
        ),
        *(("Europe/Paris", encoding, ["Café", "Bäckerei", "École"]) for encoding in ("utf-8", "cp1252")),
        ("Asia/Shanghai", "utf-8", ["Nuë Lünö-Riçbésâ"]),
        ("Asia/Shanghai", "utf-8", ["парк", "25°"]),
        *(("Europe/Berlin", "cp1252", [word]) for word in ("Büro", "Grünfläche", "Café", "Bäckerei", "Straße")),
        ("Asia/Tokyo", "cp932", ["住宅地", "公園"]),
        ("Asia/Seoul", "cp949", ["공원"]),
        ("Europe/Moscow", "cp1251", ["парк"]),
        ("Europe/Warsaw", "cp1250", ["usługi"]),
    ],
)
def test_one_word_in_the_countrys_code_page_is_read_rightly(read, zone, encoding, words):
    content = "region,label\n" + "".join(f"{i},{word}\n" for i, word in enumerate(words))
    assert read("labels", content.encode(encoding), zone=zone)["label"] == words


@pytest.mark.parametrize(
    ("zone", "encoding", "word"), [("Europe/Berlin", "gbk", "绿地"), ("Asia/Shanghai", "cp1252", "Café")]
)
def test_another_countrys_code_page_needs_its_name(read, zone, encoding, word):
    content = f"region,label\n1,{word}\n".encode(encoding)
    with pytest.raises(CitytideError, match="set `encoding`"):
        read("labels", content, zone=zone)
    assert read("labels", content, zone=zone, encoding=encoding)["label"] == [word]


def test_a_merged_cell_labels_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["region", "label"], [1, "work"], [2], [3]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(path := tmp_path / "a.xlsx")
    assert opened("labels", path).table()["label"].to_pylist() == ["work", "work", None]


def test_labels_by_the_regions_own_id(read):
    labels = read("labels", 'Code,label\n1.0,"two\nlines"\n02,\n3,NA\n', regions={"path": "a.shp", "id": "code"})
    assert labels == {"label": ["two\nlines", None, "NA"], "region": ["1", "02", "3"]}


@pytest.mark.parametrize(
    ("counts", "decimal", "expected"),
    [
        (["1.234", "2,5"], None, [1234, 2.5]),
        (["1,234", "2,5"], None, [1.234, 2.5]),
        (["1,234", "2.5", "1,234,567.5"], None, [1234, 2.5, 1234567.5]),
        (["1 234,5", "0,125"], None, [1234.5, 0.125]),
        (["1,234", "7"], ".", [1234, 7]),
    ],
)
def test_thousands_and_fractions(read, counts, decimal, expected):
    content = "region;category;count\n" + "".join(f"1;a;{count}\n" for count in counts)
    assert read("attributes", content, decimal=decimal)["count"] == expected


def test_a_zoning_code_is_not_taken_for_a_region(read):
    assert read("labels", "zone,label,x,y\nR2,homes,114,22\n") == {"label": ["homes"], "lon": [114], "lat": [22]}


def test_weekdays_and_hours_in_words(read):
    flows = read("flows", "region,weekday,hour,inflow,outflow\n1,Sun,07:00,1.5,2\n1,0,23.0,0,0\n")
    assert (flows["weekday"], flows["hour"], flows["arrivals"]) == ([6, 0], [7, 23], [1.5, 0])


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("attributes", "region;category;count\n1;a;1,234\n", {}, "fraction or thousands"),
        ("flows", "region,weekday,hour,arrivals,departures\n1,7,0,1,1\n", {}, "line 2: `weekday` is '7'"),
        ("pois", "region,category,count\n1,a,\n1,a,many\n", {}, "line 3: `count` is 'many'"),
        ("labels", 'region,label\n1,"a\nb"\n,c\n', {}, "line 4: `region` is empty"),
        ("labels", 'region,label\n1,a\n2,"b\n3,c\n', {}, "line 3: a quote opens"),
        ("stops", "lon,lat\n40.75,-73.98\n", {"zone": "America/New_York"}, "swapped"),
        ("stops", "x,y\n2490000,500000\n", {"crs": 4547}, "swapped"),
        ("stops", "x,y\n114,22\n", {"crs": 4547}, "look like degrees"),
        ("stops", "x,y\n114,22\n", {"crs": "mars"}, "not a known map coordinate system"),
        ("stops", "x,y\n114,22\n", {"columns": {"stop": "nom"}}, "no column 'nom'"),
        ("stops", "x,y\n114,22\n", {"columns": {"long": "x"}}, "did you mean 'lon'"),
    ],
)
def test_faults_are_named(read, name, content, settings, message):
    with pytest.raises(CitytideError, match=message):
        read(name, content, **settings)


def test_a_header_alone_is_an_empty_table(read):
    assert read("towers", "tower,lon,lat,valid_to\n") == {"tower": [], "lon": [], "lat": [], "valid_to": []}


@pytest.mark.parametrize(
    ("name", "file", "columns", "roles"),
    [
        ("regions", "chengdu/hexagon_grid_table.csv", None, "region geometry"),
        ("trips", "manhattan/od.csv", None, "origin destination count"),
        ("pois", "manhattan/pois.csv", None, "category region count"),
        ("attributes", "manhattan/landuse.csv", None, "region category count"),
        ("labels", "san-francisco/landuse.csv", {"label": "use2"}, "label region fold"),
        ("pois", "san-francisco/venues.csv", None, "category lon lat"),
        ("pois", "san-francisco/osm_amenities.csv", None, "category lon lat"),
    ],
)
def test_real_tables(real_data, name, file, columns, roles):
    table = opened(name, real_data / file, "UTC", **({"columns": columns} if columns else {})).table()
    assert table.column_names == roles.split()
    assert len(table) == len((real_data / file).read_bytes().splitlines()) - 1


def test_real_shapes(real_data):
    zones = opened("regions", real_data / "san-francisco/zones", "America/Los_Angeles").geo()
    assert zones["region"].nunique() == 981
    assert zones.contains(shapely.Point(-122.4194, 37.7793)).sum() == 1  # City Hall
    assert len(opened("regions", real_data / "manhattan/regions.geojson", "America/New_York").geo()) == 180
