"""Combo and GraphEncoder, on the mean of the two similarity matrices, given as its factor."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from citytide.training import loop
from citytide.training.embedding.network import batches
from citytide.training.embedding.selection import k_means
from citytide.training.embedding.similarity import row_coordinates, standardised

HAS_COMBO = find_spec("pycombo") is not None
_RESOLUTIONS = (1, 1.15, 1.3, 1.5, 2, 3, 5)
_WIDTHS = (64, 32)
_ACTIVATION, _SPARSITY_WEIGHT = 0.1, 0.01


def combo(factor: np.ndarray, types: int, most_nodes: int, seed: int) -> np.ndarray:
    """The resolution rises until there are `types` communities. Nodes outside the sample join by modularity's gain."""
    import pycombo

    sample = np.random.default_rng(seed).permutation(len(factor))[:most_nodes]
    links = (factor @ factor[sample].T).clip(0).astype(float)
    links[sample, np.arange(len(sample))] = 0
    if not links[sample].any():
        return np.zeros(len(factor), int)
    among = (links[sample] + links[sample].T) / 2
    for resolution in _RESOLUTIONS:
        partition, _ = pycombo.execute(among, max_communities=types, modularity_resolution=resolution, random_seed=seed)
        found = np.unique(list(partition.values()), return_inverse=True)[1]
        if np.bincount(found, minlength=types).min() >= len(sample) / types / 10:  # a few strays are no community
            break
    to_community = links @ np.eye(found.max() + 1)[found]
    expected = np.outer(links.sum(axis=1), to_community[sample].sum(axis=0)) / among.sum()
    community = (to_community - resolution * expected).argmax(axis=1)
    community[sample] = found
    return community


def graph_encoder(factor: np.ndarray, types: int, seed: int) -> np.ndarray:
    """Tian et al. 2014: sparse autoencoders, stacked a layer at a time, on rows scaled by degree; then k-means."""
    degree = np.abs(factor @ factor.sum(axis=0)) + 1e-6
    codes = row_coordinates(factor) / degree.clip(np.median(degree) / 10)[:, None]
    for width in _WIDTHS:
        codes = _sparse_codes(standardised(codes), width, seed)
    return k_means(codes, types, seed).labels_


def _sparse_codes(rows: np.ndarray, width: int, seed: int) -> np.ndarray:
    size = rows.shape[1]
    network = loop.seeded(lambda: nn.Sequential(nn.Linear(size, width), nn.Sigmoid(), nn.Linear(width, size)), seed)
    encoder = network[:2]

    def loss(_: nn.Module, batch: Tensor) -> Tensor:
        codes = encoder(batch)
        mean = codes.mean(dim=0).clamp(1e-6, 1 - 1e-6)
        divergence = (
            _ACTIVATION * (_ACTIVATION / mean).log() + (1 - _ACTIVATION) * ((1 - _ACTIVATION) / (1 - mean)).log()
        )
        return (network[2](codes) - batch).square().sum(dim=1).mean() + _SPARSITY_WEIGHT * divergence.sum()

    list(loop.epochs(network, loss, (rows,), loop.Schedule(0.02, 10, 0, batches(len(rows)), 0)))
    with torch.no_grad():
        return encoder(torch.as_tensor(rows).to(loop.device())).cpu().numpy()
