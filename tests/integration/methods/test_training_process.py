"""The training process as the front door runs it, and what it leaves in `results/` and MLflow."""

import shutil
import subprocess
import sys
from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import psutil
import pytest
from small_city import write_city

from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.conf.settings import Config, Tracking
from citytide.storage.results import read_summary, result_path, stored_fingerprint
from citytide.storage.store import Store
from citytide.training.outcome import Run, Training
from citytide.training.tracking import runs
from citytide.training.tracking.compare import compare

pytestmark = pytest.mark.usefixtures("forget_the_store")


def run_process(config, folder):
    (folder / "CITY.yaml").write_text(config.model_dump_json(), "utf-8")
    command = [sys.executable, "-m", "citytide", "train", "CITY.yaml", "ufai"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=folder)


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    config, truth = write_city(folder / "城市 1")
    config = load_config(config, ["ufai.max_epochs=4", "scoring.folds=2", "inputs={flows: gone, labels: gone}"])
    process = run_process(config, folder)
    assert process.returncode == 0, process.stderr
    return config, truth, process


def test_every_region_is_published_and_nothing_else_is_left_or_said(city):
    config, truth, process = city
    store = Store(config.output)
    zones = geopandas.read_parquet(result_path(store, "ufai"))
    assert zones["label"].tolist() == ["unknown"] * 2 + truth[2:].tolist()
    assert zones["confidence"].isna().tolist() == [True] * 2 + [False] * 62
    assert zones["held_out"].tolist() == [False] * 2 + [True] * 54 + [False] * 8
    assert zones["given_label"].tolist()[:56] == truth[:56].tolist()
    assert zones.crs.to_epsg() == 4326
    assert stored_fingerprint(store, "ufai")
    assert {path.name for path in store.root.parent.iterdir()} == {store.root.name, "CITY.yaml"}
    assert process.stdout == ""
    assert all(line.startswith(("  ufai: ", "ufai: training", "Report: ")) for line in process.stderr.splitlines())


def test_each_model_is_a_run_whose_model_labels_raw_rows(city):
    config, truth, _ = city
    store, client = Store(config.output), runs.connect(config)
    runs.mlflow.set_tracking_uri(client.tracking_uri)
    rows = pd.read_parquet(store.paths("region_weeks")[0])[-16:].assign(lon=116.0, lat=40.0)
    summary = read_summary(store, "ufai")["runs"]
    assert [run["role"] for run in summary] == ["method"] + ["baseline"] * 7 + ["control"] * 2
    for run in summary:
        logged = client.get_run(run["run_id"])
        assert run["metrics"].items() <= logged.data.metrics.items()
        assert run["metrics"]["coverage"] == 54 / 56
        assert {used.dataset.digest for used in logged.inputs.dataset_inputs} == {
            "regions-1",
            "labels-1",
            "weeks-1",
            "support-1",
        }
        files = {"scores.json", "confusion_and_roc.svg", *["comparison.svg"] * (run["role"] == "method")}
        assert {file.path for file in client.list_artifacts(run["run_id"])} == files
        assert (run["model_uri"] is None) == (run["name"] in ("knn", "naive_bayes"))
        if run["model_uri"] is None:
            continue
        labels = runs.mlflow.pyfunc.load_model(run["model_uri"]).predict(rows)
        right = np.mean(labels["label"].to_numpy() == truth[rows["region"]].to_numpy())
        learns = run["role"] != "control"
        assert (run["metrics"]["macro_f1"] > 0.7, right > 0.7) == (learns, learns), run["name"]
        if run["name"] == "ufai":
            published = pd.read_parquet(result_path(store, "ufai"))["confidence"][-8:]
            np.testing.assert_allclose(labels["confidence"][::2], published, rtol=1e-5)
            assert len(client.get_metric_history(run["run_id"], "checking_loss/fold_1")) == 4


def test_compare_shows_the_latest_training_and_what_earlier_ones_did_differently(city):
    config, _, _ = city
    lines = compare(config).splitlines()
    assert lines[2].split()[:4] == ["ufai", "method", "1.000", "1.000-1.000"]
    assert [line.split()[1] for line in lines[3:12]] == ["baseline"] * 7 + ["control"] * 2

    runs.open_experiment(config)
    first = Training("1", "other", "f", {"seed": 0}, {"flows": "a"})
    runs.log_run(first, Run("other", "method", {"k": 3}, {"silhouette": 0.25}), None, {})
    runs.log_run(replace(first, id="2"), Run("other", "method", {"k": 4}, {"silhouette": 0.5}), None, {})
    lines = compare(config).splitlines()
    assert lines[2].split() == ["other", "method", "0.500"]
    assert lines[6].split()[2:] == ["0.250", "k=3"]


def test_a_copied_output_logs_into_itself(city, tmp_path):
    shutil.copy(Store(city[0].output).root / "mlflow.db", tmp_path)
    config = Config(timezone="UTC", output=str(tmp_path))
    runs.open_experiment(config)
    runs.log_run(Training("3", "copy", "f", {}, {}), Run("copy", "method", {}, {}), None, {"note.txt": "here"})
    assert [path.read_text() for path in tmp_path.rglob("note.txt")] == ["here"]
    assert "ufai, trained" in compare(config)


def test_compare_before_any_training_says_so_and_creates_nothing(tmp_path):
    with pytest.raises(CitytideError, match="No method has been trained"):
        compare(Config(timezone="UTC", output=str(tmp_path)))
    assert not list(tmp_path.iterdir())


def test_a_store_that_cannot_be_opened_is_named_without_its_password(tmp_path):
    config = Config(timezone="UTC", output=str(tmp_path), mlflow=Tracking(uri="nonsense://me:secret@/runs"))
    with pytest.raises(CitytideError, match="Cannot open the MLflow store") as error:
        compare(config)
    assert "secret" not in str(error.value)


def test_a_fault_in_training_is_a_bare_message(tmp_path):
    config, _ = write_city(tmp_path / "out", relabel=lambda labels: labels.assign(label="work"))
    process = run_process(load_config(config, ["inputs={flows: gone, labels: gone}"]), tmp_path)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("citytide: Too few labels to learn from.")


def test_the_trainer_ends_with_a_killed_run_and_publishes_nothing(tmp_path):
    config, _ = write_city(tmp_path / "out")
    (tmp_path / "CITY.yaml").write_text(load_config(config, ["inputs={flows: gone, labels: gone}"]).model_dump_json())
    command = [sys.executable, "-m", "citytide", "train", "CITY.yaml", "ufai"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if "labelled regions" in line)
        children = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        assert "baselines" not in run.stderr.read()  # which ends when the last of them does
    assert len(children) >= 2 and not (tmp_path / "out" / "results").exists()
