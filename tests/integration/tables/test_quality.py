"""Every record is accounted for, and bad input stops the run with its cause."""

import gzip
import logging

import numpy as np
import pandas as pd
import pytest
import yaml
from cities import ZONE, at, build, configure, dwell, place, records, spans, totals

import citytide
from citytide.cli import main
from citytide.jobs.inputs.quality_counts import SET_ASIDE

pytestmark = pytest.mark.usefixtures("spark")


def commuters(people=60, days=7, shift=0):
    """Each leaves at 7:00 to 9:00 and returns at 17:00 to 19:00, with a record every half hour."""
    user, hour = (axis.ravel() for axis in np.meshgrid(np.arange(people), np.arange(0, 24 * days, 0.5)))
    away = (hour - user % 5 / 2) % 24
    lon, lat = place(np.where((away >= 7) & (away < 17), 5000, 0), 0 * hour)
    time = at(shift) + pd.to_timedelta(hour, "h")
    return pd.DataFrame({"user": user, "time": time, "lon": lon, "lat": lat})


def csv_with(folder, extra_lines, good=200):
    rows = records({"a": dwell(0, (good - 1) / 2, 0)})
    (folder / "records.csv").write_text(rows.to_csv(index=False) + "".join(f"{line}\n" for line in extra_lines))
    return folder / "records.csv"


def test_records_in_equal_records_used_plus_set_aside_on_every_day(tmp_path, caplog):
    lines = [
        "a,2019-03-04 08:00:00+08:00,116.4,39.9",
        "a,2019-03-05 08:10:00+08:00,0,0",
        ",2019-03-05 08:10:00+08:00,116.4,39.9",
        "a,soon,116.4,39.9",
        "a,1970-01-01 08:00:00+08:00,116.4,39.9",
        "a,2005-06-01 08:00:00+08:00,116.4,39.9",
        "a,only three,columns",
    ]
    with caplog.at_level(logging.INFO, "citytide"):
        output = build(tmp_path, "quality", "region_weeks", signalling=csv_with(tmp_path, lines))
    assert "207 records = 200 used + 7 set aside" in caplog.text
    quality = (
        citytide.read(output, "quality")
        .assign(day=lambda rows: rows["day"].map(str))
        .pivot(index="day", columns="measure", values="value")
    )
    aside = quality.reindex(columns=list(SET_ASIDE)).stack().dropna().to_dict()
    assert aside == {
        ("2005-06-01", "stray_date"): 1,
        ("2019-03-04", "duplicate"): 1,
        ("2019-03-05", "no_user"): 1,
        ("2019-03-05", "no_position"): 1,
        ("None", "malformed"): 1,
        ("None", "no_time"): 1,
        ("None", "implausible_time"): 1,
    }
    assert quality["records"].equals(quality.reindex(columns=["used", *SET_ASIDE]).sum(axis=1).rename("records"))
    assert quality["users"].dropna().tolist() == [1] * 5
    assert quality.loc["None", "interval_minutes_p50"] == 30
    assert citytide.read(output, "region_weeks")["week"].astype(str).tolist() == ["2019-03-04"]


def test_a_stay_on_another_continent_makes_no_region(tmp_path):
    rows = records({"a": dwell(8, 12, 0), "b": dwell(8, 9, 0)})
    rows.loc[rows["user"] == "b", ["lon", "lat"]] = -74.0, 40.7
    output = build(tmp_path, "regions", signalling=rows)
    assert (len(citytide.read(output, "stays")), len(citytide.read(output, "regions"))) == (2, 1)


@pytest.mark.parametrize("bad", ["a,soon,116.4,39.9", "a,2019-03-04 08:00:00+08:00,east,39.9", "a,b"])
def test_too_many_unreadable_rows_stop_the_run_and_leave_earlier_tables_whole(tmp_path, bad):
    output = build(tmp_path, "stays", signalling=csv_with(tmp_path, []))
    with pytest.raises(citytide.CitytideError, match=r"20 of 220 rows are unreadable.*records\.csv, line 202"):
        build(tmp_path, "stays", signalling=csv_with(tmp_path, [bad] * 20))
    assert spans(output, "a") == [(0, 99.5)]
    assert len(list((output / "private" / ".versions").iterdir())) == 2


def test_a_truncated_file_stops_the_run_with_no_traceback(tmp_path, capsys):
    whole = gzip.compress(commuters(400).to_csv(index=False).encode())
    (tmp_path / "day.csv.gz").write_bytes(whole[:-2000])
    (tmp_path / "CITY.yaml").write_text(yaml.dump({"timezone": ZONE, "inputs": {"signalling": "day.csv.gz"}}))
    assert main(["run", str(tmp_path / "CITY.yaml")]) == 1
    message = capsys.readouterr().err
    assert "day.csv.gz" in message and "line" in message and "Traceback" not in message


def test_an_outage_is_not_a_quiet_time(tmp_path):
    rows = commuters()
    hour = (rows["time"] - at(0)) / pd.Timedelta(hours=1)
    lost = hour.between(24 + 10, 24 + 13, "left") & (rows["user"] >= 20) | hour.between(72, 96, "left")
    output = build(tmp_path, "quality", "region_weeks", signalling=rows[~lost])
    covered = citytide.read(output, "region_weeks")["covered"][0]
    assert np.flatnonzero(covered == 0).tolist() == [*range(68, 74), *range(144, 192)]
    assert totals(output)["outage_hours"] == 27


def test_a_rhythm_that_is_hours_off_names_the_time_zone(tmp_path):
    random = np.random.default_rng(0)
    start = at(0) + pd.to_timedelta(random.integers(0, 7, 3000) * 24 + random.uniform(6, 24, 3000), "h")
    trips = pd.DataFrame({"origin": "50N_1_1", "destination": "50N_2_2", "start": start.tz_localize(None)})  # in UTC
    with pytest.raises(citytide.CitytideError, match=r"hours off.*`timezone`"):
        build(tmp_path, "trips", trips=trips)
    stated = {"path": tmp_path / "trips.parquet", "timezone": "UTC"}
    assert len(citytide.read(build(tmp_path, "trips", trips=stated), "trips")) == 3000


def test_signalling_that_is_hours_off_is_noticed_too(tmp_path):
    with pytest.raises(citytide.CitytideError, match="hours off"):
        build(tmp_path, "stays", signalling=commuters(100, shift=8))


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    with pytest.raises(citytide.CitytideError, match="limit of 3,660 days"):
        build(tmp_path, "stays", signalling=records({"a": [*dwell(8, 10, 0), *dwell(90_008, 90_010, 0)]}))
    monkeypatch.setattr("citytide.jobs.shared.locating.MAX_REGIONS", 1)
    with pytest.raises(citytide.CitytideError, match="2 regions is past the limit"):
        build(tmp_path, "regions", signalling=commuters(1, 1))


def test_tower_ids_that_match_no_tower_stop_the_run(tmp_path):
    towers = pd.DataFrame([("1-2", *place(0))], columns=["tower", "lon", "lat"])
    rows = pd.DataFrame({"user": "a", "time": [at(8), at(9)], "tower": "1_2"})
    with pytest.raises(citytide.CitytideError, match=r"such as '1_2'"):
        build(tmp_path, "stays", signalling=rows, towers=towers)


def run_check(folder, capsys, settings=None, **inputs):
    config = citytide.load_config(configure(folder, settings, **inputs))
    (folder / "CITY.yaml").write_text(yaml.dump(config.model_dump(mode="json", exclude_defaults=True)))
    return main(["check", str(folder / "CITY.yaml")]), capsys.readouterr().out


def test_check_shows_extent_and_dates_and_the_first_fault(tmp_path, capsys):
    status, text = run_check(tmp_path, capsys, signalling=csv_with(tmp_path, ["a,soon,116.5,40"]))
    assert status == 0
    assert "longitude 116.400 to 116.500, latitude 39.900 to 40.000" in text
    assert "2019-03-04 00:00 to 2019-03-08 03:30" in text
    assert "line 202" in text


def test_check_finds_inputs_that_do_not_overlap(tmp_path, capsys):
    here = records({"a": dwell(8, 10, 0)}).assign(lon=23.7, lat=38.0)
    stops = pd.DataFrame({"lon": [38.0], "lat": [23.7]})
    status, text = run_check(tmp_path, capsys, {"timezone": "Europe/Athens"}, signalling=here, stops=stops)
    assert status == 1
    assert "swapped" in text and "stops.parquet" in text


def test_a_city_across_the_180th_meridian_is_refused(tmp_path):
    rows = records({"a": dwell(8, 12, 0)}).assign(lon=[179.999, -179.999, 179.999] * 3, lat=-16.8)
    with pytest.raises(citytide.CitytideError, match="both sides of the 180th meridian"):
        citytide.run(
            {"timezone": "Pacific/Fiji", "output": tmp_path, "inputs": configure(tmp_path, signalling=rows)["inputs"]},
            "stays",
        )
