"""Adding, changing, losing and forgetting days gives what a fresh run would."""

import logging
import os
from dataclasses import replace

import pandas as pd
import pytest
from cities import ZONE, at, dwell, records, spans
from growing_city import DAYS, TABLES, City, erratic, given_flows, given_trips, ordered, taxis

import citytide
from citytide.cli import main
from citytide.conf.tables import STEPS
from citytide.storage.store import Store

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture(autouse=True)
def one_key(monkeypatch):
    monkeypatch.setenv("CITYTIDE_KEY", "a key that both outputs share")


def inodes(output, table):
    return {name: path.stat().st_ino for name, path in Store(output).located(table).items()}


@pytest.fixture
def city(tmp_path):
    return City(tmp_path, erratic())


def test_new_days_need_only_the_day_before_and_leave_old_files_alone(city):
    city.add(*range(8))
    city.run()
    before = {table: inodes(city.output, table) for table in TABLES}
    city.delete(*range(7))
    city.add(8)
    city.run("stays")
    city.delete(7)
    city.add(9)
    city.run()
    city.assert_as_fresh()
    for table, untouched in {"stays": "day=2019-03-05/1-", "anchors": "2019-03-04"}.items():
        kept = {name: inode for name, inode in before[table].items() if name.startswith(untouched)}
        assert kept and kept.items() <= inodes(city.output, table).items()
    assert spans(city.output, "parked") == [(1, 24 * DAYS - 1)]


def test_a_new_version_makes_again_what_it_can_and_lists_the_days_that_it_cannot(city, monkeypatch, capsys):
    city.add(*range(DAYS))
    city.run()
    before = inodes(city.output, "stays")
    city.delete(0, 1, 2)
    for name in STEPS["stays"].names:
        monkeypatch.setitem(STEPS, name, replace(STEPS[name], version=STEPS[name].version + 1))
    main(["check", str(city.yaml)])
    assert "an earlier citytide made it" in capsys.readouterr().out
    city.run()
    kept = {name.partition("/")[0] for name, _ in before.items() & inodes(city.output, "stays").items()}
    assert not {day for day in kept if day > "day=2019-03-07"}
    main(["check", str(city.yaml)])
    assert "current: 2019-03-04 to 2019-03-07 of signalling stay as they were made" in capsys.readouterr().out
    city.assert_as_fresh()


def test_force_makes_its_targets_again_and_loses_no_day(city):
    city.add(*range(DAYS))
    city.run()
    city.delete(0, 1, 2)
    before = {table: inodes(city.output, table) for table in ("stays", "region_weeks")}
    assert main(["run", str(city.yaml), "region_weeks", "--force"]) == 0
    assert inodes(city.output, "stays") == before["stays"]
    assert not inodes(city.output, "region_weeks").items() & before["region_weeks"].items()
    city.run("stays", force=True)
    assert not inodes(city.output, "stays").items() & before["stays"].items()
    city.run()
    city.assert_as_fresh()


def test_force_takes_in_a_correction_that_kept_its_size_and_time_and_later_tables_follow(tmp_path):
    path, row = tmp_path / "trips.csv", "50N_1700_17600,50N_1700_17601,2019-03-04 {}:00\n"
    config = {"timezone": ZONE, "output": tmp_path / "out", "inputs": {"trips": path}}
    for hour, targets in (("08", ["flows"]), ("09", ["trips"])):
        path.write_text("origin,destination,start\n" + row.format(hour))
        os.utime(path, (1e9, 1e9))
        citytide.run(config, *targets, force=True)
    path.unlink()
    assert set(citytide.read(citytide.run(config, "flows"), "flows")["hour"]) == {9}


def test_late_and_changed_files(city):
    late = (city.day.isin([0, 6])) & (city.rows.index % 3 == 0)
    wrong = (city.day == 2) & (city.rows.index % 2 == 0)
    city.add(*range(DAYS), among=~late & ~wrong & (city.day != 7))
    city.run()
    city.add(0, 6, among=late, name="-late")
    city.add(2, 7)
    city.run()
    city.assert_as_fresh()


def test_rounds_and_ranges_of_dates_add_up_to_one_run(city, monkeypatch):
    city.add(*range(DAYS))
    city.run("stays", first_day="2019-03-08", last_day="2019-03-09")
    assert set(citytide.read(city.output, "stays")["start"].dt.tz_convert(ZONE).dt.day) == {8, 9}
    with monkeypatch.context() as patch:
        patch.setattr("citytide.jobs.inputs.input_rdd.ROWS_PER_TASK", 2000)
        patch.setattr("citytide.jobs.incremental.input_update.TASKS_PER_ROUND", 1)
        city.run("stays")
    assert Store(city.output).committed("stays").metadata["round"] >= 4
    city.run()
    city.assert_as_fresh()


def test_a_changed_threshold_stops_where_files_are_gone_and_from_keeps_those_days(city, capsys):
    city.add(*range(DAYS))
    before = ordered(city.run("stays"), "stays")
    city.delete(0, 1, 2)
    longer = ["--set=stays.min_minutes=120"]
    assert main(["run", str(city.yaml), "stays", *longer]) == 1
    assert "2019-03-04 to 2019-03-06 are gone" in capsys.readouterr().err
    pd.testing.assert_frame_equal(ordered(city.output, "stays"), before)

    assert main(["run", str(city.yaml), "stays", "--from", "2019-03-07", *longer]) == 0
    after = ordered(city.output, "stays")
    early = [rows[rows["end"] < at(60)].reset_index(drop=True) for rows in (before, after)]
    pd.testing.assert_frame_equal(*early)
    assert (after["end"] - after["start"])[after["start"] >= at(72)].min() >= pd.Timedelta(hours=2)
    assert ((after["start"] >= after["end"].shift()) | (after["user"] != after["user"].shift())).all()
    assert spans(city.output, "parked") == [(1, 24 * DAYS - 1)]
    assert main(["check", str(city.yaml), *longer]) == 0
    assert "current: 2019-03-04 to 2019-03-06 of signalling stay as they were made" in capsys.readouterr().out


def test_regions_and_anchor_settings_change_with_no_raw_file(city):
    city.add(*range(DAYS))
    city.run()
    city.delete(*range(DAYS))
    changes = ["regions.grid_m=1000", "anchors.period_days=6", "crowds.long_hours=5"]
    city.run(overrides=changes)
    city.assert_as_fresh(overrides=changes)


def test_files_that_go_or_are_moved_rebuild_nothing_downstream(city, caplog):
    city.add(0, 1, 2)
    city.run("trips")
    city.delete(0)
    (city.raw / "1.parquet").rename(city.raw / "moved.parquet")
    with caplog.at_level(logging.INFO, "citytide"):
        city.run("trips")
    assert "trips: current" in caplog.messages
    city.assert_as_fresh(city.day <= 2, ["stays", "trips"])


def test_a_stay_crosses_midnight_even_once_the_day_before_is_gone(tmp_path):
    city = City(tmp_path, records({"sleeps": dwell(20, 31, 0), "leaves": [*dwell(20, 23, 0), *dwell(25, 31, 5000)]}))
    city.add(0)
    city.run("stays")
    city.delete(0)
    city.add(1)
    city.run("stays")
    assert (spans(city.output, "sleeps"), spans(city.output, "leaves")) == ([(20, 31)], [(20, 23), (25, 31)])


def test_forgotten_people_and_dates_leave_every_table_and_version_and_stay_out(city):
    city.add(*range(DAYS - 1))
    city.run()
    (city.folder / "ids.txt").write_text("\ufeffparked\r\nu3\r\n")
    assert main(["forget", str(city.yaml), "--people", str(city.folder / "ids.txt"), "--to", "2019-03-05"]) == 0
    gone = citytide.pseudonyms(city.output, ["parked", "u3"])
    for folder, _, names in os.walk(city.output / "private"):
        for name in (name for name in names if name.endswith(".parquet")):
            assert not pd.read_parquet(f"{folder}/{name}")["user"].isin(gone).any()
    city.add(DAYS - 1)
    city.run()
    city.assert_as_fresh((city.day > 1) & ~city.rows["user"].isin(["parked", "u3"]), TABLES[:-1])


def test_a_date_is_forgotten_without_raw_files(tmp_path):
    city = City(tmp_path, records({"parked": dwell(1, 71, 0), "arrives": dwell(23.75, 26, 0, every=0.25)}))
    city.add(0, 1, 2)
    city.run("stays")
    city.delete(0, 1, 2)
    citytide.forget(city.yaml, first_day="2019-03-05", last_day="2019-03-05")
    assert (spans(city.output, "parked"), spans(city.output, "arrives")) == ([(1, 24), (48, 71)], [])


@pytest.mark.parametrize(
    ("name", "rows", "time", "tables"),
    [
        ("taxis", taxis, "time", ("trips", "transfers")),
        ("trips", given_trips, "start", ("trips", "flows")),
        ("flows", given_flows, "time", ("flows", "region_weeks")),
    ],
)
def test_the_other_dated_inputs(tmp_path, name, rows, time, tables):
    city, tables = City(tmp_path, rows(), name, time), (*tables, "regions", "quality")
    city.add(0, 1, 2)
    city.run(tables[0])
    city.delete(0, 1)
    city.add(3)
    city.run(*tables)
    city.assert_as_fresh(tables=tables)
    before = ordered(city.output, tables[0])
    citytide.forget(city.yaml, last_day="2019-03-04")
    later = before["date"].astype(str) > "2019-03-04" if name == "flows" else before["start"] >= at(24)
    assert 0 < later.sum() < len(before)
    pd.testing.assert_frame_equal(ordered(city.output, tables[0]), before[later].reset_index(drop=True))


def test_check_says_why(city, capsys):
    city.add(0, 1)
    city.run("trips")
    city.delete(0)
    city.add(1, 2, among=city.rows.index % 2 == 0)
    assert main(["check", str(city.yaml), "--set=stays.radius_m=300"]) == 0
    said = capsys.readouterr().out
    assert "stays.radius_m was 500.0 and is 300.0; files of signalling: 1 new, 1 changed, 1 gone" in said
    assert "stays may change" in said
