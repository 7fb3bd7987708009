"""Finds and fetches the registered models that `models` names."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from citytide.conf.errors import CitytideError
from citytide.conf.methods.scoring import MODEL_URI
from citytide.conf.settings import Config
from citytide.training.tracking import model_files
from citytide.training.tracking.runs import MODEL_FORMAT, client_of, mlflow, patience, sqlite_uri
from citytide.training.tracking.stores import ARTIFACTS, STORE_FILE, local_store, named_uri, sqlite_file

_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the second is for an alias


@dataclass(frozen=True)
class RegisteredModel:
    uri: str  # with its number, whatever alias led to it
    source: str  # unique to the logged model, where another registry or a new one reuses names and numbers
    files: str
    registry: str


def resolve(config: Config, method: str) -> RegisteredModel:
    """The version that `models.METHOD` means now."""
    asked, registry = str(config.models[method]), _registry(config)
    parts = MODEL_URI.fullmatch(asked)
    assert parts
    name = parts["name"]
    try:
        client = client_of(registry)
        with patience(registry):
            if parts["alias"]:
                version = client.get_model_version_by_alias(name, parts["alias"])
            elif parts["version"] == "latest":
                version = client.get_model_version(name, str(max(_numbers(client, name), default=1)))
            else:
                version = client.get_model_version(name, parts["version"])
        files = client.get_model_version_download_uri(name, version.version)
    except Exception as error:  # each kind of store fails in its own way
        if getattr(error, "error_code", None) not in _ABSENT:
            raise CitytideError(  # without the URI, which may hold a password
                f"models.{method}: cannot open the MLflow registry ({type(error).__name__}). "
                "`mlflow.registry_uri` must be a running server, a database, or another city's `output`."
            ) from None
        raise CitytideError(f"models.{method}: the registry has no {asked}. {_offer(client, name)}") from None
    return RegisteredModel(f"models:/{name}/{version.version}", str(version.source), files, registry)


def fetch(config: Config, method: str) -> tuple[str, dict[str, bytes]]:
    """The version's URI, and its files in today's format."""
    version = resolve(config, method)
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        try:
            folder = _beside_registry(version) or mlflow.artifacts.download_artifacts(
                version.files, dst_path=scratch, tracking_uri=version.registry, registry_uri=version.registry
            )
            about = mlflow.models.Model.load(folder).metadata or {}
        except (mlflow.MlflowException, OSError) as error:
            raise CitytideError(
                f"models.{method}: cannot fetch the files of {version.uri} ({type(error).__name__}). "
                f"If the registry is a file, keep its `{ARTIFACTS}` folder beside it."
            ) from None
        if fault := _misfit(about, method):
            raise CitytideError(f"models.{method}: {version.uri} {fault}")
        if about["citytide.format"] == 1:
            return version.uri, model_files.dumps(mlflow.pyfunc.load_model(folder).unwrap_python_model().model)
        return version.uri, model_files.read(Path(folder) / "data" / "model")


def _misfit(about: dict[str, Any], method: str) -> str | None:
    if "citytide.method" not in about or about["citytide.role"] == "control":
        return f"is not the model of a citytide method. Name one that `citytide run CITY.yaml {method}` registered."
    if about["citytide.method"] != method:
        return f"is a model of {about['citytide.method']}. Name one of {method}."
    if about["citytide.format"] > MODEL_FORMAT:
        return "was trained by a newer citytide. Upgrade to use it."
    return None


def _registry(config: Config) -> str:
    named = config.mlflow.registry_uri or os.environ.get("MLFLOW_REGISTRY_URI") or named_uri(config)
    if named and ("://" in named or named.startswith("databricks")):
        uri = named
    else:
        path = Path(named or str(local_store(config)))
        uri = sqlite_uri(path / STORE_FILE if path.is_dir() else path)
    if (file := sqlite_file(uri)) and not file.is_file():  # MLflow would create it
        raise CitytideError(
            f"`models` names a registered model, and there is no registry at {file}. "
            "Set `mlflow.registry_uri` to the `output` of the city that trained it, or to its MLflow server."
        )
    return uri


def _beside_registry(version: RegisteredModel) -> str | None:
    """MLflow records absolute paths, which a moved or copied output no longer has."""
    file, (_, found, rest) = sqlite_file(version.registry), version.files.rpartition(f"/{ARTIFACTS}/")
    return str(folder) if file and found and (folder := file.parent / ARTIFACTS / rest).is_dir() else None


def _numbers(client: Any, name: str) -> list[int]:
    return [int(version.version) for version in client.get_registered_model(name).latest_versions]


def _offer(client: Any, name: str) -> str:
    models = {model.name: model for model in client.search_registered_models(max_results=1000)}
    if name not in models:
        return (
            f"Its models are: {', '.join(list(models)[:12]) or 'none'}. "
            "For those of another city, set `mlflow.registry_uri` to its `output` or its server."
        )
    aliases = ", ".join(client.get_registered_model(name).aliases) or "none"
    return f"The latest version is {max(_numbers(client, name), default='none')}, and the aliases are: {aliases}."
