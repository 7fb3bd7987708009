"""The model that is logged: from raw rows of `region_weeks` to labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citytide.conf.errors import CitytideError
from citytide.storage.results import UNKNOWN
from citytide.training.folds import by_members
from citytide.training.outcome import LABELS, Signature
from citytide.training.ufai.weeks import Votes, Weeks
from citytide.udfs.aggregates.week_sums import TensorShape, with_weekend_last


@dataclass(frozen=True)
class WeekModel:
    layout: TensorShape
    classes: list[str]
    members: list[Callable[[np.ndarray], np.ndarray]]  # from inputs to probabilities; member i never saw fold i

    signature = Signature({"x": "any", "covered": "any", "region?": "string", "weekend?": "long"}, LABELS)

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`label` and `confidence` for rows with `x` and `covered`. Rows that share a `region` vote together."""
        x, covered = (np.stack(rows[name].tolist()).astype(np.float32) for name in ("x", "covered"))
        if x.shape[1] != math.prod(self.layout.shape):
            shape = " × ".join(map(str, self.layout.shape))
            raise CitytideError(
                f"This model takes {shape} counts a week and these rows have {x.shape[1]}. "
                "Give it weeks made from the same kind of input."
            )
        weekend = rows["weekend"].to_numpy() if "weekend" in rows else None
        x, covered = (with_weekend_last(values, weekend, self.layout.slots) for values in (x, covered))
        region = pd.factorize(rows["region"])[0] if "region" in rows else np.arange(len(rows))
        weeks, votes = Weeks(self.layout, int(region.max()) + 1), Votes(int(region.max()) + 1, len(self.classes))
        weeks.observe(region, x, covered)
        usable, inputs = weeks.inputs(region, x, covered)
        votes.add(region[usable], self.probabilities(inputs, np.full(len(usable), -1)))
        return self.labels(votes).iloc[region].set_index(rows.index)

    def probabilities(self, inputs: np.ndarray, fold: np.ndarray) -> np.ndarray:
        return by_members(self.members, inputs, fold, len(self.classes))

    def labels(self, votes: Votes) -> pd.DataFrame:
        winners = votes.winners
        confidence = votes.probabilities[np.arange(len(winners)), winners]
        return pd.DataFrame(
            {
                "label": np.array([*self.classes, UNKNOWN])[winners],
                "confidence": np.where(winners < 0, np.nan, confidence),
            }
        )
