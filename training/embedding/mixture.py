"""A mixture of Gaussians with full covariances, whose density can be differentiated for the loss."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

# Added to each variance, where the embedding's total is 1: a type may have fewer nodes than the code has dimensions.
RIDGE = 0.001


@dataclass(frozen=True)
class Mixture:
    weights: Tensor
    means: Tensor
    covariances: Tensor

    @classmethod
    def of(cls, points: Tensor, membership: Tensor) -> Self:
        """EM's maximising step, from points × types of membership."""
        sizes = membership.sum(dim=0) + 1e-6
        shares = (membership / sizes).T
        means = shares @ points
        spreads = [((points - mean).T * share) @ (points - mean) for mean, share in zip(means, shares, strict=True)]
        ridge = RIDGE * torch.eye(points.shape[1], device=points.device)
        return cls(sizes / sizes.sum(), means, torch.stack(spreads) + ridge)

    @cached_property
    def _whitening(self) -> Tensor:
        return torch.linalg.inv(torch.linalg.cholesky(self.covariances)).mT

    def log_joint(self, points: Tensor) -> Tensor:
        """Points × types: log of the type's weight times its density."""
        squares = ((points - self.means[:, None]) @ self._whitening).square().sum(dim=2).T
        scale = self._whitening.diagonal(dim1=1, dim2=2).log().sum(dim=1) - points.shape[1] / 2 * math.log(2 * math.pi)
        return self.weights.log() + scale - squares / 2

    def posterior(self, points: Tensor) -> Tensor:
        # Subnormal numbers would slow every product that follows.
        return torch.nn.functional.threshold(self.log_joint(points).softmax(dim=1), 1e-12, 0)


def expectation_maximisation(points: Tensor, membership: Tensor, steps: int) -> tuple[Mixture, Tensor]:
    """The mixture and memberships after that many steps, or before one that would leave a type with no node."""
    mixture = Mixture.of(points, membership)
    for _ in range(steps):
        proposed = mixture.posterior(points)
        if len(proposed.argmax(dim=1).unique()) < membership.shape[1]:
            break
        mixture, membership = Mixture.of(points, proposed), proposed
    return mixture, membership
