"""Registered models label other cities, through a real `mlflow server` on loopback and through an output's own file."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from dpmm_city import observe, plant, write_flows
from small_city import write_city

import citytide
from citytide.conf.errors import CitytideError
from citytide.conf.load import load_config
from citytide.planning.plan import make_plan, unmet_requirement
from citytide.planning.staleness import fingerprint, lineage
from citytide.report import write_report
from citytide.storage.results import read_summary, result_path
from citytide.storage.store import Store
from citytide.training import loop, pinned
from citytide.training.dpmm import train as dpmm
from citytide.training.outcome import LABELS, Run, Signature, Training
from citytide.training.publish import run_methods
from citytide.training.tracking import model_files, registry, runs, stores
from citytide.training.tracking.compare import compare
from citytide.training.ufai import train as ufai

pytestmark = pytest.mark.usefixtures("forget_the_store")
STORED = {"model.json": b"null", "weights.npz": b""}, Signature({"x": "any"}, LABELS)
BOTH = {"ufai": "print-1", "dpmm": "print-2"}


def changed(config, **settings):
    return load_config(config.model_dump() | settings)


def city(folder, count, seed, **layout):
    """With `region_weeks` and `flows`. Returns each region's use and its activity type."""
    config, truth = write_city(folder, count, seed=seed, **layout)
    kind, rates = plant(count, seed, daily=300)
    write_flows(folder, observe(rates, 5, seed))
    return config, truth.to_numpy(), kind


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///runs.db", "--artifacts-destination", str(folder / "files")]
    offline = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    environment = os.environ | offline | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while True:
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def first(server, tmp_path_factory):
    config = city(tmp_path_factory.mktemp("first"), 100, 0)[0]
    config = changed(config, mlflow={"uri": server}, ufai={"max_epochs": 4}, scoring={"folds": 2})
    config = changed(config, dpmm={"alpha": 0.01, "beta": 1})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ufai, "BASELINES", {})
        assert run_methods(config, Store(config.output), BOTH) == []
    return config


@pytest.fixture(scope="module")
def models(first):
    asking = changed(first, models={method: f"models:/citytide-{method}/1" for method in BOTH})
    return {method: model_files.loads(registry.fetch(asking, method)[1]) for method in BOTH}


@pytest.fixture(scope="module")
def second(first, server, tmp_path_factory):
    """Labelled by the first city's models, with whatever trains taken away."""
    config, truth, kind = city(tmp_path_factory.mktemp("second"), 144, 1)
    runs.connect(first).set_registered_model_alias("citytide-ufai", "champion", "1")
    named = {"ufai": "models:/citytide-ufai@champion", "dpmm": "models:/citytide-dpmm/latest"}
    config = changed(config, mlflow={"uri": server}, models=named, inputs={"labels": "plan.csv"})
    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((loop, "epochs"), (ufai, "train"), (dpmm, "train"), (dpmm, "fit")):
            patch.delattr(module, name)
        assert run_methods(config, Store(config.output), BOTH) == []
    return config, truth, kind


def test_the_server_gets_the_runs_their_files_and_a_version_of_each_method(first):
    client, store = runs.connect(first), Store(first.output)
    for method in BOTH:
        own, *others = read_summary(store, method)["runs"]
        assert [run["registered"] for run in (own, *others)] == [f"models:/citytide-{method}/1"] + [None] * len(others)
        assert client.get_model_version(f"citytide-{method}", "1").run_id == own["run_id"]
        assert own["metrics"].items() <= client.get_run(own["run_id"]).data.metrics.items()
        assert "scores.json" in {file.path for file in client.list_artifacts(own["run_id"])}
    assert not list(store.root.glob("ml*"))
    assert "ufai, trained" in compare(first)


def test_another_city_is_labelled_scored_and_logged_without_training(second):
    config, truth, kind = second
    store, client = Store(config.output), runs.connect(config)
    zones, types = (pd.read_parquet(result_path(store, method)) for method in BOTH)
    assert zones["label"].tolist() == ["unknown"] * 2 + truth[2:].tolist()
    assert not zones["held_out"].any()
    assert (types["label"] == kind).mean() > 0.9
    for method in BOTH:
        summary, used = read_summary(store, method), f"models:/citytide-{method}/1"
        run = client.get_run(summary["runs"][0]["run_id"]).data
        assert summary["model"] == run.tags["citytide.model"] == run.params["model"] == used
        assert used in summary["notes"][0]
        assert summary["runs"][0]["registered"] is None
        assert f"{method}, labelled by {used}" in compare(config)
    metrics = read_summary(store, "ufai")["runs"][0]["metrics"]
    assert (metrics["accuracy"], metrics["regions"], metrics["coverage"]) == (1, 134, 134 / 136)
    assert "trained" not in compare(config)
    write_report(config)
    assert "registered model models:/citytide-ufai/1" in (store.root / "report.html").read_text()


def test_a_moved_alias_makes_the_result_stale_and_a_pinned_run_ignores_it(first):
    client, store = runs.connect(first), Store(first.output)
    runs.open_experiment(first)
    for _ in range(2):
        runs.log_run(Training("1", "other", "f", {}, {}, "moving"), Run("other", "method", {}, {}), STORED, {})
    config, prints = changed(first, models={"ufai": "models:/moving@live"}), []
    for version in "121":
        client.set_registered_model_alias("moving", "live", version)
        prints.append(fingerprint(lineage(config, store, "ufai")))
    assert prints[0] == prints[2] != prints[1]
    fixed = pinned(config)
    client.set_registered_model_alias("moving", "live", "2")
    assert fingerprint(lineage(fixed, store, "ufai")) == prints[0]
    assert lineage(config, store, "dpmm") == lineage(first, store, "dpmm")
    assert pinned(changed(first, models={"ufai": "models:/moving/latest"})).models["ufai"] == "models:/moving/2"


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("models:/citytide-ufai/7", r"has no models:/citytide-ufai/7\. The latest version is 1"),
        ("models:/citytide-ufai@none", "has no models:/citytide-ufai@none"),
        ("models:/ufai/latest", "Its models are: citytide-dpmm, citytide-ufai"),
        ("models:/citytide-dpmm/1", "is a model of dpmm"),
        ("citytide-ufai", "write models:/NAME/VERSION"),
    ],
)
def test_a_model_that_is_not_there_or_not_this_methods_is_refused(first, uri, message):
    with pytest.raises(CitytideError, match=message):
        registry.fetch(changed(first, models={"ufai": uri}), "ufai")


def test_another_output_serves_as_the_registry_even_after_a_move(tmp_path):
    config = load_config({"timezone": "UTC", "output": tmp_path / "old"})
    (tmp_path / "old").mkdir()
    runs.open_experiment(config)
    runs.log_run(Training("1", "ufai", "f", {}, {}, "own"), Run("ufai", "method", {}, {}), STORED, {})
    del os.environ["MLFLOW_TRACKING_URI"]  # which logging in this process set
    other = changed(config, output=tmp_path / "other", models={"ufai": "models:/own/latest"})
    with pytest.raises(CitytideError, match=r"no registry at .*other/mlflow\.db"):
        registry.fetch(other, "ufai")
    shutil.copytree(tmp_path / "old", tmp_path / "城市 2")
    shutil.rmtree(tmp_path / "old" / "mlartifacts")
    assert registry.fetch(changed(other, mlflow={"registry_uri": tmp_path / "城市 2"}), "ufai") == (
        "models:/own/1",
        STORED[0],
    )
    with pytest.raises(CitytideError, match="cannot fetch the files"):
        registry.fetch(changed(other, mlflow={"registry_uri": tmp_path / "old"}), "ufai")


def test_a_model_needs_no_labels_and_no_model_needs_no_mlflow():
    config = load_config({"timezone": "UTC", "inputs": {"flows": "f", "transfers": "t"}})
    for method in ("ufai", "attstfn"):
        assert unmet_requirement(config, method) == "it needs labels"
        plan = make_plan(changed(config, models={method: "models:/any/1"}), [method])
        assert plan[-1] == method and "labels" not in plan
    with pytest.raises(CitytideError, match="the embedding has no model to reuse"):
        changed(config, models={"embedding": "models:/any/1"})
    code = (
        "import sys; from citytide.conf.settings import Config; from citytide.training import model_used, pinned;"
        "from citytide.training.tracking import stores; c = pinned(Config(timezone='UTC')); stores.require_tracking(c);"
        "print(model_used(c, 'ufai'), 'mlflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "None False\n"


def test_a_remote_output_needs_a_store_elsewhere(tmp_path):
    config = load_config({"timezone": "UTC", "output": "s3://bucket/city"})
    with pytest.raises(CitytideError, match=r"s3://bucket/city is remote.*mlflow\.uri"):
        stores.require_tracking(config)
    config = changed(config, mlflow={"uri": f"sqlite:///{tmp_path}/runs.db"})
    assert (stores.local_store(config), stores.artifact_location(config)) == (None, (tmp_path / "mlartifacts").as_uri())


def test_labels_that_differ_from_the_models_classes_are_scored_where_they_can_be(models, tmp_path):
    def relabel(labels):
        labels = labels.replace({"label": {"夜市 <b>": "port"}})
        labels.loc[labels.index[labels["label"] == "port"][-2:], "label"] = "work"  # which the model gets wrong
        return labels

    config, truth = write_city(tmp_path, seed=2, relabel=relabel)
    unlabelled = ufai.label(config, Store(tmp_path), models["ufai"])
    assert [run.metrics for run in unlabelled.runs] == [{"regions": 62}]
    outcome = ufai.label(changed(config, inputs={"labels": "plan.csv"}), Store(tmp_path), models["ufai"])
    assert outcome.zones["label"][2:].tolist() == truth[2:].tolist()
    homes, work = truth[2:-8].value_counts()[["residential", "work"]]
    assert outcome.runs[0].metrics["accuracy"] == (homes + work) / (homes + work + 2)
    assert outcome.runs[0].details["confusion"] == [[homes, 0], [0, work]]
    assert ": port." in outcome.notes[1] and "count as errors" in outcome.notes[-1]


def test_weeks_of_other_channels_and_flows_of_other_hours_are_refused(models, tmp_path):
    config = write_city(tmp_path, 16, crowds=True)[0]
    with pytest.raises(CitytideError, match=r"24 slots a day in 2 channels .* 48 slots a day in 10 channels"):
        ufai.label(config, Store(tmp_path), models["ufai"])
    write_flows(tmp_path, observe(plant(16, 0)[1], 5, 0), covered=np.tile(np.arange(24) < 22, (5, 1)).astype(int))
    with pytest.raises(CitytideError, match="never cover the hours 22, 23"):
        dpmm.label(config, Store(tmp_path), models["dpmm"])


def test_clusters_keep_their_numbers_and_scale_in_a_city_of_one_type(first, models, tmp_path):
    trained = pd.read_parquet(result_path(Store(first.output), "dpmm"))
    again = dpmm.label(first, Store(first.output), models["dpmm"]).zones
    assert (again["cluster"] == trained["cluster"]).mean() > 0.95

    config = write_flows(tmp_path, observe(plant(36, 3, 1000, ["balanced"])[1], 5, 3))
    outcome = dpmm.label(config, Store(tmp_path), models["dpmm"])
    assert set(outcome.zones["label"]) == set(outcome.tables["curves"]["label"]) == {"balanced"}
    assert set(outcome.zones["cluster"]) <= set(trained.loc[trained["label"] == "balanced", "cluster"])
    assert set(models["dpmm"](Store(tmp_path).read("flows").to_pandas())["label"]) == {"balanced"}


def test_a_model_holds_no_curve_of_a_cluster_with_too_few_people(tmp_path):
    kind, rates = plant(64, 0, daily=1000)
    flows, quick = observe(rates, 5, 0), {"dpmm": {"alpha": 0.01, "beta": 1}}
    config = write_flows(tmp_path, flows, people=np.where(kind == "night life", 12, 50), **quick)
    outcome = dpmm.train(config, Store(tmp_path))
    assert set(outcome.runs[0].model.names) == set(kind) - {"night life"}
    assert len(outcome.runs[0].model.scaled) == outcome.tables["curves"]["cluster"].nunique()
    assert dpmm.train(write_flows(tmp_path, flows, people=12, **quick), Store(tmp_path)).runs[0].model is None


@contextmanager
def busy(server, refuses):
    """A proxy for the server that answers 429 to a request for a run while `refuses()`."""

    class Proxy(BaseHTTPRequestHandler):
        def answer(self):
            body, status, text = self.rfile.read(int(self.headers["Content-Length"] or 0)), 429, b""
            if "/runs/" not in self.path or not refuses():
                connection = HTTPConnection(server.removeprefix("http://"))
                connection.request(self.command, self.path, body, {"Content-Type": self.headers["Content-Type"] or ""})
                status, text = (response := connection.getresponse()).status, response.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_PUT = do_PATCH = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def test_a_busy_server_costs_no_training(server, tmp_path, monkeypatch):
    write_flows(tmp_path, observe(plant(30, 0, daily=300)[1], 5, 0))
    store, refusals = Store(tmp_path), [True] * 99
    with busy(server, lambda: refusals and refusals.pop()) as uri:
        config = {"timezone": "UTC", "output": tmp_path, "dpmm": {"alpha": 0.1, "beta": 1, "sweeps": 8}}
        config["mlflow"] = {"uri": uri, "model_prefix": "busy"}
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        with pytest.raises(CitytideError, match="The results of dpmm are written"):
            citytide.train(config, "dpmm")
        assert len(citytide.read(tmp_path, "dpmm")) == 30 and (tmp_path / "report.html").exists()

        monkeypatch.delenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
        refusals[:] = [True] * 5
        citytide.train(config, "dpmm")
    assert not refusals and read_summary(store, "dpmm")["runs"][0]["registered"] == "models:/busy-dpmm/1"
