"""AttSTFN and its six baselines: one frame, with another temporal part and with or without attention."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from citytide.conf.methods.attstfn import Attstfn, Form
from citytide.training import loop
from citytide.training.attstfn.dataset import HOURS
from citytide.training.attstfn.layers import (
    AttentionPooling,
    EncoderDecoder,
    Recurrent,
    SpatialModule,
    TemporalConvolution,
)
from citytide.training.scoring import balanced_weights

DESIGNS: dict[
    str, tuple[Callable[[int, int], nn.Module], bool]
] = {  # the temporal part, and whether attention pools it
    "attstfn": (TemporalConvolution, True),
    "lstm": (partial(Recurrent, nn.LSTM), False),
    "att_lstm": (partial(Recurrent, nn.LSTM), True),
    "gru": (partial(Recurrent, nn.GRU), False),
    "att_gru": (partial(Recurrent, nn.GRU), True),
    "tcn": (TemporalConvolution, False),
    "encoder_decoder": (EncoderDecoder, False),
}
_ROW_STEPS, _ROW_MAPS, _SERIES_MAPS = 16, 32, 2
_MAX_Z = 5  # an airport among city blocks would otherwise swamp every other input
_MIN_BATCH, _BATCH, _MIN_STEPS = 16, 64, 8


class Network(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, design: str, form: Form, examples: np.ndarray, classes: int, channels: int) -> None:
        """`examples` are the training inputs, whose statistics scale all later ones."""
        super().__init__()
        self.form = form
        spread = examples.std(axis=0, dtype=float)
        self.register_buffer("centre", torch.as_tensor(examples.mean(axis=0, dtype=float)).float())
        self.register_buffer("spread", torch.as_tensor(np.where(spread > 1e-5, spread, 1)).float())
        if form == "rows":
            self.spatial, inputs = SpatialModule(_ROW_STEPS, _ROW_MAPS), _ROW_MAPS
        else:
            self.spatial, inputs = SpatialModule(HOURS, _SERIES_MAPS), _SERIES_MAPS + (len(spread) - 2) // HOURS
        temporal, attends = DESIGNS[design]
        self.temporal = temporal(inputs, channels)
        self.attention = AttentionPooling(channels) if attends else None
        self.output = nn.Linear(channels, classes)

    def stored(self) -> dict[str, Any]:
        cell = type(getattr(self.temporal, "cell", None))
        design = next(
            name
            for name, (temporal, attends) in DESIGNS.items()
            if attends == bool(self.attention)
            and (type(self.temporal) is temporal or cell in getattr(temporal, "args", ()))
        )
        return {"design": design, "form": self.form, "weights": loop.weights_of(self)}

    @classmethod
    def from_stored(cls, design: str, form: Form, weights: dict[str, np.ndarray]) -> Self:
        return loop.with_weights(cls(design, form, weights["centre"][None], *weights["output.weight"].shape), weights)

    def forward(self, x: Tensor) -> Tensor:
        x = ((x - self.centre) / self.spread).clamp(-_MAX_Z, _MAX_Z)
        spatial, timed = self.spatial(x[:, :2]), x[:, 2:]
        if self.form == "rows":  # the hour and the rate follow as two more steps
            sequence = torch.cat([spatial, timed.T[:, :, None].expand(-1, -1, _ROW_MAPS)])
        else:
            sequence = torch.cat([spatial, timed.unflatten(1, (HOURS, -1)).transpose(0, 1)], dim=2)
        steps = self.temporal(sequence)
        pooled = self.attention(steps, x[:, :1]) if self.attention else steps[-1]
        return self.output(nn.functional.elu(pooled)).log_softmax(dim=1)


def fit_network(
    design: str,
    form: Form,
    x: np.ndarray,
    y: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
    classes: int,
    settings: Attstfn,
    seed: int,
) -> tuple[nn.Module, dict[str, list[float]]]:
    """Fit on the first mask of `split` and stop on the second. Classes count alike.

    Where one pass would take most of `max_steps`, a random part of each side is used, so that training is still
    checked twice.
    """
    random, most = np.random.default_rng(seed), max(settings.max_steps // 2, _MIN_STEPS) * _BATCH
    fitting, validation = (
        random.permutation(np.flatnonzero(mask))[:limit] for mask, limit in zip(split, (most, most // 4), strict=True)
    )
    training, checks = (
        (x[rows], y[rows], balanced_weights(y[rows]).astype(np.float32)) for rows in (fitting, validation)
    )
    batch = int(np.clip(len(fitting) // _MIN_STEPS + 1, _MIN_BATCH, _BATCH))
    epochs = min(settings.max_epochs, math.ceil(settings.max_steps / math.ceil(len(fitting) / batch)))
    rate = settings.row_learning_rate if form == "rows" else settings.series_learning_rate
    channels = settings.row_channels if form == "rows" else settings.series_channels
    return loop.fit(
        lambda: Network(design, form, training[0], classes, channels),
        loop.weighted_cross_entropy,
        training,
        checks,
        loop.Schedule(rate, epochs, settings.patience, batch, min_steps=_MIN_STEPS),
        seed,
    )
