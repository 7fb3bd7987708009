"""The front door: what is rebuilt, what is refused, and what is left whole."""

import logging
import stat

import pandas as pd
import pytest
import yaml
from cities import ZONE, configure, dwell, records, spans

import citytide
from citytide.cli import main
from citytide.storage.store import Store

pytestmark = pytest.mark.usefixtures("spark")
TRACE = [*dwell(8, 10, 0), *dwell(11, 12, 5000)]


@pytest.fixture
def city(tmp_path):
    (tmp_path / "raw").mkdir()
    records({"a": TRACE}).to_csv(tmp_path / "raw" / "monday.csv", index=False)
    (tmp_path / "CITY.yaml").write_text(yaml.dump({"timezone": ZONE, "inputs": {"signalling": "raw"}}))
    return tmp_path / "CITY.yaml"


def built(caplog, *arguments, **options):
    caplog.clear()
    with caplog.at_level(logging.INFO, "citytide"):
        citytide.run(*arguments, **options)
    return [message.split(":")[0] for message in caplog.messages if message.endswith("building")]


def test_only_what_is_stale_is_built(city, caplog):
    everything = ["stays, anchors and tower_hours", "travel_times", "trips", "coverage and outages", "flows"]
    assert built(caplog, city, "flows") == everything
    assert built(caplog, city, "flows") == []
    assert built(caplog, city, "flows", overrides=["trips.max_hours=0.5"]) == ["trips", "flows"]
    assert citytide.read(city.parent / "out", "trips").empty
    records({"a": dwell(32, 34, 0)}).to_csv(city.parent / "raw" / "tuesday.csv", index=False)
    assert built(caplog, city, "flows") == everything
    assert spans(city.parent / "out", "a") == [(8, 10), (11, 12), (32, 34)]


def test_another_key_stops_the_run(city, monkeypatch):
    output = citytide.run(city, "stays")
    assert stat.S_IMODE((output / "private" / ".key").stat().st_mode) == 0o600
    monkeypatch.setenv("CITYTIDE_KEY", "some other long secret")
    with pytest.raises(citytide.CitytideError, match="another pseudonym key"):
        citytide.run(city, "stays")


def test_a_folder_that_citytide_did_not_write_is_left_alone(city):
    own = city.parent / "out" / "private" / "stays" / "notes.txt"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    with pytest.raises(citytide.CitytideError, match="did not write"):
        citytide.run(city, "stays")
    assert own.read_text() == "mine"


def test_two_runs_never_share_an_output(city):
    with Store(city.parent / "out").locked(), pytest.raises(citytide.CitytideError, match="Another run"):
        citytide.run(city, "stays")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stys"], "did you mean 'stays'"),
        (["--set", "stays.radius=3"], "did you mean 'radius_m'"),
        (["--set", "stays.radius_m=-3"], "stays.radius_m: Input should be greater than 0"),
        (["--set", "timezone=Shanghai"], "Asia/Shanghai"),
        (["--set", "seed=1", "ufai"], "needs labels"),
        (["--set", "inputs.signalling.path=*.gz"], "*.gz"),
    ],
)
def test_mistakes_get_one_line_that_names_the_remedy(city, capsys, words, message):
    assert main(["run", str(city), *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_check_says_what_a_run_would_do(city, capsys):
    citytide.run(city, "stays")
    assert main(["check", str(city)]) == 0
    lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.split("would do this:")[1].strip().splitlines()]
    states = dict(lines)
    assert (states["stays"], states["travel_times"], states["ufai"]) == (
        "current",
        "build: it has not been built",
        "skip: it needs labels",
    )


def test_pandas_opens_a_table_as_it_lies(tmp_path):
    output = citytide.run(configure(tmp_path, signalling=records({"a": TRACE})), "stays")
    stays = pd.read_parquet(output / "private" / "stays")
    assert stays["start"].astype(str).tolist() == ["2019-03-04 00:00:00+00:00", "2019-03-04 03:00:00+00:00"]
