"""Where MLflow keeps a city's runs and models, worked out without the seconds that importing it takes."""

import os
from pathlib import Path
from urllib.parse import unquote

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config

STORE_FILE, ARTIFACTS = "mlflow.db", "mlartifacts"
_SQLITE = "sqlite:///"


def named_uri(config: Config) -> str | None:
    return config.mlflow.uri or os.environ.get("MLFLOW_TRACKING_URI")


def is_server(uri: str) -> bool:
    return uri.startswith(("http", "databricks"))


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(_SQLITE))).absolute() if uri.startswith(_SQLITE) else None


def require_tracking(config: Config) -> None:
    """Call it before any work that ends in training."""
    named = named_uri(config) or ""
    if _remote(config) and not (is_server(named) or sqlite_file(named)):
        raise CitytideError(
            f"output {config.output} is remote, and MLflow cannot keep its database there. Set `mlflow.uri` or "
            "MLFLOW_TRACKING_URI to an MLflow server, or to a file on a disk that lasts, as in sqlite:////data/mlflow.db."
        )


def local_store(config: Config) -> Path | None:
    """The SQLite file under `output`, unless another store is named."""
    require_tracking(config)
    if _remote(config):
        return None
    path, named = Path(config.output) / STORE_FILE, named_uri(config)
    file = sqlite_file(named) if named else path
    return path if file and file.resolve() == path.resolve() else None


def has_lost_store(config: Config) -> bool:
    """Whether the runs should lie under `output`, and no file there holds them."""
    path = None if _remote(config) else local_store(config)
    return bool(path and not path.exists())


def artifact_location(config: Config) -> str | None:
    """None for a server, which keeps the files itself."""
    named = named_uri(config) or ""
    if is_server(named):
        return None
    file = sqlite_file(named)
    return ((file.parent if file and _remote(config) else Path(config.output)) / ARTIFACTS).as_uri()


def _remote(config: Config) -> bool:
    return "://" in config.output
