"""The one training loop: AdamW on shuffled batches, stopped on validation data, on a GPU where there is one.

Under torchrun each rank takes its share of every batch, through DistributedDataParallel.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import AdamW

from citytide.training import distributed

Loss = Callable[..., Tensor]  # (network, *batch) -> the batch's mean loss
_MIN_GAIN = 0.005  # in loss; a smaller gain is kept, but doesn't prolong training
_CHUNK = 256


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    max_epochs: int
    patience: int  # epochs without a gain before stopping
    batch_size: int = 32
    weight_decay: float = 0.01
    min_steps: int = 16  # per epoch: small data is gone through several times, or it would stop before it starts


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def seeded[Network: nn.Module](build: Callable[[], Network], seed: int) -> Network:
    """A new network on the device. The seed also fixes the order of the batches that follow."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # with cuDNN's switch, this makes a GPU repeat itself
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(seed)
    return build().to(device())


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def with_weights[Network: nn.Module](network: Network, weights: dict[str, np.ndarray]) -> Network:
    network.load_state_dict({name: torch.as_tensor(array) for name, array in weights.items()})
    return network.eval()


def epochs(network: nn.Module, loss: Loss, training: Sequence[np.ndarray], schedule: Schedule) -> Iterator[float]:
    """Train, pausing in evaluation mode after each epoch with its mean loss."""
    # Other losses compare a batch's rows with each other, so shares of a batch would not add up to it.
    shared = loss is weighted_cross_entropy and distributed.count() > 1
    if shared:
        distributed.tell(("fit", deepcopy(network).cpu(), training, schedule))
    one_pass, size = _trainer(network, loss, training, schedule, shared), len(training[0])
    passes = math.ceil(schedule.min_steps / math.ceil(size / schedule.batch_size))
    for _ in range(schedule.max_epochs):
        losses = []
        for _ in range(passes):
            order = torch.randperm(size)
            if shared:
                distributed.tell(("pass", order, torch.get_rng_state()))
            losses += one_pass(order)
        network.eval()
        yield torch.stack(losses).mean().item()


def follow() -> None:
    """All that a rank other than 0 does: take its share of each pass, until there are no more."""
    for kind, *details in iter(distributed.hear, None):
        if kind == "fit":
            network, training, schedule = details
            network = seeded(lambda: network, 0)  # noqa: B023
            one_pass = _trainer(network, weighted_cross_entropy, training, schedule, shared=True)
        else:
            torch.set_rng_state(details[1])
            one_pass(details[0])


def _trainer(
    network: nn.Module, loss: Loss, training: Sequence[np.ndarray], schedule: Schedule, shared: bool
) -> Callable[[Tensor], list[Tensor]]:
    """A function that goes through the rows in a given order, and returns each batch's loss."""
    where, data = device(), [torch.as_tensor(array) for array in training]
    optimiser = AdamW(network.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True)
    trained = DistributedDataParallel(network, static_graph=True) if shared else network
    rank, ranks = (distributed.rank(), distributed.count()) if shared else (0, 1)

    def one_pass(order: Tensor) -> list[Tensor]:
        network.train()
        losses = []
        for rows in order.split(schedule.batch_size):
            own = rows[rank::ranks]
            # A rank left without a row repeats one at no weight, which keeps its random numbers in step.
            value = loss(trained, *(tensor[own if len(own) else rows[:1]].to(where) for tensor in data))
            value = value * (ranks * len(own) / len(rows)) if shared else value  # the gradients are then averaged
            value.backward()
            optimiser.step()
            optimiser.zero_grad()
            losses.append(value.detach())
        return list(distributed.mean(torch.stack(losses))) if shared else losses

    return one_pass


def fit(
    build: Callable[[], nn.Module],
    loss: Loss,
    training: Sequence[np.ndarray],
    validation: Sequence[np.ndarray],
    schedule: Schedule,
    seed: int,
) -> tuple[nn.Module, dict[str, list[float]]]:
    """The network as it was at its best epoch on `validation`, on the CPU, and both losses by epoch."""
    network = seeded(build, seed)
    curves: dict[str, list[float]] = {"training_loss": [], "checking_loss": []}
    best_loss, best_state, last_gain = math.inf, deepcopy(network.state_dict()), 0
    for epoch, trained in enumerate(epochs(network, loss, training, schedule)):
        checked = _mean_loss(network, loss, validation)
        curves["training_loss"].append(trained)
        curves["checking_loss"].append(checked)
        if checked < best_loss - _MIN_GAIN:
            last_gain = epoch
        if checked < best_loss:
            best_loss, best_state = checked, deepcopy(network.state_dict())
        if epoch - last_gain >= schedule.patience:
            break
    network.load_state_dict(best_state)
    return network.cpu().eval(), curves


def weighted_cross_entropy(network: nn.Module, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return (nn.functional.cross_entropy(network(x), y, reduction="none") * weight).mean()


@torch.no_grad()
def probabilities(network: nn.Module, x: np.ndarray) -> np.ndarray:
    where = device()
    network.to(where)
    chunks = [network(chunk.to(where)).softmax(dim=1).cpu() for chunk in torch.as_tensor(x).split(_CHUNK)]
    network.cpu()  # so that it is saved in a form that loads anywhere
    return torch.cat(chunks).numpy()


@torch.no_grad()
def _mean_loss(network: nn.Module, loss: Loss, arrays: Sequence[np.ndarray]) -> float:
    chunks = zip(*(torch.as_tensor(array).split(_CHUNK) for array in arrays), strict=True)
    total = sum(loss(network, *(part.to(device()) for part in chunk)).item() * len(chunk[0]) for chunk in chunks)
    return total / len(arrays[0])
