"""Nothing is called current that is damaged, deleted or edited."""

import json
import subprocess
import sys
from subprocess import PIPE

import geopandas
import numpy as np
import pytest
import shapely
from cities import configure, place
from dpmm_city import observe, plant, write_flows
from stores import commuters

import citytide
from citytide.storage.store import Store

# Keeps the file open, as QGIS does.
EDITOR = """
import sqlite3, sys
plan = sqlite3.connect(sys.argv[1], isolation_level=None)
plan.execute("PRAGMA journal_mode=WAL")
input(f"{plan.execute('SELECT count(*) FROM plan').fetchall()}\\n")
plan.execute("UPDATE plan SET label = 'park'")
print(flush=True)
sys.stdin.read()
"""


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize("records_sizes", [True, False])
def test_a_table_that_is_cut_short_is_named_and_made_again(spark, tmp_path, records_sizes):
    config = configure(tmp_path, signalling=commuters(range(3)))
    store = Store(citytide.run(config, "region_weeks"))
    whole, manifest = citytide.read(store.root, "region_weeks"), store.folder("region_weeks") / "_manifest.json"
    for damaged in (lambda: store.paths("region_weeks")[0], lambda: manifest.with_name("_common_metadata")):
        if not records_sizes:  # as release 0.2.0 wrote it
            manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"sizes": {}}))
        cut(path := damaged())
        if path.suffix:
            with pytest.raises(citytide.CitytideError, match=f"{path.name} is missing or damaged"):
                citytide.read(store.root, "region_weeks")
        citytide.run(config, "region_weeks")
        assert damaged().stat().st_size > 100
        np.testing.assert_array_equal(np.stack(citytide.read(store.root, "region_weeks")["x"]), np.stack(whole["x"]))


def test_results_that_are_deleted_or_cut_short_come_back(tmp_path, monkeypatch):
    write_flows(tmp_path, observe(plant(30, 0, daily=300)[1], 5, 0))
    config = {"timezone": "UTC", "output": tmp_path, "dpmm": {"alpha": 0.1, "beta": 1, "sweeps": 8}}
    citytide.train(config, "dpmm")
    results, trained = tmp_path / "results", []
    whole = {path.name: path.read_bytes() for path in results.iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr("citytide.trainer._in_a_new_process", lambda *_: trained.append(True) or [])
        for path in (*results.iterdir(), tmp_path / "mlflow.db"):
            content = path.read_bytes()
            for damage in (cut, lambda path: path.unlink())[path.suffix == ".db" :]:
                citytide.train(config, "dpmm")
                assert not trained
                damage(path)
                citytide.train(config, "dpmm")
                assert trained.pop(), path
                path.write_bytes(content)
    cut(results / "dpmm_curves.parquet")
    cut(results / "dpmm.json")
    citytide.train(config, "dpmm")
    assert (results / "dpmm_curves.parquet").read_bytes() == whole["dpmm_curves.parquet"]

    cut(Store(tmp_path).paths("flows")[0])
    with pytest.raises(citytide.CitytideError, match="flows has a file that is missing or cut short"):
        citytide.train(config | {"seed": 1}, "dpmm")


def test_edits_that_wait_in_a_geopackages_log_are_seen(spark, tmp_path):
    plan = tmp_path / "plan.gpkg"
    shape = shapely.box(*place(-900, -900), *place(900, 900))
    geopandas.GeoDataFrame({"label": ["work"]}, geometry=[shape], crs=4326).to_file(plan, SPATIAL_INDEX="NO")
    config = configure(tmp_path, signalling=commuters([0]), labels=plan)
    with subprocess.Popen([sys.executable, "-c", EDITOR, plan], stdin=PIPE, stdout=PIPE, text=True) as editor:
        editor.stdout.readline()
        assert set(citytide.read(citytide.run(config, "labels"), "labels")["label"]) == {"work"}
        before = plan.stat()
        print(file=editor.stdin, flush=True)
        editor.stdout.readline()
        assert (plan.stat().st_size, plan.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
        assert set(citytide.read(citytide.run(config, "labels"), "labels")["label"]) == {"park"}
