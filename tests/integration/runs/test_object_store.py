"""Outputs and inputs on a real S3 server, and the rules that hold for every kind of store."""

import base64
import gzip
import json
import logging
import lzma
import pickle
import re
import shutil
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from cities import ZONE, configure
from dpmm_city import observe, plant, write_flows
from s3_server import ACCESS_KEY, BUCKET, SECRET_KEY, s3_server
from small_city import squares
from stores import KEY, TARGETS, commit, commuters, events, python, support, tables_of

import citytide
from citytide.conf.errors import CitytideError
from citytide.report import write_report
from citytide.storage.commit import locking, vacuum
from citytide.storage.datasets.petastorm_adapter import read_batches
from citytide.storage.locations import fetch, files_under, locate, put, remove
from citytide.storage.reading import open_input
from citytide.storage.reading.listing import file_versions
from citytide.storage.results import published_methods, stored_fingerprint, write_result
from citytide.storage.store import Manifest, Store, read_parts
from citytide.trainer import train_stale

RUN = {"name": "dpmm", "role": "method", "metrics": {}, "details": {}}
SUMMARY = {"fingerprint": "f", "tables": {}, "notes": [], "runs": [RUN]}
ZONES = squares(4).assign(label="work", confidence=0.5)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as client:
        yield client


@pytest.fixture
def remote(server):
    return locate(f"s3://{BUCKET}/城市 #{uuid.uuid4().hex}")


@pytest.fixture(params=["disk", "s3", "renaming"])
def store(request, tmp_path):
    """The last is pyarrow's file system in memory, which has real folders and renames, as HDFS does."""
    if request.param == "s3":
        return Store(request.getfixturevalue("remote"))
    return Store(tmp_path / "out" if request.param == "disk" else f"mock:///{uuid.uuid4().hex}")


@pytest.fixture
def quick_lease(monkeypatch):
    monkeypatch.setattr(locking, "BEAT_S", 0.2)
    monkeypatch.setattr(locking, "EXPIRY_S", 2)


def data_files(store):
    return sorted(name.rpartition("/")[2] for name in files_under(store.root) if name.endswith(".parquet"))


def upload(folder, to):
    for name in files_under(folder):
        put(to / name, (folder / name).read_bytes())


def test_a_run_from_s3_to_s3_equals_one_on_disk(spark, remote, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CITYTIDE_KEY", KEY)
    monkeypatch.setattr(spark.sparkContext, "environment", dict(spark.sparkContext.environment))
    local = citytide.run(configure(tmp_path, signalling=commuters(range(3))), *TARGETS)
    put(remote / "raw/day 0.csv.gz", gzip.compress(commuters([0]).to_csv(index=False).encode()))
    put(remote / "raw/day 1.parquet", commuters([1]).to_parquet())
    output = (remote / "out").replace("s3:", "s3a:")
    config = {"timezone": ZONE, "output": output, "inputs": {"signalling": remote / "raw"}}
    with caplog.at_level(logging.INFO, "citytide"):
        citytide.run(config, "stays")
        put(remote / "raw/day 2.parquet", commuters([2]).to_parquet())
        assert citytide.run(config, *TARGETS) == output
        assert tables_of(output) == tables_of(local)
        before = files_under(remote)
        citytide.run(config, *TARGETS)
        assert files_under(remote) == before

    assert citytide.pseudonyms(output, ["user3"])[0] in set(citytide.read(local, "stays")["user"])
    x = np.concatenate([batch["x"] for batch in read_batches(Store(output), "region_weeks")])
    np.testing.assert_array_equal(x, np.stack(citytide.read(output, "region_weeks")["x"]))
    assert x.sum() > 0
    said = caplog.text + spark.sparkContext.getConf().toDebugString()
    written = b"".join(fetch(remote / name) for name in before) + said.encode()
    assert not [secret for secret in (KEY, ACCESS_KEY, SECRET_KEY) if secret.encode() in written]


def test_a_remote_output_needs_a_key(remote, tmp_path):
    with pytest.raises(CitytideError, match=r"is remote.*Set CITYTIDE_KEY"):
        citytide.run(configure(tmp_path, {"output": remote}, signalling=commuters([0])), "stays")
    assert not files_under(remote)


def test_a_wrong_secret_gets_one_line_without_it(remote, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    with pytest.raises(CitytideError, match=r"^Cannot write s3://.*AWS_SECRET_ACCESS_KEY\.$") as raised:
        Store(remote).locked().__enter__()
    assert "mistyped" not in str(raised.value)


@pytest.mark.parametrize("uri", ["s3://name:hid/den@city/out", "s3://city/out?secret_key=hid/den"])
def test_keys_in_a_uri_are_refused_unquoted(uri):
    with pytest.raises(CitytideError, match="AWS_ACCESS_KEY_ID") as raised:
        citytide.load_config({"timezone": ZONE, "output": uri})
    assert "hid/den" not in str(raised.value)


@pytest.mark.parametrize(
    "name", ["a.csv", "a.csv.gz", "a.csv.xz", "a.csv.bz2", "a.csv.zip", "a.xlsx", "a.orc", "a.parquet"]
)
def test_tables_of_every_kind_are_read_from_s3(remote, tmp_path, name):
    rows = pd.DataFrame({"region": ["甲", "乙"], "label": ["work", "home"]})
    writer = {"xlsx": rows.to_excel, "orc": rows.to_orc, "parquet": rows.to_parquet}.get(name[2:], rows.to_csv)
    writer(tmp_path / name, index=False)
    upload(tmp_path, remote)
    config = citytide.load_config({"timezone": ZONE, "inputs": {"labels": remote / name}})
    assert open_input(config, "labels").table().to_pydict() == rows.to_dict("list")


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson", "a.fgb", "a.zip"])
def test_shapes_of_every_kind_are_read_from_s3(remote, tmp_path, name):
    square = shapely.box(114.0, 22.5, 114.1, 22.6)
    (folder := tmp_path / "plan").mkdir()
    plan = geopandas.GeoDataFrame({"label": ["居住"]}, geometry=[square], crs=4326)
    plan.to_crs(4547).to_file(folder / name.replace(".zip", ".shp"))
    shutil.make_archive(tmp_path / "a", "zip", folder)
    upload(tmp_path, remote)
    path = remote / (name if name == "a.zip" else f"plan/{name}")
    labels = open_input(citytide.load_config({"timezone": ZONE, "inputs": {"labels": path}}), "labels").geo()
    assert labels["label"].tolist() == ["居住"]
    assert shapely.equals_exact(labels.geometry[0].normalize(), square.normalize(), 1e-7)


def test_a_glob_on_s3_finds_partitions_and_sees_a_changed_file(remote):
    for name in ("label=work/a.csv.xz", "label=home/a.csv.xz", "label=home/b.txt", "_temporary/a.csv.xz"):
        put(remote / name, lzma.compress(b"region\nr1\n"))
    config = citytide.load_config({"timezone": ZONE, "inputs": {"labels": remote / "*/*.xz"}})
    assert open_input(config, "labels").table()["label"].to_pylist() == ["home", "work"]
    before = file_versions(remote)
    assert file_versions(remote) == before
    put(remote / "label=home/b.txt", b"other")
    assert file_versions(remote) != before


def test_a_reader_keeps_its_files_until_the_grace_is_over(store, monkeypatch):
    commit(store, {"day=1/a": 1, "day=2/b": 2})
    reading = pickle.loads(pickle.dumps(store.paths("support")))
    commit(store, {"day=2/c": 3}, keep=["day=1/a.parquet"])
    commit(store, {"day=3/d": 4}, keep=["day=1/a.parquet"])
    with store.locked():
        assert read_parts("support", reading)["events"].to_pylist() == [1, 2]
    monkeypatch.setattr(vacuum, "GRACE_S", -np.inf)
    with store.locked():
        assert (events(store), data_files(store)) == ([1, 4], ["a.parquet", "d.parquet"])
    commit(store, {"e": 5})
    assert data_files(store) == ["e.parquet"]
    assert len(files_under(store.root / "features")) == 3  # with its manifest, and the table's link or manifest


def test_a_kept_file_is_not_copied_and_may_be_written_anew(store):
    commit(store, {"a": 1, "b": 2})
    before = store.located("support")
    commit(store, {"b": 3}, keep=["a.parquet", "b.parquet"])
    kept = store.located("support")["a.parquet"]
    assert kept == before["a.parquet"] if store.remote else kept.samefile(before["a.parquet"])
    assert read_parts("support", [before["b.parquet"]])["events"].to_pylist() == [2]
    store.purge("support")
    assert (events(store), data_files(store)) == ([1, 3], ["a.parquet", "b.parquet"])
    assert store.holds("support", "f")
    remove(kept)
    assert not store.holds("support", "f")


def test_nothing_of_a_draft_shows_before_its_commit_or_after_it_fails(store):
    commit(store, {"a": 1})
    before = files_under(store.root)
    with pytest.raises(ZeroDivisionError), store.drafting("support") as draft:
        draft.write(support(2), "day=1/b")
        draft.keep(store, ["a.parquet"])
        store.purge("support")
        both = draft.located(["a.parquet", "day=1/b.parquet"])
        assert read_parts("support", list(both.values()))["events"].to_pylist() == [1, 2]
        assert events(Store(store.root)) == [1]
        raise ZeroDivisionError
    assert files_under(store.root) == before


def test_copies_of_a_task_that_run_at_once_leave_one_file(store):
    with store.drafting("support") as draft, ThreadPoolExecutor(4) as pool:
        written = list(pool.map(lambda _: draft.write(support(1), "a"), range(8)))
        draft.write(support(1), "unreported")
        store.commit(draft, Manifest("f", {}, written[0]))
    assert (events(store), data_files(store)) == ([1], ["a.parquet"])


def test_a_file_that_the_driver_cannot_see_stops_the_commit(store):
    with pytest.raises(CitytideError, match="cannot see it"), store.drafting("support") as draft:
        store.commit(draft, Manifest("f", {}, {"on-another-machine.parquet": 1}))
    assert store.manifest("support") is None


def test_files_of_others_outlive_commits_and_purges(store):
    commit(store, {"day=1/a": 1})
    version = store.paths("support")[0].parent.parent
    copy = fetch(store.paths("support")[0])
    theirs = [store.folder("support") / name for name in ("notes.txt", "day=1/my copy.parquet")]
    theirs += [version.parent / name for name in ("notes.txt", "support-backup/a.parquet", "support-1.draft")]
    for path in theirs:
        put(path, copy)
    with store.locked():
        commit(store, {"b": 2})
        store.purge("support")
    assert [fetch(path) for path in theirs] == [copy] * 5
    assert fetch(version / "day=1/a.parquet") is None


@pytest.mark.parametrize(
    "name",
    [
        "features/support/mine.parquet",
        "features/support/_manifest.json",
        "results/dpmm.parquet",
        "results/dpmm_curves.parquet",
        "results/dpmm.json",
        "report.html",
    ],
)
def test_a_file_of_others_in_the_way_is_refused_and_left(store, name):
    theirs = ZONES.to_wkb().to_parquet() if name.endswith(".parquet") else b'{"mine": true}'
    put(store.root / name, theirs)
    with pytest.raises(CitytideError, match="citytide did not write it"):
        commit(store, {"a": 1})
        write_result(store, "dpmm", ZONES, SUMMARY, {"curves": pd.DataFrame({"hour": [1]})})
        write_report(citytide.load_config({"timezone": ZONE, "output": store.root}))
    assert fetch(store.root / name) == theirs


def test_results_notes_and_the_report_are_written_and_renewed(store):
    for name in ("theirs.json", "theirs.parquet"):
        put(store.root / "results" / name, b"[]")
    for label in ("work", "市场"):
        summary = SUMMARY | {"fingerprint": label}
        write_result(store, "dpmm", ZONES.assign(label=label), summary, {"curves": pd.DataFrame({"of": [label]})})
        page = write_report(citytide.load_config({"timezone": ZONE, "output": store.root}))
        store.write_note("last", [label])
    assert (published_methods(store), stored_fingerprint(store, "dpmm")) == (["dpmm"], "市场")
    assert citytide.read(store.root, "dpmm").equals(ZONES.assign(label="市场"))
    assert citytide.read(store.root, "dpmm_curves")["of"].tolist() == store.read_note("last") == ["市场"]
    data = re.search(rb'<script id="data"[^>]*>([^<]*)', fetch(page))[1]
    assert json.loads(gzip.decompress(base64.b64decode(data)))["layers"][0]["labels"] == ["市场", "unknown"]


def test_a_table_uploaded_from_a_disk_is_read_and_added_to(remote, tmp_path):
    commit(Store(tmp_path), {"a": 1, "b": 2})
    upload(tmp_path / "features" / "support", remote / "features" / "support")
    commit(store := Store(remote), {"c": 3}, keep=["a.parquet"])
    store.purge("support")
    assert (events(store), data_files(store)) == ([1, 3], ["a.parquet", "c.parquet"])


def test_a_second_run_is_refused_for_as_long_as_the_first_lives(remote, quick_lease):
    with (first := Store(remote)).locked():
        time.sleep(3.2)  # longer than a silent lease would last
        with pytest.raises(CitytideError, match="Another run is writing"), Store(remote).locked():
            pass
        commit(first, {"a": 1})
    with (second := Store(remote)).locked():
        assert events(second) == [1]


def test_runs_that_start_at_once_never_overlap(remote, monkeypatch):
    monkeypatch.setattr(locking, "BEAT_S", 0.2)

    def add_one(_):
        while True:
            try:
                with (store := Store(remote)).locked():
                    return commit(store, {"a": events(store)[0] + 1})
            except CitytideError as error:
                assert "Another run is writing" in str(error)

    commit(Store(remote), {"a": 0})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(4)))
    assert events(Store(remote)) == [4]


def test_a_run_that_fell_silent_and_was_replaced_commits_nothing(remote, quick_lease, monkeypatch):
    monkeypatch.setattr(locking.Lease, "_keep_alive", lambda self: None)
    with (first := Store(remote)).locked(), first.drafting("support") as draft:
        files = draft.write(support(1), "a")
        with (second := Store(remote)).locked():
            commit(second, {"b": 2})
        with pytest.raises(CitytideError, match="took over"):
            first.commit(draft, Manifest("f", {}, files))
    assert (events(second), data_files(second)) == ([2], ["b.parquet"])


KILLED_WITH_THE_LEASE = """
import os, signal, sys
from stores import support
from citytide.storage.store import Store
with (store := Store(sys.argv[1])).locked(), store.drafting("support") as draft:
    draft.write(support(2), "half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_run_neither_blocks_the_next_nor_leaves_its_files(remote, quick_lease):
    commit(store := Store(remote), {"a": 1})
    before = files_under(remote)
    assert python(KILLED_WITH_THE_LEASE, remote).returncode == -signal.SIGKILL
    assert (events(store), data_files(store)) == ([1], ["a.parquet", "half.parquet"])
    with store.locked():
        pass
    assert files_under(remote) == before


def test_a_run_that_lost_its_lease_writes_no_result_and_no_report(remote, quick_lease, monkeypatch, tmp_path):
    monkeypatch.setattr(locking.Lease, "_keep_alive", lambda self: None)
    config = write_flows(
        remote, observe(plant(30, 0, daily=300)[1], 5, 0), mlflow={"uri": f"sqlite:///{tmp_path}/a.db"}
    )
    with (first := Store(remote)).locked():
        with Store(remote).locked():
            pass
        for write in (lambda: train_stale(config, first, ["dpmm"]), lambda: write_report(config, first)):
            with pytest.raises(CitytideError, match="took over"):
                write()
    assert not [name for name in files_under(remote) if name.startswith(("results", "report"))]
