"""Records as operators and GPS loggers really make them, in cases small enough to work out by hand."""

import logging
from datetime import date

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from cities import at, build, dwell, hours, place, records, rows_of, spans, totals
from growing_city import City

import citytide
from citytide.storage.features.hourly_sums import hourly_sums
from citytide.storage.features.weeks import usual_week
from citytide.storage.store import Store

pytestmark = pytest.mark.usefixtures("spark")


def commuters(days, people=12, works=lambda day: day % 7 < 5, apart=0):
    def where(hour):
        return 4000 * (works(int(hour // 24)) and 9 <= hour % 24 < 18)

    return {n: [(hour, where(hour), apart * n) for hour in np.arange(0.25, 24 * days, 0.5)] for n in range(people)}


@pytest.mark.parametrize(("noise_m", "every_s"), [(0, 60), (10, 5), (25, 15), (25, 2)])
def test_a_walk_in_dense_gps_keeps_its_length(tmp_path, noise_m, every_s):
    hour, random = np.arange(8, 11, every_s / 3600), np.random.default_rng(0)
    east = 1200 * ((hour - 9) * 4).clip(0, 1)
    traces = {
        n: zip(hour, east + random.normal(0, noise_m, len(hour)), random.normal(0, noise_m, len(hour)), strict=True)
        for n in range(4)
    }
    trips = citytide.read(build(tmp_path, "trips", signalling=records(traces)), "trips")
    assert hours(trips["start"]) == pytest.approx([9] * 4, abs=1.5 / 60)
    assert (trips["end"] - trips["start"]).dt.total_seconds().tolist() == pytest.approx([900] * 4, abs=120)


def test_a_long_way_round_in_dense_gps_is_all_journey(tmp_path):
    tour = [(10 + minute / 60, 3000 * np.sin(minute / 40), 3000 - 3000 * np.cos(minute / 40)) for minute in range(121)]
    trace = [*dwell(7, 10, 0, every=1), *tour[1:-1], *dwell(12, 15, *tour[-1][1:], every=1)]
    trips = citytide.read(build(tmp_path, "trips", signalling=records({"a": trace})), "trips")
    assert hours(trips["start"]) + hours(trips["end"]) == pytest.approx([10, 12], abs=1 / 60)


def test_no_stay_lies_between_two_places(tmp_path):
    random = np.random.default_rng(0)
    traces = {
        n: [(hour, 1500 * random.integers(2), 0) for hour in np.cumsum(random.exponential(1, 20))] for n in range(100)
    }
    stays = citytide.read(build(tmp_path, "stays", signalling=records(traces)), "stays")
    assert len(stays) > 100 and set(stays["lon"].round(6)) == {round(place(east)[0], 6) for east in (0, 1500)}


@pytest.mark.parametrize(
    ("generation", "periods", "single_day"),
    [
        (lambda hour, user: hour // 168, [4, 11], False),
        (lambda hour, user: (hour - 80) // 168, [4, 7, 14], False),
        (lambda hour, user: (hour + 88) // 168 * (user % 2), [4, 7, 14], False),
        (lambda hour, user: hour // 24, range(4, 18), True),
        (lambda hour, user: (hour - 8) // 24, range(4, 18), True),
        (lambda hour, user: (hour - 4 * user) // 168, [4], False),
    ],
)
def test_ids_that_change_count_each_person_once(tmp_path, generation, periods, single_day):
    rows = records(commuters(14, 42))
    hour = (rows["time"] - at(0)) / pd.Timedelta(hours=1)
    rows["user"] = rows["user"].astype(str) + "/" + generation(hour, rows["user"]).astype(str)
    output = build(tmp_path, "population", "region_weeks", signalling=rows)
    anchors, population = citytide.read(output, "anchors"), citytide.read(output, "population")
    assert sorted({period.day for period in anchors["period"]}) == list(periods)
    assert set(anchors["single_day"]) == {single_day}
    assert population[["residents", "workers"]].sum().tolist() == pytest.approx([42, 42], rel=0.05)
    present = np.stack(citytide.read(output, "region_weeks")["x"]).reshape(-1, 10, 7, 48)[:, :2, 2, 6]
    assert present.sum(axis=0).tolist() == pytest.approx([2 * 42, 2 * 42], rel=0.15)  # at home at 3:00 on Wednesdays


def test_a_phone_that_is_off_by_day_is_neither_at_home_then_nor_a_machine(tmp_path):
    trace = [(hour, 0, 0) for hour in np.arange(0, 7 * 24, 0.25) if not 8 < hour % 24 < 18]
    output = build(tmp_path, "stays", signalling=records({"a": trace}))
    assert spans(output, "a") == [(0, 8), *((day + 18, day + 32) for day in range(0, 144, 24)), (162, 167.75)]
    assert citytide.read(output, "anchors")["machine"].tolist() == [False]


def test_machines_are_no_people_in_any_table(tmp_path):
    traces = commuters(7, 3) | {f"meter {n}": dwell(0.25, 167.75, 4000) for n in range(20)}
    output = build(
        tmp_path,
        "population",
        "region_weeks",
        "support",
        "quality",
        signalling=records({str(k): v for k, v in traces.items()}),
    )
    assert totals(output)["machines"] == 20
    assert citytide.read(output, "population")["residents"].sum() == 3
    assert (
        np.stack(citytide.read(output, "region_weeks")["x"]).max()
        == citytide.read(output, "support")["people"].max()
        == 3
    )


def test_a_stay_lies_where_its_antennas_point(tmp_path):
    towers = pd.DataFrame(
        [(1, *place(0), 90, 600), (2, *place(0), 65535, -1)], columns=["tower", "lon", "lat", "方位角", "Range (m)"]
    )
    rows = pd.DataFrame(
        [(tower, at(hour), tower) for tower in (1, 2) for hour in (8, 9)], columns=["user", "time", "tower"]
    )
    output = build(tmp_path, "stays", signalling=rows, towers=towers)
    found = [rows_of(output, "stays", user)["lon"].item() for user in (1, 2)]
    assert found == pytest.approx([place(331)[0], place(0)[0]], abs=2e-5)
    with pytest.raises(citytide.CitytideError, match="look like kilometres"):
        build(tmp_path, "stays", signalling=rows, towers=towers.replace(600, 0.6))


def test_silent_towers_are_named_and_left_out_night_after_night(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("CITYTIDE_KEY", "a key that both outputs share")
    streets = [records(commuters(14, 12)).assign(street=n) for n in range(4)]
    rows = pd.concat(streets, ignore_index=True)
    rows = rows.assign(user=rows["user"] + 100 * rows["street"], lat=rows["lat"] + 0.05 * rows["street"])
    city = City(
        tmp_path, rows[(rows["street"] > 0) | ~rows["time"].between(at(24 * 12), at(24 * 13))].drop(columns="street")
    )
    tables = ("coverage", "outages", "tower_hours", "travel_times", "region_weeks", "flows", "quality")
    city.add(*range(13))
    city.run(*tables)
    city.delete(*range(12))
    city.add(13)
    with caplog.at_level(logging.INFO, "citytide"):
        city.run(*tables)
    city.assert_as_fresh(tables=tables)
    assert "2019-03-16: towers silent or unlisted: 1, for up to 24 h (116.4,39.9)" in caplog.text
    (gap,) = citytide.read(city.output, "coverage").itertuples()
    assert (gap.date, gap.covered.any(), totals(city.output)["silent_towers"]) == (date(2019, 3, 16), False, 1)
    week = usual_week(Store(city.output), pd.Series([gap.region]))
    assert (week.sums[0, 0, 5] / week.weeks[5]).tolist() == [12] * 48


def test_a_stay_in_the_road_belongs_to_the_parcel_beside_it(tmp_path):
    boxes = [shapely.box(*place(west, -100), *place(west + 200, 100)) for west in (0, 224, 448)]
    gpd.GeoDataFrame({"id": list("abc")}, geometry=boxes, crs=4326).to_file(tmp_path / "parcels.gpkg")
    gpd.GeoDataFrame(geometry=boxes[2:], crs=4326).to_file(tmp_path / "lake.gpkg")
    easts = (205, 220, -50, -70, 440, 460)
    settings = {"regions": {"path": tmp_path / "parcels.gpkg"}, "exclude": tmp_path / "lake.gpkg"}
    output = build(
        tmp_path, "quality", settings=settings, signalling=records({east: dwell(8, 10, east) for east in easts})
    )
    assert [rows_of(output, "stays", east)["region"].fillna("").item() for east in easts] == ["a", "b", "a", "", "", ""]
    assert (totals(output)["stays"], totals(output)["stays_outside"]) == (6, 3)


def test_a_weekend_that_moves_is_honoured_by_date(tmp_path):
    """Dubai rested on Fridays and Saturdays until 2021, and on Saturdays and Sundays after."""
    clock, rested = {"zone": "Asia/Dubai", "monday": pd.Timestamp("2021-12-20")}, {4, 5, 11, 12, 13, 19, 20}
    rows = records(commuters(21, 16, lambda day: day not in rested), **clock)
    output = build(
        tmp_path,
        "region_weeks",
        "flows",
        "support",
        settings={"timezone": "Asia/Dubai", "holidays": False},
        signalling=rows,
    )
    weeks, store = citytide.read(output, "region_weeks"), Store(output)
    assert np.stack(weeks["covered"]).all()
    assert weeks.groupby("week")["weekend"].first().tolist() == [0b0110000, 0b1110000, 0b1100000]
    work = pd.Series(citytide.read(output, "anchors")["work_region"].unique())
    assert usual_week(store, work).sums[0, 0, :, 24].tolist() == [48] * 5 + [0] * 2
    (working, days), (weekend, weekend_days) = (
        hourly_sums(store, "flows", work, kind) for kind in ("working", "weekend")
    )
    assert (working["arrivals"].sum(), days[9], weekend["arrivals"].sum(), weekend_days[9]) == (14 * 16, 14, 0, 7)
    support = citytide.read(output, "support").set_index("region")
    assert support.loc[work[0], "days_backed"][7:].tolist() == [True, False, True]
