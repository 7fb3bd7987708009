"""The packed-block shuffle: Spark moves a few large arrays between tasks, and never looks inside them."""

from collections.abc import Callable, Iterable, Iterator
from math import ceil
from typing import Any

import numpy as np
from pyspark import RDD

from citytide.udfs.blocks import scatter
from citytide.udfs.increments import INCREMENT, add_increments

_SUMS_BYTES = 64 << 20


def blocks_of(rows: np.ndarray, bucket: np.ndarray, buckets: int, tag: Any = None) -> Iterator[tuple[int, Any]]:
    """Rows of 32-bit words as (bucket, (tag, block)) pairs."""
    ordered, bounds = scatter(rows, bucket, buckets)
    for filled in np.flatnonzero(np.diff(bounds)).tolist():
        yield filled, (tag, ordered[bounds[filled] : bounds[filled + 1]])


def exchange(blocks: RDD, buckets: int) -> RDD:
    """Partition i holds the (tag, block) pairs of bucket i."""
    return blocks.partitionBy(buckets, int).values()


def sum_by_region(increments: RDD, regions: int, cells: int, finish: Callable[[int, np.ndarray], Any]) -> RDD:
    """Sum arrays of increments. Each task calls `finish(first region, sums)` on its run of regions × cells."""
    cores = increments.context.defaultParallelism
    per_task = max(1, min(ceil(regions / cores), _SUMS_BYTES // (8 * cells)))
    buckets = max(1, ceil(regions / per_task))

    def split(rows: np.ndarray) -> Iterator[tuple[int, Any]]:
        return blocks_of(rows.view(np.uint32).reshape(-1, 4), rows["region"] // np.uint32(per_task), buckets)

    def add_up(bucket: int, blocks: Iterable[tuple[None, np.ndarray]]) -> Iterator[Any]:
        first = bucket * per_task
        sums = np.zeros((min(per_task, regions - first), cells))
        for _, block in blocks:
            add_increments(sums, block.view(INCREMENT).ravel(), first)
        yield finish(first, sums)

    return exchange(increments.flatMap(split), buckets).mapPartitionsWithIndex(add_up)
