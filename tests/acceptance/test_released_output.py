"""An output that a release made, with its raw records gone, opens whole, takes another day and lends its models."""

import shutil

import numpy as np
import pandas as pd
import pytest
from releases import RELEASES, run_release

import citytide
from citytide.training.tracking import model_files, runs
from citytide.training.tracking.compare import compare

pytestmark = pytest.mark.usefixtures("spark")
MODELS = ("fusion", "ufai", "dpmm", "tp2e", "attstfn")
LAST_DAY = "2019-03-11"
MAKE = f"""
import os
from pathlib import Path
import pandas as pd
from citytide.conf.tables import SCHEMAS
from citytide.jobs.session import spark_session
from citytide.jobs.simulation import simulate

city = simulate(spark_session(sedona=True), Path("city"), 3000, 8, 5, taxis=150, side_km=4)
city.write_text(city.read_text() + '''
scoring: {{folds: 2}}
fusion: {{families: [linear]}}
ufai: {{max_epochs: 4}}
tp2e: {{max_epochs: 4}}
attstfn: {{baselines: []}}
''')
for path in list(Path("city").glob("*/{LAST_DAY}*.parquet")):
    os.renames(path, "later" / path)
citytide.run(city, "stays")
citytide.forget(city, pd.read_parquet("city/truth/people")["user"][:1])
output = citytide.run(city, tables_only=True)
citytide.run(city, *{MODELS})
Path("expected").mkdir()
for name in (*SCHEMAS, *(path.stem for path in output.glob("results/*.parquet"))):
    if name != "attributes":
        citytide.read(output, name).to_pickle(f"expected/{{name}}.pickle")

import json
from citytide.training.tracking import mlflow
mlflow.set_tracking_uri(f"sqlite:///{{output}}/mlflow.db")
shapes = citytide.read(output, "regions").set_index("region").geometry
tables = ("regions", "region_weeks", "flows", "visits", "transfers")
rows = {{method: citytide.read(output, table) for method, table in zip({MODELS}, tables)}}
rows["fusion"] = pd.DataFrame({{"config": [str(city)]}})
rows["tp2e"]["geometry"] = shapes[rows["tp2e"]["region"]].to_numpy()
answers, places = [], pd.DataFrame({{"lon": shapes.centroid.x, "lat": shapes.centroid.y}})
for method in {MODELS}:
    for run in json.loads((output / "results" / f"{{method}}.json").read_text())["runs"]:
        own, uri = places if run["role"] == "control" else rows[method], run["model_uri"]
        if uri:
            answers.append((method, run["name"], uri, own, mlflow.pyfunc.load_model(uri).predict(own)))
pd.to_pickle(answers, "answers.pickle")
"""


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    run_release(request.param, MAKE, folder)
    for name in ("signalling", "taxis"):
        shutil.rmtree(folder / "city" / name)
    return folder


def assert_same(now, then, **options):
    """The release's pandas held text as objects, with None where it is missing."""
    now, then = (pd.DataFrame(rows).where(rows.notna(), np.nan).infer_objects() for rows in (now, then))
    pd.testing.assert_frame_equal(now, then, check_column_type=False, check_index_type=False, **options)


def expected(folder, name):
    return pd.read_pickle(folder / "expected" / f"{name}.pickle")


def test_every_table_result_and_run_opens_whole(released):
    names = [path.stem for path in (released / "expected").iterdir()]
    assert {"stays", "region_weeks", "od", "support", "fusion_zones", *MODELS} <= set(names)
    for name in names:
        assert_same(
            citytide.read(released / "city" / "out", name), expected(released, name), check_dtype=False, obj=name
        )
    said = compare(citytide.load_config(released / "city" / "CITY.yaml"))
    assert all(f"{method}, trained" in said for method in MODELS)


def test_every_model_gives_the_labels_that_it_gave(released, monkeypatch):
    """As it lies, and once it has been turned into today's files."""
    city = released / "city" / "CITY.yaml"
    citytide.run(city, "support", "profiles")  # fusion reads the tables themselves
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{released}/city/out/mlflow.db")
    answers = pd.read_pickle(released / "answers.pickle")
    assert len(answers) == 18
    for method, name, uri, rows, then in answers:
        logged = runs.mlflow.pyfunc.load_model(uri)
        converted = [] if name == "knn" else [model_files.loads(model_files.dumps(logged.unwrap_python_model().model))]
        for now in (model(rows) for model in (logged.predict, *converted)):
            if name == "fusion":  # quiet regions are now left out, and their neighbours miss them a little
                both = then.merge(now[now["label"] != "unknown"], on="region")
                assert len(both) > 300 and (both["label_x"] == both["label_y"]).mean() > 0.98
            else:
                assert_same(now, then, check_dtype=False, atol=1e-5, obj=f"{method}: {name}")


def test_another_day_is_added_and_the_registered_models_label_it(released):
    city, output = released / "city" / "CITY.yaml", released / "city" / "out"
    shutil.copytree(released / "later" / "city", released / "city", dirs_exist_ok=True)
    models = [f"models.{method}=models:/citytide-{method}/1" for method in MODELS]
    citytide.run(city, *MODELS, "od", "report", overrides=models)

    eve = pd.Timestamp(LAST_DAY, tz="Asia/Shanghai") - pd.Timedelta(hours=14)
    then, now = expected(released, "stays"), citytide.read(output, "stays")
    early = [
        rows[rows["end"] < eve].sort_values(["user", "start"], ignore_index=True) for rows in (then, now[list(then)])
    ]
    assert_same(*early)
    assert len(then) * 1.1 < len(now) < len(then) * 1.25
    then, now = expected(released, "trips"), citytide.read(output, "trips")
    assert len(then) * 1.1 < len(now) < len(then) * 1.25
    pairs = (
        then[then["end"] < eve]
        .reset_index()
        .merge(now, on=list(then.columns.drop(["start", "end"])), suffixes=("", "_now"))
    )
    within = (pairs["start"] <= pairs["start_now"]) & (pairs["end_now"] <= pairs["end"])
    assert pairs.loc[within, "index"].nunique() == (then["end"] < eve).sum()
    forgotten, kept = citytide.pseudonyms(output, pd.read_parquet(city.parent / "truth" / "people")["user"][:2])
    users = set(citytide.read(output, "stays")["user"])
    assert kept in users and forgotten not in users

    for method in MODELS:
        column = "type" if method == "tp2e" else "label"
        then, now = (
            rows[rows["label"] != "unknown"].drop_duplicates("region").set_index("region")[column]
            for rows in (expected(released, method), citytide.read(output, method))
        )
        both = then.index.intersection(now.index)
        assert len(both) > 30 and (then[both] == now[both]).mean() > (0.6 if method == "attstfn" else 0.85), method
