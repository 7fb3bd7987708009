"""The sparse autoencoder of section 3.1, which embeds each region and hour together with its rings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from citytide.conf.methods.tp2e import Tp2e
from citytide.training import loop
from citytide.training.tp2e.dataset import shares

_SAMPLES = 8192
_BORROWED_VISITS = 5  # with this many of its own, an hour is half its own and half its first ring's


class SparseAutoencoder(nn.Module):
    def __init__(self, inputs: int, code_size: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(inputs, code_size), nn.Sigmoid())
        self.decoder = nn.Linear(code_size, inputs)

    def stored(self) -> dict[str, Any]:
        return {"weights": loop.weights_of(self)}

    @classmethod
    def from_stored(cls, weights: dict[str, np.ndarray]) -> Self:
        return loop.with_weights(cls(*weights["decoder.weight"].shape), weights)


def sparsity(code: Tensor, target: float) -> Tensor:
    """The sum over units of KL(target ‖ the unit's mean activation)."""
    mean = code.mean(dim=0).clamp(1e-6, 1 - 1e-6)
    return (target * (target / mean).log() + (1 - target) * ((1 - target) / (1 - mean)).log()).sum()


def inputs(visits: np.ndarray, rings: Sequence[sparse.csr_array]) -> tuple[np.ndarray, np.ndarray]:
    """Region × hour × the roots of its own and each ring's shares, and the visits that stand behind each hour."""
    around = [(ring @ visits.reshape(len(visits), -1)).reshape(visits.shape) for ring in rings]
    if not around:
        return np.sqrt(shares(visits)), visits.sum(axis=2)
    own = shares(visits + _BORROWED_VISITS * shares(around[0]))
    parts = [own, *(shares(ring + own) for ring in around)]  # a region with no neighbours is its own ring
    return np.sqrt(np.concatenate(parts, axis=2)), visits.sum(axis=2) + around[0].sum(axis=2) / 2


@dataclass(frozen=True)
class Embedding:
    network: SparseAutoencoder
    rings: Sequence[sparse.csr_array]

    @torch.no_grad()
    def __call__(self, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes scaled to sum to 1, and the visits behind them."""
        x, behind = inputs(visits, self.rings)
        return shares(self.network.encoder(torch.as_tensor(x)).numpy()), behind


def fit(
    pooled: np.ndarray, rings: Sequence[sparse.csr_array], settings: Tp2e, seed: int
) -> tuple[Embedding, dict[str, list[float]]]:
    """Trained on a sample of region-hours, and stopped on those of a fifth of the regions."""
    x, behind = inputs(pooled, rings)
    random = np.random.default_rng(seed)
    region, hour = random.permutation(np.argwhere(behind > 0))[:_SAMPLES].T
    held_out = random.permutation(len(x))[region] % 5 == 4
    sample = x[region, hour]
    training, validation = (sample[~held_out], sample[held_out]) if 0 < held_out.mean() < 1 else (sample, sample)

    def loss(network: SparseAutoencoder, batch: Tensor) -> Tensor:
        code = network.encoder(batch)
        error = (network.decoder(code) - batch).square().sum(dim=1).mean()
        return error + settings.sparsity_weight * sparsity(code, settings.activation)

    schedule = loop.Schedule(0.03, settings.max_epochs, patience=5, batch_size=256, weight_decay=0, min_steps=24)
    network, curves = loop.fit(
        lambda: SparseAutoencoder(x.shape[2], settings.code_size), loss, [training], [validation], schedule, seed
    )
    assert isinstance(network, SparseAutoencoder)
    return Embedding(network, rings), curves
