"""Runs and models in MLflow."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "LoggedModel":  # which the models of release 0.2.0 look for here
        raise AttributeError(name)
    return import_module("citytide.training.tracking.pickled_models").LoggedModel
