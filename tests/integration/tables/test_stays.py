"""Traces that mobility tools get wrong, each through the whole Spark job."""

import logging

import numpy as np
import pandas as pd
import pytest
from cities import at, build, dwell, hours, place, records, rows_of, spans, totals

import citytide

pytestmark = pytest.mark.usefixtures("spark")

TRACES = {
    "never stops": [(8 + i / 2, 10_000 * i, 0) for i in range(10)],
    "shuttles": [(8 + i / 2, 10_000 * (i % 2), 0) for i in range(10)],
    "ping-pong": [(8 + i / 2, 600 * (i % 2), 0) for i in range(12)],
    "ping-pong in runs": [(8 + i / 2, 900 * int(tower), 0) for i, tower in enumerate("11000100110000")],
    "drift": [*dwell(8, 10, 0), (10.5, 5000, 0), *dwell(11, 13, 0)],
    "fast drift": [*dwell(8, 10, 0), *((10 + s / 3600, 5000, 0) for s in (5, 10, 15)), *dwell(10.1, 12.1, 0)],
    "flight": [*dwell(6, 8, 0), *dwell(10, 14, 0, -800_000)],
    "day of silence": [*dwell(8, 10, 0), (34, 0, 0)],
    "silent night": [*dwell(20, 22, 0), *dwell(32, 33, 0)],
    "silent office hours": [*dwell(6, 8, 0), *dwell(18, 20, 0)],
    "ends in a stay": [(8, 9000, 0), *dwell(9, 11, 0)],
    "one record": [(8, 0, 0)],
    "errand": [*dwell(8, 10, 0), *dwell(10.5, 11.5, 3000), *dwell(12, 14, 0)],
    "lunch nearby, on GPS": [
        *dwell(9, 12, 0, every=1 / 60),
        *dwell(12.2, 13, 700, every=1 / 60),
        *dwell(13.2, 17, 0, every=0.1),
    ],
    "rides in circles": [(8 + m / 60, 900 * np.cos(m / 3), 900 * np.sin(m / 3)) for m in np.arange(0, 90, 0.25)],
    "twenty minutes": [*dwell(8, 9, 0), *dwell(9.5, 9.5 + 1 / 3, 4000, every=1 / 6), *dwell(11, 12, 9000)],
    "early second record": [(8, 0, 0), (8.48, 0, 0), (9, 9000, 0)],
    "same second": [*dwell(8, 10, 0), (9, -4000, 0), (9.5, 4000, 0), (10, 0, 0)],
}


@pytest.fixture(scope="module")
def output(spark, tmp_path_factory):
    return build(tmp_path_factory.mktemp("traces"), "trips", "quality", signalling=records(TRACES))


@pytest.mark.parametrize(
    ("user", "expected"),
    {
        "never stops": [],
        "shuttles": [],
        "ping-pong": [(8, 13.5)],
        "ping-pong in runs": [(8, 14.5)],
        "drift": [(8, 13)],
        "fast drift": [(8, 12.1)],
        "flight": [(6, 8), (10, 14)],
        "day of silence": [(8, 10)],
        "silent night": [(20, 33)],
        "silent office hours": [(6, 8), (18, 20)],
        "ends in a stay": [(9, 11)],
        "one record": [],
        "errand": [(8, 10), (10.5, 11.5), (12, 14)],
        "lunch nearby, on GPS": [(9, 12), (12.2, 13), (13.2, 17)],
        "rides in circles": [],
        "twenty minutes": [(8, 9), (11, 12)],
        "early second record": [(8, 8.5)],
        "same second": [(8, 10)],
    }.items(),
)
def test_stays(output, user, expected):
    assert spans(output, user) == expected


@pytest.mark.parametrize("user", ["drift", "fast drift", "same second", "silent night"])
def test_noise_leaves_the_position_unmoved(output, user):
    assert rows_of(output, "stays", user)[["lon", "lat"]].to_numpy().tolist() == [list(place(0))]


def test_ping_pong_puts_the_stay_between_the_towers(output):
    assert rows_of(output, "stays", "ping-pong")["lon"].item() == pytest.approx(place(300)[0], abs=1e-6)


def test_the_far_end_of_a_flight_is_kept_outside_the_grid(output):
    stays = rows_of(output, "stays", "flight").sort_values("start")
    assert stays["lat"].tolist() == pytest.approx([place(0)[1], place(0, -800_000)[1]])
    assert stays["region"].notna().tolist() == [True, False]


def test_every_record_is_accounted_for(output):
    counted, total = totals(output), sum(map(len, TRACES.values()))
    assert (counted["records"], counted["drift"], counted["duplicate"]) == (total, 4, 3)
    assert counted["used"] == total - 7


def test_trips_join_stays_at_different_places(output):
    trips = rows_of(output, "trips", "errand").sort_values("start")
    # By default 3 km take 13 × √3 = 22.5 minutes, which lie in the middle of the half hour between the records.
    assert (hours(trips["start"]), hours(trips["end"])) == ([10.062, 11.562], [10.438, 11.938])
    assert trips["destination_lon"].tolist() == pytest.approx([place(3000)[0], place(0)[0]])
    assert trips["origin"].tolist() == trips["destination"].tolist()[::-1]
    assert rows_of(output, "trips", "silent office hours").empty


def test_the_order_of_rows_and_files_and_the_number_of_tasks_change_nothing(output, tmp_path, monkeypatch):
    monkeypatch.setenv("CITYTIDE_KEY", (output / "private" / ".key").read_text())
    monkeypatch.setattr("citytide.jobs.inputs.input_rdd.ROWS_PER_TASK", 100)
    rows = pd.concat([records(TRACES)] * 2).sample(frac=1, random_state=0)
    (tmp_path / "parts").mkdir()
    for part in range(5):
        rows[part::5].to_csv(tmp_path / "parts" / f"{part}.csv", index=False)
    again = build(tmp_path, "trips", signalling=tmp_path / "parts")
    for table, key in (("stays", "start"), ("trips", "start"), ("anchors", "period")):
        one, other = (citytide.read(o, table).sort_values(["user", key], ignore_index=True) for o in (output, again))
        pd.testing.assert_frame_equal(one, other)


def test_a_record_with_its_own_end_is_evidence_of_dwelling(tmp_path):
    rows = records({"a": [(8, 0, 0), (20, 10_000, 0), (21, 20_000, 0)], "b": [(8, 0, 0), (9, 9000, 0)]})
    rows["end"] = [at(19), at(20.1), pd.NaT, at(12), pd.Timestamp("2090-01-01", tz="UTC")]
    output = build(tmp_path, "stays", signalling=rows)
    assert (spans(output, "a"), spans(output, "b")) == ([(8, 19)], [(8, 9)])


def test_nobody_stays(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "citytide"):
        output = build(tmp_path, signalling=records({"a": TRACES["never stops"]}))
    assert "Nobody stays" in caplog.text
    for table in ("stays", "anchors", "trips", "flows", "regions", "region_weeks"):
        assert citytide.read(output, table).empty
    assert list(pd.read_parquet(output / "private" / "stays"))[:6] == ["user", "start", "end", "lon", "lat", "region"]


def test_unknown_towers_and_missing_positions_are_counted_by_day_and_never_placed(tmp_path):
    towers = pd.DataFrame([("007", *place(0)), ("8", 0, 0)], columns=["tower", "lon", "lat"])
    trace = [(8, "007"), (9, "007"), (10, "99"), (10.5, "99"), (32, "8"), (33, "8"), (34, "99"), (35, "007")]
    rows = pd.DataFrame([("a", at(hour), tower) for hour, tower in trace], columns=["user", "time", "tower"])
    output = build(tmp_path, "quality", signalling=rows, towers=towers)
    assert spans(output, "a") == [(8, 9)]
    quality = citytide.read(output, "quality").astype({"day": str}).set_index(["measure", "day"])["value"]
    assert quality["unknown_place"].to_dict() == {"2019-03-04": 2, "2019-03-05": 1}
    assert quality["no_position"].to_dict() == {"2019-03-05": 2}


def test_zero_and_nan_coordinates_are_never_placed(tmp_path):
    rows = records({"a": dwell(8, 12, 0)})
    rows.loc[5:6, ["lon", "lat"]] = 0.0
    rows.loc[7:8, "lon"] = np.nan
    output = build(tmp_path, "quality", signalling=rows)
    assert (spans(output, "a"), totals(output)["no_position"]) == ([(8, 10)], 4)


def test_a_tower_that_moves_is_placed_by_date(tmp_path):
    towers = pd.DataFrame(
        [(7, *place(0), at(0), at(23)), (7, *place(5000), at(24), pd.NaT)],
        columns=["tower", "lon", "lat", "valid_from", "valid_to"],
    )
    rows = pd.DataFrame({"user": 1, "time": [at(hour) for hour in (8, 9, 32, 33)], "tower": 7})
    stays = citytide.read(build(tmp_path, "stays", signalling=rows, towers=towers), "stays")
    assert stays["lon"].tolist() == pytest.approx([place(0)[0], place(5000)[0]])


def test_an_id_with_millions_of_records_is_set_aside(tmp_path):
    random, size = np.random.default_rng(0), 3_000_000
    gateway = pd.DataFrame({"user": "0", "time": at(0) + pd.to_timedelta(np.arange(size) // 20, "s")})
    gateway["lon"], gateway["lat"] = place(0)
    placeholder = gateway[:100_000:10].assign(user="none")
    placeholder["lon"] += random.uniform(0, 0.2, len(placeholder))
    output = build(tmp_path, "quality", signalling=pd.concat([gateway, placeholder, records({"a": dwell(8, 10, 0)})]))
    assert len(citytide.read(output, "stays")) == 1
    assert (totals(output)["shared_id"], totals(output)["used"]) == (size + 10_000, 5)
