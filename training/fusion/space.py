"""From groups of features to a model's inputs. It is learnt from every region, labelled or not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from citytide.training.fusion.families import Start
from citytide.training.fusion.features import Groups
from citytide.training.fusion.pretrained import Pretrained
from citytide.training.fusion.tides import TIDES

_DIRECTIONS = 32
_MIXED_UNITS = ("size", "neighbours: density", "neighbours: contrast", "trip partners")
# Groups with many noisy columns, or that repeat others, get less room. The rest get a half.
WEIGHTS = {"curves": 1.2, "crowds": 1.0, "POIs": 1.0, "size": 0.8, "POIs: mix": 0.6}
_LANDMARKS, _POOLED = 512, 3
REACH, _LINEAR, _SIZE = 1.5, 0.4, 2.0  # the kernel's length; the room of the plain coordinates, and of all inputs
_SCORE = 0.5  # the pretrained score's column is so much of it
_FITS = 0.75  # of a group's columns, that another city must have


@dataclass(frozen=True)
class Projection:
    mean: pd.Series  # by column
    loadings: np.ndarray  # columns × directions; the result's variances add up to about the group's weight squared

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        return (frame.reindex(columns=self.mean.index) - self.mean).fillna(0).to_numpy() @ self.loadings


@dataclass(frozen=True)
class Kernel:
    """Nyström features of a Matérn kernel, on which a linear model can bend."""

    unit: float
    landmarks: np.ndarray  # each the mean of some regions, so that the model holds no region's own features
    loadings: np.ndarray
    mean: np.ndarray
    scale: float

    @classmethod
    def of(cls, x: np.ndarray, seed: int) -> Kernel:
        sample = x[np.random.default_rng(seed).permutation(len(x))[: 8 * _LANDMARKS]]
        unit = float(np.sqrt(sample.var(axis=0).sum())) or 1.0
        nearest = np.argsort(distances(sample[:_LANDMARKS], sample), axis=1)[:, :_POOLED]
        landmarks = (sample[nearest].mean(axis=1) / unit).astype(np.float32)
        variances, axes = np.linalg.eigh(_matern(landmarks.astype(float), landmarks.astype(float)))
        loadings = (axes[:, variances > 1e-4] / np.sqrt(variances[variances > 1e-4])).astype(np.float32)
        bent = _matern(sample / unit, landmarks) @ loadings
        return cls(
            unit, landmarks, loadings, bent.mean(axis=0), _SIZE / float(np.sqrt(bent.var(axis=0).sum() + _LINEAR**2))
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        bent = _matern(x / self.unit, self.landmarks) @ self.loadings - self.mean
        return np.hstack([x * (_LINEAR / self.unit), bent]) * self.scale


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T).clip(0))


def _matern(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    apart = distances(a, b) * (3**0.5 / REACH)
    return (1 + apart) * np.exp(-apart)


@dataclass(frozen=True)
class Space:
    parts: dict[str, Projection]
    kernel: Kernel | None = None  # the models of release 0.2.0 have neither
    score: Projection | None = None  # from the tides

    @classmethod
    def of(cls, groups: Groups, enough: np.ndarray, pretrained: Pretrained, seed: int) -> Space:
        parts, score = {}, None
        for name, frame in groups.items():
            frame = frame.loc[enough, frame[enough].std() > 1e-6]
            if len(frame.columns):
                scale = frame.std().to_numpy().clip(0.1) if name in _MIXED_UNITS else np.ones(len(frame.columns))
                variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(frame.to_numpy() / scale, rowvar=False)))
                unit = WEIGHTS.get(name, 0.5) / np.sqrt(variances.sum())
                parts[name] = Projection(frame.mean(), axes[:, : -_DIRECTIONS - 1 : -1] / scale[:, None] * unit)
        if "tides" in groups:
            *weights, intercept = pretrained.score.values()
            even = pd.Series(-intercept * np.array(weights) / np.dot(weights, weights), list(TIDES.values()))
            score = Projection(even, _SCORE * np.array(weights)[:, None])
        return cls(parts, Kernel.of(cls(parts)(groups)[enough], seed) if parts else None, score)

    @property
    def owners(self) -> np.ndarray:
        """The group of each coordinate."""
        widths = [part.loadings.shape[1] for part in self.parts.values()]
        return np.repeat(["tides", *self.parts], [bool(self.score), *widths])

    def lacking(self, groups: Groups) -> list[str]:
        """The groups that it learnt from, and that these are not, or not in the same form."""
        return [
            name
            for name, part in self.parts.items()
            if name not in groups or part.mean.index.isin(groups[name].columns).mean() < _FITS
        ]

    def __call__(self, groups: Groups) -> np.ndarray:
        """Each region's coordinates: the pretrained score, and each group's main directions."""
        nothing, lacking = next(iter(groups.values()))[[]], self.lacking(groups)
        own = [part(nothing if name in lacking else groups[name]) for name, part in self.parts.items()]
        score = [self.score(groups.get("tides", nothing))] if self.score else []
        return np.hstack([nothing.to_numpy(), *score, *own], dtype=np.float32)

    def inputs(self, coordinates: np.ndarray) -> np.ndarray:
        first = int(bool(self.score))
        return np.hstack([coordinates[:, :first], self.kernel(coordinates[:, first:])]) if self.kernel else coordinates

    def start(self, pretrained: Pretrained, classes: list[str], of_shares: bool = False) -> Start | None:
        start = pretrained.start(classes, of_shares) if self.score else None
        return start and start._replace(slopes=start.slopes / _SCORE)
