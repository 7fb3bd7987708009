"""Each group of features cut to its main directions, which are learnt from every region, labelled or not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from citytide.conf.errors import CitytideError
from citytide.training.fusion.features import Groups

_DIRECTIONS = 16
_MIXED_UNITS = ("size", "neighbours: density", "trip partners")
# Groups with many noisy columns get less room than the curves.
_WEIGHTS = {"trip lengths": 0.5, "trip partners": 0.5, "POIs": 0.5, "neighbours: density": 0.5}


@dataclass(frozen=True)
class Projection:
    mean: pd.Series  # by column
    loadings: np.ndarray  # columns × directions; the result's variances add up to about the group's weight squared


@dataclass(frozen=True)
class Space:
    parts: dict[str, Projection]

    @classmethod
    def of(cls, groups: Groups, enough: np.ndarray) -> Space:
        parts = {}
        for name, frame in groups.items():
            frame = frame.loc[enough, frame[enough].std() > 1e-6]
            if len(frame.columns):
                scale = frame.std().to_numpy() if name in _MIXED_UNITS else np.ones(len(frame.columns))
                variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(frame.to_numpy() / scale, rowvar=False)))
                unit = _WEIGHTS.get(name, 1) / np.sqrt(variances.sum())
                parts[name] = Projection(frame.mean(), axes[:, : -_DIRECTIONS - 1 : -1] / scale[:, None] * unit)
        return cls(parts)

    @property
    def owners(self) -> np.ndarray:
        """The group of each coordinate."""
        return np.repeat(list(self.parts), [part.loadings.shape[1] for part in self.parts.values()])

    def __call__(self, groups: Groups) -> np.ndarray:
        if lacking := [name for name in self.parts if self._is_lacking(name, groups)]:
            raise CitytideError(
                f"It learnt from {', '.join(sorted({name.partition(':')[0] for name in lacking}))}, which this city's "
                "inputs don't give in the same form. Use a model that was trained on the same kinds of input."
            )
        return np.hstack(
            [
                (groups[name].reindex(columns=part.mean.index) - part.mean).fillna(0).to_numpy() @ part.loadings
                for name, part in self.parts.items()
            ]
        )

    def _is_lacking(self, name: str, groups: Groups) -> bool:
        return name not in groups or self.parts[name].mean.index.isin(groups[name].columns).mean() < 0.5
