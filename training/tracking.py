"""The one way to log a run to MLflow. Import MLflow through this module, which turns its telemetry off."""

import logging
import os
import pickle
import warnings
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import unquote

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a server that is down

import mlflow
import pandas as pd
from mlflow.entities import Dataset, DatasetInput, Metric
from mlflow.pyfunc import PythonModel
from sqlalchemy import URL

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.training.outcome import Run, Training

_MODEL_LIBRARIES = ("numpy", "pandas", "scikit-learn", "scipy", "torch")


def local_store(config: Config) -> Path | None:
    """The SQLite file under `output`, unless another store is named."""
    path, named = Path(config.output) / "mlflow.db", _named_uri(config)
    return path if not named or Path(unquote(named.removeprefix("sqlite:///"))).resolve() == path.resolve() else None


def _named_uri(config: Config) -> str | None:
    return config.mlflow.uri or os.environ.get("MLFLOW_TRACKING_URI")


def connect(config: Config) -> mlflow.MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    path, named = local_store(config), _named_uri(config)
    try:
        client = mlflow.MlflowClient(named or URL.create("sqlite", database=str(path)).render_as_string())
        client.search_experiments(max_results=1)
    except Exception as error:  # each kind of store fails in its own way
        where = path or "named by `mlflow.uri` or MLFLOW_TRACKING_URI"  # a URI may hold a password
        raise CitytideError(
            f"Cannot open the MLflow store {where} ({type(error).__name__}). "
            "It must be a running server, or a database such as sqlite:////data/mlflow.db."
        ) from None
    return client


def experiment_name(config: Config) -> str:
    return config.mlflow.experiment or ("citytide" if local_store(config) else f"citytide {config.output}")


def open_experiment(config: Config) -> None:
    """Make the city's experiment the one that this process logs to."""
    client, name = connect(config), experiment_name(config)
    artifacts = (Path(config.output) / "mlartifacts").as_uri()
    experiment = client.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "deleted":
        raise CitytideError(f"The MLflow experiment '{name}' was deleted. Restore it, or set `mlflow.experiment`.")
    if experiment and local_store(config) and experiment.artifact_location != artifacts:
        # The output was moved or copied, and the experiment would go on writing to the old place.
        client.rename_experiment(experiment.experiment_id, f"{name} (before move {experiment.experiment_id})")
        experiment = None
    served = client.tracking_uri.startswith(("http", "databricks"))  # a server keeps artifacts itself
    number = experiment.experiment_id if experiment else client.create_experiment(name, None if served else artifacts)
    with warnings.catch_warnings(action="ignore"):
        mlflow.set_tracking_uri(client.tracking_uri)
        mlflow.set_experiment(experiment_id=number)


def log_run(
    training: Training, run: Run, model: bytes | None, files: dict[str, str], parent: str | None = None
) -> dict[str, str | None]:
    """Log a run with its pickled model and its text files, and say where they went."""
    tags = {"method": training.method, "role": run.role, "training": training.id, "fingerprint": training.fingerprint}
    tags = {f"citytide.{name}": value for name, value in tags.items()}
    with (
        mlflow.start_run(run_name=run.name, tags=tags, parent_run_id=parent) as active,
        warnings.catch_warnings(action="ignore"),
    ):
        client, run_id, model_uri = mlflow.MlflowClient(), active.info.run_id, None
        if model:  # before the metrics, each of which log_model would look up and copy
            model_uri = mlflow.pyfunc.log_model(
                name=run.name,
                python_model=LoggedModel(model),
                signature=False,
                pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _MODEL_LIBRARIES],
            ).model_uri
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
    return {"run_id": run_id, "model_uri": model_uri}


class LoggedModel(PythonModel):
    """Holds a model as bytes until it is used, so that logging it imports none of its libraries."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @cached_property
    def model(self) -> Any:
        return pickle.loads(self.pickled)

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self.model(model_input)
