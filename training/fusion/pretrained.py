"""The small model that ships with citytide. It maps a city without labels, and every other model starts from it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from citytide.conf.errors import CitytideError
from citytide.storage.locations import fetch, locate
from citytide.training.fusion.families import Start, fit_linear
from citytide.training.fusion.tides import TIDES

CLASSES = RESIDENTIAL, MIXED, WORK = "residential", "mixed", "work"
SHIPPED = Path(__file__).with_name("pretrained.json")
_HOMES = ("residential", "residence", "housing", "homes", "home", "居住", "住宅")
_MIXES = ("mixed", "混合")
_CUTS = (1 / 3, 2 / 3)  # of the share of work


def is_mixed(name: str) -> bool:
    return name.casefold().startswith(_MIXES)


def kind_of_class(name: str) -> str:
    """Which of `CLASSES` a user's class is most like, by its name."""
    return MIXED if is_mixed(name) else RESIDENTIAL if name.casefold().startswith(_HOMES) else WORK


@dataclass(frozen=True)
class Pretrained:
    """The *score* is the log-odds of the share of work. Each class's log-odds are linear in that."""

    score: dict[str, float]  # by tide, and the `intercept`
    slopes: dict[str, float]  # by class, like the next
    intercepts: dict[str, float]

    @classmethod
    def read(cls, path: str | None = None) -> Self:
        try:
            model = TypeAdapter(cls).validate_json(fetch(locate(path or SHIPPED)) or b"")
        except ValidationError:
            model = None
        if (
            not model
            or [*model.score] != [*TIDES, "intercept"]
            or not {*CLASSES} == {*model.slopes} == {*model.intercepts}
        ):
            raise CitytideError(f"fusion.pretrained: {path} is missing, or is not laid out as {SHIPPED} is.")
        return model

    @classmethod
    def fit(cls, tides: pd.DataFrame, work: np.ndarray, weight: np.ndarray) -> Self:
        """From regions' tides and true shares of work. No class is taken to be commoner in a city that is unknown."""
        x, y = 10 * tides[list(TIDES.values())].to_numpy(), np.digitize(work, _CUTS)
        shares = fit_linear(x, np.column_stack([1 - work, work]) * weight[:, None], 100)
        weights, intercept = 10 * np.diff(shares.weights)[:, 0], np.diff(shares.intercepts)
        balanced = weight / np.bincount(y, weight)[y] * weight.sum() / len(CLASSES)
        classes = fit_linear((x @ weights / 10 + intercept)[:, None], np.eye(len(CLASSES))[y] * balanced[:, None], 1)

        def named(names: Sequence[str], values: np.ndarray) -> dict[str, float]:
            return dict(zip(names, values.astype(float).round(3).tolist(), strict=True))

        return cls(
            named([*TIDES, "intercept"], np.append(weights, intercept)),
            named(CLASSES, classes.weights[0]),
            named(CLASSES, classes.intercepts),
        )

    def text(self, **remarks: Any) -> str:
        return json.dumps(remarks | vars(self), indent=2, ensure_ascii=False) + "\n"

    def start(self, classes: Sequence[str], of_shares: bool = False) -> Start | None:
        """For a user's classes or uses, if their names say which is housing."""
        kinds = [kind_of_class(name) for name in classes]
        if RESIDENTIAL not in kinds:
            return None
        slopes = {RESIDENTIAL: -0.5, WORK: 0.5} if of_shares else self.slopes
        intercepts = [(0 if of_shares else self.intercepts[kind]) - np.log(kinds.count(kind)) for kind in kinds]
        return Start(np.array([slopes[kind] for kind in kinds]), np.array(intercepts))
