"""A whole simulated city, from raw records to the report, searched for what must not leak."""

import ipaddress
import itertools
import json
import logging
import re
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
from cities import build, dwell, records

import citytide
from citytide.jobs.simulation import simulate
from citytide.storage.privacy.suppression import backed_runs, pooled, withhold

SECRET = "planted-key-0123456789"


@pytest.fixture(scope="module")
def city(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("city")
    config = simulate(spark, folder, 1500, 7, 3, taxis=0)
    log, handler = logging.getLogger("citytide"), logging.FileHandler(folder / "run.log")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CITYTIDE_KEY", SECRET)
        log.addHandler(handler)
        output = citytide.run(config, "ufai", "quality", "trips", "report", overrides=["scoring.folds=2"])
        log.removeHandler(handler)
        ids = pd.read_parquet(folder / "truth" / "people")["user"]
        return output, ids, citytide.pseudonyms(output, ids)


def contents(folder):
    """Every file's bytes, and a Parquet file's values as text too."""
    for path in sorted(folder.rglob("*") if folder.is_dir() else [folder]):
        if path.is_file():
            yield path, path.name.encode() + path.read_bytes()
            if path.suffix == ".parquet":
                rows = pq.ParquetFile(path).read().to_pandas().drop(columns=["x", "covered"], errors="ignore")
                yield path, rows.to_csv().encode()


def test_the_city_is_mapped(city):
    output, _, _ = city
    own, *others = json.loads((output / "results" / "ufai.json").read_text())["runs"]
    assert own["metrics"]["macro_f1"] > max(run["metrics"]["macro_f1"] for run in others if run["role"] == "control")
    assert "This city is simulated" in (output / "report.html").read_text()


def test_no_raw_id_and_no_key_reaches_any_output_or_log(city):
    output, ids, _ = city
    planted = {text.encode() for text in ids}
    assert planted & set(re.findall(rb"[0-9a-f]{32}", b" ".join(data for _, data in contents(output.parent / "truth"))))
    for path, data in itertools.chain(contents(output), contents(output.parent / "run.log")):
        assert not planted & set(re.findall(rb"(?=([0-9a-f]{32}))", data)), path
        assert SECRET.encode() not in data, path


def test_pseudonyms_stay_in_the_private_folder(city):
    output, _, pseudonyms = city
    planted = {str(abs(value)).encode() for value in pseudonyms.tolist()}
    found = {path for path, data in contents(output) if planted & set(re.findall(rb"\d{12,}", data))}
    assert {path.relative_to(output).parts[0] for path in found} == {"private"}
    assert stat.S_IMODE((output / "private").stat().st_mode) == 0o700


def test_spark_listens_on_loopback_and_hides_the_key_and_its_shuffle_files(spark, city):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c.laddr.ip for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    settings = dict(spark.sparkContext.getConf().getAll())
    assert SECRET not in str(settings)
    assert stat.S_IMODE(Path(settings["spark.local.dir"]).stat().st_mode) == 0o700


def test_a_file_named_after_a_vehicle_is_not_named(spark, tmp_path):
    (tmp_path / "cabs").mkdir()
    rows = records({"-": dwell(8, 10, 0)}).drop(columns="user").assign(occupied=0)
    for plate in ("A-PLATE-1", "A-PLATE-2"):
        rows.to_csv(tmp_path / "cabs" / f"{plate}.csv", index=False)
    taxis = {"path": tmp_path / "cabs", "columns": {"vehicle": "$file"}}
    assert not any(b"PLATE" in data for _, data in contents(build(tmp_path, "trips", taxis=taxis)))
    with (tmp_path / "cabs" / "A-PLATE-2.csv").open("a") as file:
        file.write("never,116.4,39.9,0\n")
    with pytest.raises(citytide.CitytideError, match=r"file 2 of 2, by name, in the taxis input, line 7") as error:
        build(tmp_path, "trips", taxis=taxis)
    assert "PLATE" not in str(error.value)


def test_a_difference_of_five_cannot_be_recovered():
    np.testing.assert_array_equal(withhold([50, 45, 5, 14, 15, 23], 15), [45, 45, np.nan, np.nan, 15, 30])


def test_no_published_count_or_difference_is_small():
    published = withhold(np.random.default_rng(0).uniform(0, 200, 300), 15)
    differences = np.abs(published[:, None] - np.append(published, 0))
    assert np.nanmin(differences[differences != 0]) == 15


def test_quiet_hours_are_pooled_until_enough_people_stand_behind_them():
    until = np.array([np.minimum(np.arange(24) + 5, 25), np.full(24, 25)])  # any five hours, and not even the whole day
    runs = backed_runs(until)
    assert runs.tolist() == [[0] * 5 + [5] * 5 + [10] * 5 + [15] * 9, [-1] * 24]
    np.testing.assert_array_equal(
        pooled(np.tile(np.arange(24.0), (2, 1)), runs), [[2] * 5 + [7] * 5 + [12] * 5 + [19] * 9, [np.nan] * 24]
    )
    assert backed_runs(until[:1], np.isin(np.arange(24), [3, 8, 22])).tolist() == [[0] * 8 + [8] * 16]


def test_the_report_counts_no_day_on_which_few_people_were_seen(spark, tmp_path):
    traces = {str(user): dwell(8, 12.5, 0) for user in range(20)} | {"alone": dwell(24, 47.5, 0)}
    output = build(tmp_path, "quality", "report", signalling=records(traces))
    cells = re.findall(r"<td>(.*?)</td>", (output / "report.html").read_text())
    assert cells[:5] == ["signalling", "2019-03-04 to 2019-03-04", "15", "195", "under 15"]
