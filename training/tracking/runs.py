"""The one way to log a run to MLflow. Import MLflow through this module, which turns its telemetry off."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

import mlflow
from mlflow.entities import Dataset, DatasetInput, Metric
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Schema
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.training.outcome import Run, Signature, Training, progress
from citytide.training.tracking.own_wheel import own_wheel
from citytide.training.tracking.stores import artifact_location, is_server, local_store, named_uri

MODEL_FORMAT = 2  # 1 was a pickle
_MODEL_LIBRARIES = ("numpy", "pandas", "scipy", "torch")


def sqlite_uri(path: Path | None) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def client_of(uri: str) -> mlflow.MlflowClient:
    """Of a store's runs and its own registry."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    return mlflow.MlflowClient(uri, uri)


@contextmanager
def patience(uri: str) -> Iterator[None]:
    """MLflow tries a server again for some minutes, and says nothing meanwhile."""
    notice = threading.Timer(
        5, progress, ["The MLflow server is busy or down. MLflow goes on trying for some minutes."]
    )
    if is_server(uri):
        notice.start()
    try:
        yield
    finally:
        notice.cancel()


@contextmanager
def _faults_in_words() -> Iterator[None]:
    try:
        yield
    except (mlflow.MlflowException, SQLAlchemyError, OSError) as error:  # its text may hold a URI's password
        cause = getattr(error, "error_code", None) or type(error).__name__
        raise CitytideError(
            f"The MLflow store did not take a run ({cause}). Check that it is up and has room."
        ) from None


def connect(config: Config) -> mlflow.MlflowClient:
    path = local_store(config)
    try:
        client = client_of(named_uri(config) or sqlite_uri(path))
        with patience(client.tracking_uri):
            client.search_experiments(max_results=1)
    except Exception as error:  # each kind of store fails in its own way
        where = path or "named by `mlflow.uri` or MLFLOW_TRACKING_URI"  # a URI may hold a password
        raise CitytideError(
            f"Cannot open the MLflow store {where} ({type(error).__name__}). "
            "It must be a running server, or a database such as sqlite:////data/mlflow.db. "
            "If it is only busy, try again."
        ) from None
    return client


def experiment_name(config: Config) -> str:
    return config.mlflow.experiment or ("citytide" if local_store(config) else f"citytide {config.output}")


@_faults_in_words()
def open_experiment(config: Config) -> None:
    """Make the city's experiment the one that this process logs to."""
    client, name = connect(config), experiment_name(config)
    artifacts = artifact_location(config)
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise CitytideError(f"The MLflow experiment '{name}' was deleted. Restore it, or set `mlflow.experiment`.")
    if experiment and local_store(config) and experiment.artifact_location != artifacts:
        # The output was moved or copied, and the experiment would go on writing to the old place.
        client.rename_experiment(experiment.experiment_id, f"{name} (before move {experiment.experiment_id})")
        experiment = None
    number = experiment.experiment_id if experiment else client.create_experiment(name, artifacts)
    with warnings.catch_warnings(action="ignore"):
        mlflow.set_tracking_uri(client.tracking_uri)
        mlflow.set_experiment(experiment_id=number)


@_faults_in_words()
def log_run(
    training: Training,
    run: Run,
    model: tuple[dict[str, bytes], Signature] | None,
    files: dict[str, str],
    parent: str | None = None,
) -> dict[str, str | None]:
    """Log a run with its model's files and signature, and its text files, and say where they went."""
    tags = {"method": training.method, "role": run.role, "training": training.id, "fingerprint": training.fingerprint}
    tags = {f"citytide.{name}": value for name, value in (tags | {"model": training.model}).items() if value}
    with (
        mlflow.start_run(run_name=run.name, tags=tags, parent_run_id=parent) as active,
        warnings.catch_warnings(action="ignore"),
    ):
        client, run_id, logged = client_of(mlflow.get_tracking_uri()), active.info.run_id, None
        if model:  # before the metrics, each of which log_model would look up and copy
            logged = _log_model(run.name, *model, tags)
        mlflow.log_params(training.params | run.params)
        series = {name: [value] for name, value in run.metrics.items()} | run.curves
        now = active.info.start_time
        client.log_batch(
            run_id, [Metric(name, value, now, step) for name in series for step, value in enumerate(series[name])]
        )
        client.log_inputs(
            run_id,
            [DatasetInput(Dataset(name, digest[:32], "citytide", name)) for name, digest in training.tables.items()],
        )
        for name, text in files.items():
            mlflow.log_text(text, name)
    registered = None
    if logged and training.register_as and run.role == "method":
        registered = _register(client, training.register_as, logged, training.method)
    return {"run_id": run_id, "model_uri": logged and logged.model_uri, "registered": registered}


def _log_model(name: str, files: dict[str, bytes], signature: Signature, tags: dict[str, str]) -> Any:
    wheel, content = own_wheel()
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch) / "model").mkdir()
        for file, own in (files | {wheel: content}).items():
            (folder / file).write_bytes(own)
        pinned = [f"{library}=={version(library).partition('+')[0]}" for library in _MODEL_LIBRARIES]
        return mlflow.pyfunc.log_model(
            name=name,
            loader_module="citytide.mlflow_model",
            data_path=folder,
            signature=ModelSignature(_schema(signature.takes), _schema(signature.gives)),
            metadata=tags | {"citytide.format": MODEL_FORMAT},
            pip_requirements=[f"./data/model/{wheel}", *pinned],
        )


def _schema(columns: dict[str, str]) -> Schema:
    return Schema(
        [
            ColSpec(AnyType() if kind == "any" else kind, name.removesuffix("?"), required=not name.endswith("?"))
            for name, kind in columns.items()
        ]
    )


def _register(client: mlflow.MlflowClient, name: str, logged: Any, method: str) -> str | None:
    """The new version's URI. A registry that refuses it must not cost the training its map."""
    experiment = client.get_experiment(client.get_run(logged.run_id).info.experiment_id).name
    try:
        try:
            client.create_registered_model(name)
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        tags = {"citytide.experiment": experiment}  # tells cities apart, where several share a registry
        number = client.create_model_version(name, logged.model_uri, logged.run_id, tags, model_id=logged.model_id)
    except mlflow.MlflowException as error:
        progress(f"{method}: the model is logged, but the registry refused {name} ({error.error_code})")
        return None
    progress(f"{method}: registered as models:/{name}/{number.version}")
    return f"models:/{name}/{number.version}"
