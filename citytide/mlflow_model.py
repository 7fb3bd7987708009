"""Logged models name this module as their loader, so it keeps its name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from citytide.training.tracking import model_files


@dataclass(frozen=True)
class _Predictor:
    model: model_files.Model

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self.model(model_input)


def _load_pyfunc(folder: str) -> _Predictor:
    return _Predictor(model_files.loads(model_files.read(Path(folder))))
