"""`presence` and `flows` in the forms that operators and agencies deliver, and shares of use in `labels`."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from cities import at, build, configure, place

import citytide
from citytide.check import check

pytestmark = pytest.mark.usefixtures("spark")
PLACES = pd.DataFrame(
    [("01", *place(100, 100)), ("02", *place(300, 100)), ("03", *place(1500, 100))], columns=["id", "lon", "lat"]
)


@pytest.fixture
def zones(tmp_path):
    boxes = [shapely.box(*place(x, 0), *place(x + 1000, 1000)) for x in (0, 1000)]
    gpd.GeoDataFrame({"region": ["a", "b"]}, geometry=boxes, crs=4326).to_file(tmp_path / "zones.gpkg")
    return {"regions": {"path": tmp_path / "zones.gpkg", "id": "region"}}


def snapshots(minutes, hours=48, jitter_s=0):
    """Each of the places has 100 people times its number, and 10 more in the second half of each hour."""
    time = np.arange(0, hours, minutes / 60)
    rows = [
        (own, at(hour + jitter_s * n / 3600), 100 * (n + 1) + 10 * (hour % 1 >= 0.5))
        for n, own in enumerate(PLACES["id"])
        for hour in time
    ]
    return pd.DataFrame(rows, columns=["tower", "time", "people"])


@pytest.mark.parametrize(
    ("minutes", "jitter_s", "extra"), [(60, 0, 0), (15, 0, 5), (10, 70, 5), (60, 600, 0), (180, 0, 0)]
)
def test_people_present_add_up_over_places_and_not_over_time(tmp_path, zones, minutes, jitter_s, extra):
    rows = snapshots(minutes, jitter_s=jitter_s).merge(PLACES, left_on="tower", right_on="id")
    output = build(tmp_path, "people_present", settings=zones, presence=rows[["lon", "lat", "time", "people"]])
    present = citytide.read(output, "people_present").groupby("region")["present"]
    assert present.size().tolist() == [48, 48]
    assert [*present.min(), *present.max()] == pytest.approx([300 + 2 * extra, 300 + extra] * 2)


def test_presence_by_tower_on_a_grid_grows_by_the_day_and_hides_the_few(tmp_path):
    rows = snapshots(60).assign(people=lambda rows: rows["people"].where(rows["tower"] != "03", 14))
    rows = rows.assign(
        date=rows["time"].dt.tz_convert("Asia/Shanghai").dt.date,
        hour=rows["time"].dt.tz_convert("Asia/Shanghai").dt.hour,
    )
    (tmp_path / "days").mkdir()
    for day, own in rows.groupby("date"):
        for path in (tmp_path / "days").iterdir():
            path.unlink()
        own[["tower", "date", "hour", "people"]].to_csv(tmp_path / "days" / f"{day}.csv", index=False)
        config = configure(
            tmp_path, {"regions": {"grid_m": 1000}}, presence=tmp_path / "days", towers=tmp_path / "t.csv"
        )
        if not (tmp_path / "t.csv").exists():
            PLACES.to_csv(tmp_path / "t.csv", index=False)
        output = citytide.run(config, "region_weeks", "support")
    weeks = citytide.read(output, "region_weeks")
    assert np.stack(weeks["x"]).sum(axis=0).tolist() == [314] * 48 + [0] * 120
    support = citytide.read(output, "support").merge(weeks, on="region")
    assert (support["may_list"] == (support["support"] >= 15)).all() and not support["may_list"].all()
    assert not support["is_varied"].any()


def test_every_hour_has_its_people_whatever_the_step_or_the_clock(tmp_path, zones):
    back = pd.date_range("2019-10-26", "2019-10-28", freq="h", tz="Europe/Berlin", inclusive="left")
    cases = {
        "time": pd.date_range("2019-03-04", periods=32, freq="90min"),
        "Time": back.tz_localize(None),  # with 02:00 twice
        "hour": range(1, 24, 3),
    }
    for column, times in cases.items():
        rows = pd.DataFrame({"region": "a", column: times, "count": 100, "day_type": "weekend"})
        output = build(
            tmp_path / column, "people_present", settings=zones | {"timezone": "Europe/Berlin"}, presence=rows
        )
        assert citytide.read(output, "people_present")["present"].tolist() == pytest.approx([100] * 48), column


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            pd.concat([snapshots(60).query("tower == '01'"), snapshots(15).query("tower == '02'")]),
            "every 15 and others every 60",
        ),
        (snapshots(720, 240), "about every 12 hours"),
        (pd.DataFrame({"tower": "01", "weekday": 0, "hour": range(1, 25), "count": 9}), "from 1 to 24"),
    ],
)
def test_check_refuses_the_presence_that_a_run_does(tmp_path, rows, cause):
    config = citytide.load_config(configure(tmp_path, presence=rows, towers=PLACES))
    text, is_sound = check(config)
    assert not is_sound and cause in text
    with pytest.raises(citytide.CitytideError, match=cause):
        citytide.run(config, "people_present")


@pytest.mark.parametrize("column", ["stop", "region"])
def test_flows_by_stop_and_day_type_in_one_direction(tmp_path, zones, column):
    rows = [
        ("01", "Weekday", 8, 5),
        ("02", "weekday", 8, 2),
        ("03", "WEEKENDS/HOLIDAY", 9, 4),
        ("03", "sunday", 9, 1),
        ("03", "holiday", 9, 7),
    ]
    flows = pd.DataFrame(rows, columns=[column, "day_type", "hour", "departures"])
    config = configure(tmp_path, zones, flows=flows, stops=PLACES)
    text, is_sound = check(citytide.load_config(config))
    assert is_sound and "counted by: stop" in text and "skip: it needs presence, or flows with both" in text
    output = citytide.run(config, "region_weeks")
    found = citytide.read(output, "flows")
    assert found[["region", "weekday", "hour", "departures"]].to_numpy().tolist() == [
        *(["a", day, 8, 7] for day in range(5)),
        ["b", 5, 9, 4],
        ["b", 6, 9, 1],
    ]
    assert found["arrivals"].isna().all() and np.stack(citytide.read(output, "region_weeks")["x"]).shape == (2, 168)

    del config["inputs"]["stops"]
    text, is_sound = check(citytide.load_config(config))
    assert not is_sound and "If they are of `stops` or `towers`, give that input" in text
    with pytest.raises(citytide.CitytideError, match="stops"):
        citytide.run(config, "flows")


def test_a_day_type_follows_the_city_s_weekend(tmp_path, zones):
    flows = pd.DataFrame({"region": ["a"], "day_type": "weekend", "hour": 9, "arrivals": 3, "departures": 1})
    output = build(tmp_path, "flows", settings=zones | {"weekend": [4, 5]}, flows=flows)
    assert citytide.read(output, "flows")["weekday"].tolist() == [4, 5]


def shares_of(output):
    return {(row.region, row.label): round(row.share, 2) for row in citytide.read(output, "label_shares").itertuples()}


@pytest.mark.parametrize("by_shape", [False, True])
def test_given_shares_add_up_to_one_and_the_largest_is_the_label(tmp_path, zones, by_shape):
    rows = [
        ("a", "R1", 24),
        ("a", "R2", 20),
        ("a", "shops", 19),
        ("a", "work", 37),
        ("b", "mixed", None),
        ("b", "R1", 0.3),
        ("b", "work", 0.1),
    ]
    labels = pd.DataFrame(rows, columns=["region", "label", "share"])
    if by_shape:
        labels = gpd.read_file(zones["regions"]["path"]).merge(labels).drop(columns="region").to_wkt()
    output = build(
        tmp_path, "labels", settings=zones | {"label_map": {"homes": ["R1", "R2"]}}, labels=pd.DataFrame(labels)
    )
    assert citytide.read(output, "labels")["label"].tolist() == ["homes", "mixed"]
    assert shares_of(output) == {
        ("a", "homes"): 0.44,
        ("a", "shops"): 0.19,
        ("a", "work"): 0.37,
        ("b", "homes"): 0.75,
        ("b", "work"): 0.25,
    }


def test_a_plan_s_polygons_give_shares_even_where_they_give_no_label(tmp_path, zones):
    strips = [("homes", 0, 400), ("work", 400, 600), ("shops", 800, 1100), ("homes", 1100, 2000)]
    plan = pd.DataFrame(
        [(label, shapely.box(*place(a, 0), *place(b, 1000)).wkt) for label, a, b in strips],
        columns=["label", "geometry"],
    )
    output = build(tmp_path, "labels", settings=zones, labels=plan)
    assert citytide.read(output, "labels")["region"].tolist() == ["b"]
    assert shares_of(output) == {
        ("a", "homes"): 0.5,
        ("a", "shops"): 0.25,
        ("a", "work"): 0.25,
        ("b", "homes"): 0.9,
        ("b", "shops"): 0.1,
    }
