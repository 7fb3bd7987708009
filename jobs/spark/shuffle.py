"""The packed-block shuffle: Spark moves a few large arrays between tasks, and never looks inside them."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
from pyspark import RDD

from citytide.jobs.context import Job
from citytide.udfs.aggregates.increments import add_increments
from citytide.udfs.records.blocks import scatter

_SUMS_BYTES = 64 << 20
_GROUPED_ROWS = 1_000_000  # to a task


def blocks_of(rows: np.ndarray, bucket: np.ndarray, buckets: int, tag: Any = None) -> Iterator[tuple[int, Any]]:
    """Rows as (bucket, (tag, block)) pairs, each block in the rows' order."""
    words = rows.itemsize * prod(rows.shape[1:]) // 4
    if len(rows) and 4 <= words <= 6:  # what the compiled sort takes
        ordered, bounds = scatter(rows.view(np.uint32).reshape(-1, words), bucket, buckets)
        ordered = ordered.view(rows.dtype).reshape(rows.shape)
    else:
        ordered = rows.take(np.argsort(bucket.astype(np.min_scalar_type(buckets)), kind="stable"), axis=0)
        bounds = np.append(0, np.cumsum(np.bincount(bucket, minlength=buckets)))
    for filled in np.flatnonzero(np.diff(bounds)).tolist():
        yield filled, (tag, ordered[bounds[filled] : bounds[filled + 1]])


def exchange(blocks: RDD, buckets: int, scratch: Path | None = None) -> RDD:
    """Partition i holds the (tag, block) pairs of bucket i.

    Where all tasks see one `scratch` folder, the blocks wait there and Spark shuffles only where they lie.
    """
    if scratch is None:
        return blocks.partitionBy(buckets, int).values()

    def park(pairs: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        path = str(scratch / uuid.uuid4().hex)  # a task that runs twice writes two files, and Spark refers to one
        with Path(path).open("wb") as file:
            for bucket, (tag, block) in pairs:
                yield bucket, (tag, path, file.tell(), block.shape, block.dtype)
                file.write(block)

    def fetch(tag: Any, path: str, offset: int, shape: tuple[int, ...], kind: np.dtype) -> tuple[Any, np.ndarray]:
        return tag, np.fromfile(path, kind, prod(shape), offset=offset).reshape(shape)

    return exchange(blocks.mapPartitions(park), buckets).map(lambda parked: fetch(*parked))


def group_by_key(job: Job, arrays: RDD, key: Callable[[np.ndarray], np.ndarray], rows: int) -> RDD:
    """At most one array in each partition, which holds all the rows of its keys. There are about `rows` in all."""
    buckets = ceil(max(rows, 1) / _GROUPED_ROWS / job.context.defaultParallelism) * job.context.defaultParallelism

    def joined(blocks: Iterable[tuple[None, np.ndarray]]) -> list[np.ndarray]:
        held = [block for _, block in blocks]
        return [np.concatenate(held)] if held else []

    blocks = arrays.flatMap(lambda own: blocks_of(own, (key(own) % buckets).astype(np.uint32), buckets))
    return exchange(blocks, buckets, job.scratch()).mapPartitions(joined)


def sum_by_region(
    increments: RDD, regions: int, cells: int, finish: Callable[[int, np.ndarray], Any], scratch: Path | None = None
) -> RDD:
    """Sum arrays of increments. Each task calls `finish(first region, sums)` on its run of regions × cells."""
    cores = increments.context.defaultParallelism
    per_task = max(1, min(ceil(regions / cores), _SUMS_BYTES // (8 * cells)))
    buckets = max(1, ceil(regions / per_task))

    def split(rows: np.ndarray) -> Iterator[tuple[int, Any]]:
        return blocks_of(rows, rows["region"] // np.uint32(per_task), buckets)

    def add_up(bucket: int, blocks: Iterable[tuple[None, np.ndarray]]) -> Iterator[Any]:
        first = bucket * per_task
        sums = np.zeros((min(per_task, regions - first), cells))
        for _, block in blocks:
            add_increments(sums, block, first)
        yield finish(first, sums)

    return exchange(increments.flatMap(split), buckets, scratch).mapPartitionsWithIndex(add_up)
