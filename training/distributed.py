"""The processes that torchrun starts. Rank 0 runs the methods, and the others do what its training loop tells them.

So only rank 0 reads, decides and writes, and the ranks cannot disagree on a fold, a batch or when to stop.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from citytide.conf.errors import CitytideError

_PATIENCE = timedelta(days=7)  # the others wait while rank 0 reads and fits baselines; torchrun notices a death


@contextmanager
def joined() -> Iterator[int]:
    """This process's rank. When rank 0 leaves, the others hear None."""
    here = int(os.environ["LOCAL_WORLD_SIZE"])
    if here == int(os.environ["WORLD_SIZE"]) and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # on one machine, nothing need listen to the network
    if gpus := torch.cuda.device_count():
        if here > gpus:
            raise CitytideError(f"Each process needs a GPU of its own. Give torchrun --nproc-per-node {gpus}.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=_PATIENCE)
    try:
        yield rank()
    except CitytideError, OSError:  # any other error may have struck mid-step, where nobody listens
        _leave()
        raise
    _leave()


def _leave() -> None:
    if rank() == 0:
        tell(None)
    gc.collect()  # a DistributedDataParallel that lasts until exit keeps the group's threads, which abort the process
    distributed.destroy_process_group()


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank()


def tell(message: Any) -> None:
    distributed.broadcast_object_list([message], src=0, device=torch.device("cpu"))


def hear() -> Any:
    box = [None]
    distributed.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    return box[0]


def mean(tensor: Tensor) -> Tensor:
    """Over the ranks."""
    distributed.all_reduce(tensor)
    return tensor / count()
