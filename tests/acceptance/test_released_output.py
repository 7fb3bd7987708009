"""An output that a release made, with its raw records gone, opens whole, takes another day and lends its models."""

import shutil

import numpy as np
import pandas as pd
import pytest
from releases import RELEASES, run_release

import citytide
from citytide.training import tracking
from citytide.training.compare import compare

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
"""


@pytest.fixture(scope="module", params=RELEASES)
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    run_release(request.param, MAKE, folder)
    for name in ("signalling", "taxis"):
        shutil.rmtree(folder / "city" / name)
    return folder


def expected(folder, name):
    return pd.read_pickle(folder / "expected" / f"{name}.pickle")


def test_every_table_result_and_run_opens_whole(released):
    names = [path.stem for path in (released / "expected").iterdir()]
    assert {"stays", "region_weeks", "od", "support", "fusion_zones", *MODELS} <= set(names)
    for name in names:
        pd.testing.assert_frame_equal(citytide.read(released / "city" / "out", name), expected(released, name))
    said = compare(citytide.load_config(released / "city" / "CITY.yaml"))
    assert all(f"{method}, trained" in said for method in MODELS)


def test_a_model_labels_rows_in_mlflow_as_it_did(released):
    uri = f"sqlite:///{released}/city/out/mlflow.db"
    model = tracking.mlflow.pyfunc.load_model(
        tracking.client_of(uri).get_model_version_download_uri("citytide-ufai", 1)
    )
    weeks, then = expected(released, "region_weeks"), expected(released, "ufai").set_index("region")
    found = weeks[["region"]].join(model.predict(weeks)).drop_duplicates("region").set_index("region")
    then = then[~then["held_out"] & (then["label"] != "unknown")]  # the others were labelled by one fold's network
    assert len(then) > 3
    assert found["label"][then.index].tolist() == then["label"].tolist()
    np.testing.assert_allclose(found["confidence"][then.index], then["confidence"], rtol=1e-4)


def test_another_day_is_added_and_the_registered_models_label_it(released):
    city, output = released / "city" / "CITY.yaml", released / "city" / "out"
    shutil.copytree(released / "later" / "city", released / "city", dirs_exist_ok=True)
    models = [f"models.{method}=models:/citytide-{method}/1" for method in MODELS]
    citytide.run(city, *MODELS, "od", "report", overrides=models)

    eve = pd.Timestamp(LAST_DAY, tz="Asia/Shanghai") - pd.Timedelta(hours=14)
    for table in ("stays", "trips"):
        then, now = expected(released, table), citytide.read(output, table)
        early = [rows[rows["end"] < eve].sort_values(["user", "start"], ignore_index=True) for rows in (then, now)]
        pd.testing.assert_frame_equal(*early)
        assert len(then) * 1.1 < len(now) < len(then) * 1.25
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
