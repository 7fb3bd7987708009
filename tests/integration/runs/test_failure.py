"""Runs that are killed, retried or short of disk end with the same tables as a clean run."""

import errno
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import yaml
from cities import ZONE
from small_city import squares
from stores import KEY, TARGETS, commit, commuters, events, python, support, tables_of

import citytide
from citytide.cli import main
from citytide.conf.errors import CitytideError
from citytide.storage.locations import files_under
from citytide.storage.privacy.scratch import remove_abandoned, scratch_folder
from citytide.storage.results import stored_fingerprint, write_result
from citytide.storage.store import Store

# A run that dies at `moment` of `table`. With `twice`, every task that writes fails once after it has written.
DOOMED_RUN = """
import os, signal, sys, time
from contextlib import contextmanager
from pyspark import TaskContext
import citytide
from citytide.storage.store import Draft, Store
from stores import TARGETS

city, table, moment, twice, driver = *sys.argv[1:], os.getpid()

def die():
    os.kill(driver, signal.SIGKILL)
    os._exit(1)

class Unlucky(Draft):
    def write(self, *arguments):
        files, task = super().write(*arguments), TaskContext.get()
        if task and (self.table, moment) == (table, "in a task"):
            die()
        if task and twice and task.attemptNumber() == 0:
            open(twice, "a").close()
            raise RuntimeError("the machine went away")
        return files

@contextmanager
def drafting(store, name, real=Store.drafting):
    with real(store, name) as draft:
        yield Unlucky(**vars(draft))

def commit(store, draft, manifest, real=Store.commit):
    if (draft.table, moment) == (table, "before its commit"):
        die()
    real(store, draft, manifest)

Store.drafting, Store.commit = drafting, commit
citytide.run(city, *TARGETS, overrides=["spark.properties={spark.master: 'local[2,2]'}"])
"""

DOOMED_PUBLISHER = """
import os, signal, sys
from small_city import squares
from citytide.storage.results import write_result
from citytide.storage.store import Store

def replace(source, target, real=os.replace):
    if str(target).endswith(".json"):
        os.kill(os.getpid(), signal.SIGKILL)
    real(source, target)

os.replace = replace
write_result(Store(sys.argv[1]), "dpmm", squares(4).assign(label="new"), {"fingerprint": "2", "tables": {}, "runs": []})
"""


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("CITYTIDE_KEY", KEY)


def write_city(folder, days):
    (folder / "raw").mkdir(exist_ok=True)
    for day in days:
        commuters([day]).to_parquet(folder / "raw" / f"{day}.parquet")
    (folder / "CITY.yaml").write_text(yaml.dump({"timezone": ZONE, "inputs": {"signalling": "raw"}}))
    return folder / "CITY.yaml"


@pytest.fixture(scope="module")
def clean(spark, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CITYTIDE_KEY", KEY)
        return tables_of(citytide.run(write_city(tmp_path_factory.mktemp("clean"), range(3)), *TARGETS))


def leftovers(store):
    """What is neither committed nor a replaced version that waits out its grace."""
    names = files_under(store.root)
    waiting = tuple(name.removesuffix(".retired") for name in names if name.endswith(".retired"))
    live = tuple(str(link.resolve().relative_to(store.root)) for link in store.root.glob("*/*") if link.is_symlink())
    return [name for name in names if ".versions" in name and not name.startswith(waiting + live)]


@pytest.mark.parametrize(
    ("table", "moment", "twice", "renewed"),
    [
        ("stays", "in a task", False, []),
        ("anchors", "before its commit", False, ["stays"]),
        ("trips", "before its commit", True, ["stays", "anchors"]),
    ],
)
def test_a_killed_driver_loses_and_doubles_nothing(clean, tmp_path, monkeypatch, table, moment, twice, renewed):
    store = Store(citytide.run(write_city(tmp_path, range(2)), "stays", "trips"))
    earlier = {name: store.committed(name).fingerprint for name in ("stays", "anchors", "trips")}
    city, retried = write_city(tmp_path, [2]), tmp_path / "retried"
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(scratch))
    killed = python(DOOMED_RUN, city, table, moment, retried if twice else "", env=os.environ | {"TMPDIR": scratch})
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert retried.exists() == twice
    assert leftovers(store)

    for name, fingerprint in earlier.items():
        assert (store.committed(name).fingerprint != fingerprint) == (name in renewed)
        assert len(pd.read_parquet(store.folder(name))) == store.committed(name).rows > 0
    stays, traces = store.paths("stays"), list(scratch.rglob(".citytide-scratch"))
    assert tables_of(citytide.run(city, *TARGETS)) == clean
    assert not leftovers(store)
    assert store.paths("stays") == stays or "anchors" not in renewed, "what was committed is not built again"
    assert traces or table != "stays"
    assert not [mark for mark in traces if mark.parent.exists()]


def test_a_kill_while_publishing_leaves_a_whole_map_that_is_not_current(tmp_path):
    store, zones, summary = Store(tmp_path), squares(4), {"tables": {}, "runs": []}
    write_result(store, "dpmm", zones.assign(label="old"), summary | {"fingerprint": "1"})
    assert python(DOOMED_PUBLISHER, tmp_path).returncode == -signal.SIGKILL
    assert citytide.read(tmp_path, "dpmm")["label"].tolist() == ["new"] * 4
    assert stored_fingerprint(store, "dpmm") is None
    assert len(files_under(tmp_path / "results")) == 3
    with store.locked():
        write_result(store, "dpmm", zones.assign(label="new"), summary | {"fingerprint": "2"})
    assert stored_fingerprint(store, "dpmm") == "2"
    assert files_under(tmp_path / "results") == {"dpmm.json", "dpmm.parquet"}


def test_a_second_run_is_refused_in_mid_build_and_harms_nothing(clean, tmp_path, monkeypatch):
    city, real, second = write_city(tmp_path, range(3)), Store.commit, []

    def commit_after_a_rival(store, draft, manifest):
        if not second:
            second.append(python("import sys; from citytide.cli import main; sys.exit(main())", "run", city, "stays"))
        real(store, draft, manifest)

    monkeypatch.setattr(Store, "commit", commit_after_a_rival)
    assert tables_of(citytide.run(city, *TARGETS)) == clean
    assert second[0].returncode == 1
    assert "Another run is writing" in second[0].stderr


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounted = subprocess.run(f"mount -t tmpfs -o size=2m citytide '{disk}'", shell=True, capture_output=True)
    if mounted.returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize(
    ("what", "message"), [("output", "No space left on device. Free some space"), ("scratch", "set SPARK_LOCAL_DIRS")]
)
def test_a_full_disk_gets_one_line_and_loses_nothing(clean, tmp_path, small_disk, monkeypatch, capfd, what, message):
    output = small_disk / "out" if what == "output" else tmp_path / "out"
    if what == "scratch":
        monkeypatch.setenv("SPARK_LOCAL_DIRS", str(small_disk))
    command = ["run", str(write_city(tmp_path, range(2))), "--set", f"output={output}"]
    assert main([*command, "stays"]) == 0
    before = citytide.read(output, "stays")
    write_city(tmp_path, [2])
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(2 << 20))
    capfd.readouterr()

    assert main([*command, *TARGETS]) == 1
    said = capfd.readouterr().err
    assert message in said.splitlines()[-1]
    assert "Traceback" not in said
    assert citytide.read(output, "stays").equals(before)
    assert not leftovers(Store(output))
    (small_disk / "filler").unlink()
    assert main([*command, *TARGETS]) == 0
    assert tables_of(output) == clean


def test_a_disk_that_fills_at_any_step_of_a_commit_leaves_a_whole_table(tmp_path, monkeypatch):
    outcomes, real = [], os.fsync
    while "done" not in outcomes:
        commit(store := Store(tmp_path / str(len(outcomes))), {"a": 1})
        allowed = iter(range(len(outcomes)))

        def fsync(file, allowed=allowed):
            if next(allowed, None) is None:
                raise OSError(errno.ENOSPC, "full")
            real(file)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                commit(store, {"b": 2}, keep=["a.parquet"])
                outcomes.append("done")
            except CitytideError as error:
                assert "No space left on device" in str(error)
                outcomes.append(events(store))
        with store.locked():
            assert events(store) in ([1], [1, 2])
            assert not leftovers(store)
    assert outcomes[0] == [1]
    assert outcomes[-2] == [1, 2]


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="names a descriptor's file through /proc")
def test_data_reaches_the_disk_before_the_manifest_and_that_before_the_link(tmp_path, monkeypatch):
    store, synced = Store(tmp_path), []

    def fsync(file):
        path = Path(f"/proc/self/fd/{file if isinstance(file, int) else file.fileno()}").readlink()
        synced.append((path.name.rpartition("-")[2], store.folder("support").exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    commit(store, {"day=1/a": 1, "b": 2})
    manifest = synced.index(("_manifest.json", False))
    assert {"a.parquet", "b.parquet", "day=1", ".versions"} <= {name for name, _ in synced[:manifest]}
    assert synced[-1] == ("features", True)


def test_a_dead_draft_goes_but_not_what_others_put_in_it(tmp_path):
    draft = (never_closed := Store(tmp_path).drafting("support")).__enter__()
    draft.write(support(1), "day=1/a")
    (draft.folder / "cut short.parquet").write_bytes(b"PAR1" + bytes(100))
    (draft.folder / "notes.txt").write_text("mine")
    pd.DataFrame({"mine": [1]}).to_parquet(draft.folder / "mine.parquet")
    with Store(tmp_path).locked():
        assert files_under(draft.folder) == {"notes.txt", "mine.parquet"}
    never_closed.__exit__(None, None, None)


@pytest.mark.parametrize("kind", ["file", "link", "dangling link"])
def test_whatever_else_has_a_tables_name_is_left(tmp_path, kind):
    commit(Store(tmp_path / "other"), {"a": 1})
    (name := tmp_path / "out" / "features" / "support").parent.mkdir(parents=True)
    if kind == "file":
        name.write_text("mine")
    else:
        name.symlink_to(tmp_path / "other" / "features" / ("support" if kind == "link" else "gone"))
    before = name.lstat()
    with pytest.raises(CitytideError, match="did not write"):
        commit(Store(tmp_path / "out"), {"a": 2})
    assert name.lstat().st_ino == before.st_ino
    assert events(Store(tmp_path / "other")) == [1]


def test_a_copy_that_followed_links_is_added_to_where_hard_links_fail(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links here")

    commit(Store(tmp_path / "first"), {"day=1/a": 1, "b": 2})
    store = Store(shutil.copytree(tmp_path / "first", tmp_path / "copy"))
    (store.folder("support") / "notes.txt").write_text("mine")
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    commit(store, {"c": 3}, keep=["day=1/a.parquet"])
    store.purge("support")
    assert events(store) == [3, 1]
    assert (store.folder("support") / "notes.txt").read_text() == "mine"
    assert len(list((store.root / "features" / ".versions").iterdir())) == 1


def test_scratch_folders_in_use_and_those_of_others_stay(tmp_path):
    (theirs := tmp_path / "citytide-demo").mkdir()
    with scratch_folder(str(tmp_path)) as first, scratch_folder(str(tmp_path)) as second:
        remove_abandoned(str(tmp_path))
        assert set(tmp_path.iterdir()) == {theirs, first, second}
    assert list(tmp_path.iterdir()) == [theirs]
