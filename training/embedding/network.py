"""The autoencoder, its four loss terms, and its training in alternation with the mixture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from citytide.conf.methods.embedding import Embedding
from citytide.training import loop
from citytide.training.embedding.mixture import Mixture, expectation_maximisation
from citytide.training.embedding.selection import Selection, first_types, most_types, select

_BATCH = 256
_EM_STEPS = 3
# Added to codes before decoding. Without it one direction takes all the variance, and the rest hide in small ones.
_NOISE = 0.3


@dataclass(frozen=True)
class Embedded:
    selection: Selection | None
    losses: list[float]
    codes: np.ndarray
    kind: np.ndarray  # each node's type, numbered without gaps
    confidence: np.ndarray
    means: np.ndarray  # the community embeddings, with the covariances
    covariances: np.ndarray


class Autoencoder(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.encoder, self.decoder = _layers(widths), _layers(widths[::-1])

    def forward(self, rows: Tensor) -> Tensor:
        """Codes with a total variance of 1, since the pattern and mixture terms would gain by shrinking them."""
        codes = self.encoder(rows)
        codes = codes - codes.mean(dim=0)
        return codes * (codes.square().sum(dim=1).mean() + 1e-12).rsqrt()


def _layers(widths: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.Tanh()]
    return nn.Sequential(*layers[:-1])


def pattern_loss(codes: Tensor, weights: Tensor) -> Tensor:
    """Σ w_ij ‖y_i − y_j‖² / Σ w_ij, for symmetric weights."""
    spread = weights.sum(dim=1) @ codes.square().sum(dim=1) - (codes * (weights @ codes)).sum()
    return 2 * spread / (weights.sum() + 1e-12)


def geodetector_q(values: Tensor, membership: Tensor) -> Tensor:
    """1 − the variance within types / the total variance, summed over the columns."""
    centred = values - values.mean(dim=0)
    between = (membership.T @ centred).square().sum(dim=1) / (membership.sum(dim=0) + 1e-12)
    return between.sum() / (centred.square().sum() + 1e-12)


def batches(nodes: int) -> int:
    """A batch size that leaves no small batch over, in which scale and q would mean little."""
    return math.ceil(nodes / math.ceil(nodes / _BATCH))


def embed(
    rows: np.ndarray, pattern_among: Callable[[Tensor], Tensor], settings: Embedding, seed: int, min_steps: int = 12
) -> Embedded:
    """`rows` is what the network reads and rebuilds; `pattern_among(nodes)` gives that block of the pattern matrix."""
    network = loop.seeded(lambda: Autoencoder([rows.shape[1], *settings.hidden, settings.code_size]), seed)
    everything, where = torch.as_tensor(rows), loop.device()
    mixture: Mixture | None = None

    def loss(_: nn.Module, batch: Tensor, nodes: Tensor) -> Tensor:
        codes = network(batch)
        rebuilt = network.decoder(codes + _NOISE * torch.randn_like(codes))
        total = settings.reconstruction_weight * (rebuilt - batch).square().sum(dim=1).mean()
        total = total + settings.pattern_weight * pattern_loss(codes, pattern_among(nodes.cpu()).to(where).relu())
        if mixture is None:
            return total
        joint = mixture.log_joint(codes)
        total = total - settings.mixture_weight / joint.shape[1] * joint.logsumexp(dim=1).mean()
        return total + settings.heterogeneity_weight * (1 - geodetector_q(codes, joint.detach().softmax(dim=1)))

    schedule = loop.Schedule(
        settings.learning_rate, settings.epochs + settings.rounds, 0, batches(len(rows)), 0, min_steps
    )
    training = loop.epochs(network, loss, (rows, np.arange(len(rows))), schedule)
    losses = [next(training) for _ in range(settings.epochs)]
    early = _codes(network, everything)
    points = early.cpu().numpy()
    selection = None if settings.types else select(points, settings.min_types, settings.max_types, seed)
    types = selection.types if selection else min(settings.types or 1, most_types(points))
    start = torch.as_tensor(first_types(points, types, seed), device=where).long()
    mixture, membership = expectation_maximisation(early, nn.functional.one_hot(start).float(), _EM_STEPS)
    for value in training:
        losses.append(value)
        codes = _codes(network, everything)
        mixture, membership = expectation_maximisation(codes, membership, _EM_STEPS)

    used, kind = membership.argmax(dim=1).unique(return_inverse=True)
    # The last two terms make every node look certain, so certainty is judged on the codes from before they began.
    confidence = Mixture.of(early, nn.functional.one_hot(kind).float()).posterior(early).gather(1, kind[:, None])[:, 0]
    arrays = (codes, kind, confidence, mixture.means[used], mixture.covariances[used])
    return Embedded(selection, losses, *(array.cpu().numpy() for array in arrays))


@torch.no_grad()
def _codes(network: Autoencoder, rows: Tensor) -> Tensor:
    return network(rows.to(loop.device()))
