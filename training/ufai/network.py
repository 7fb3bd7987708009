"""Equations 23-27 and 29: two stages of convolution and max pooling, then a linear layer, under cross-entropy.

Ours: 3 × 3 kernels, ReLU, dropout, balanced classes, and working days shuffled among themselves while training.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from citytide.conf.methods.ufai import Ufai
from citytide.training import loop
from citytide.training.scoring import balanced_weights

_FINAL_MAPS = 10  # j = 1 ... 10 in equation 27


class Network(nn.Module):
    centre: Tensor

    def __init__(self, examples: np.ndarray, classes: int, settings: Ufai) -> None:
        """`examples` are training inputs, which give the shape and each channel's centre."""
        super().__init__()
        _, channels, days, slots = examples.shape
        self.register_buffer("centre", torch.as_tensor(examples.mean(axis=(0, 2, 3), keepdims=True)))
        self.layers = nn.Sequential(
            nn.Conv2d(channels, settings.filters, 3, padding=1),
            nn.MaxPool2d(2, ceil_mode=True),  # rounding down would drop Sunday
            nn.ReLU(),  # it commutes with the maximum, and here has a quarter of the work
            nn.Conv2d(settings.filters, _FINAL_MAPS, 3, padding=1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(settings.dropout),
            nn.Linear(_FINAL_MAPS * math.ceil(days / 4) * math.ceil(slots / 4), classes),
        )

    def stored(self) -> dict[str, Any]:
        return {"weights": loop.weights_of(self)}

    @classmethod
    def from_stored(cls, weights: dict[str, np.ndarray]) -> Self:
        (filters, channels, *_), (classes, width) = weights["layers.0.weight"].shape, weights["layers.8.weight"].shape
        examples = np.zeros(
            (1, channels, 4, 4 * width // _FINAL_MAPS), np.float32
        )  # any shape that pools to that width
        return loop.with_weights(cls(examples, classes, Ufai(filters=filters)), weights)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            x = x[:, :, [*torch.randperm(5).tolist(), 5, 6]]
        return self.layers((x - self.centre).contiguous(memory_format=torch.channels_last))


@dataclass(frozen=True)
class FittedNetwork:
    network: nn.Module

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return loop.probabilities(self.network, x)


def fit_network(
    x: np.ndarray, y: np.ndarray, fitting: np.ndarray, validation: np.ndarray, classes: int, settings: Ufai, seed: int
) -> tuple[FittedNetwork, dict[str, list[float]]]:
    training, checks = (
        (x[rows], y[rows], balanced_weights(y[rows]).astype(np.float32)) for rows in (fitting, validation)
    )
    network, curves = loop.fit(
        lambda: Network(training[0], classes, settings),
        loop.weighted_cross_entropy,
        training,
        checks,
        loop.Schedule(settings.learning_rate, settings.max_epochs, settings.patience),
        seed,
    )
    return FittedNetwork(network), curves
