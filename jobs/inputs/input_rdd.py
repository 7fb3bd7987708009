"""A large input as Spark tasks see it: batches of rows under their role names."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame

from citytide.jobs.context import Job
from citytide.jobs.spark.bridge import map_batches
from citytide.storage.reading import Batch, open_batches, open_input
from citytide.storage.reading.listing import file_key
from citytide.storage.reading.masking import mask_file_names
from citytide.storage.reading.repeats import name_repeats
from citytide.storage.reading.source import parse_batch
from citytide.udfs.records.checksums import days_of_rows

log = logging.getLogger(__name__)

ROWS_PER_TASK = 4_000_000
_STREAMED = 4
Task = Callable[[int, Iterator[Batch]], Iterable[Any]]


@dataclass(frozen=True)
class FileBatch(Batch):
    path: str = ""


class FileInput:
    """Each task reads its own files with pyarrow, so the JVM never sees a record."""

    def __init__(self, job: Job, name: str, without: Collection[str] = ()) -> None:
        source = open_input(job.config, name)
        source = replace(source, pieces=[piece for piece in source.pieces if file_key(piece.path) not in without])
        self._job, self._source = job, replace(source, pieces=source.distinct_pieces)
        self.repeats = {file_key(path): file_key(kept) for path, kept in source.repeats.items()}
        if self.repeats and name in job.lineage.get("inputs", ()) and not job.made:
            log.info(f"  {name}: {mask_file_names(job.config, name_repeats(source.repeats))}")
        self.name, self.path, self.roles = name, self._source.path, self._source.roles
        self.rows = sum(piece.rows for piece in self._source.pieces)
        self._tasks: list[list[Any]] = []
        self._without_days: Mapping[str, set[int]] = {}

    def only(self, keys: Collection[str], without_days: Mapping[str, set[int]] = {}) -> Self:
        """These files alone, some of them without their rows of some days."""
        raw, pieces = copy(self), [piece for piece in self._source.pieces if file_key(piece.path) in keys]
        raw._source, raw.rows = replace(self._source, pieces=pieces), sum(piece.rows for piece in pieces)
        raw._without_days = without_days
        return raw

    def map(self, task: Task, streams: bool = False) -> RDD:
        """Run `task(number, batches)` over the input. Tasks are numbered in the order of the files.

        One that `streams` holds little whatever it reads, so there may be fewer, each of which costs Spark some time.
        """
        context = self._job.context
        target = self.rows / task_count(self.rows // (_STREAMED if streams else 1), context.defaultParallelism)
        groups: dict[int, list[Any]] = {}
        before = 0
        for piece in self._source.pieces:
            groups.setdefault(int((before + piece.rows / 2) // max(target, 1)), []).append(piece)
            before += piece.rows
        self._tasks = list(groups.values()) or [[]]
        source = replace(self._source, pieces=[])  # a task needs only its own
        without_days, zone = self._without_days, self._job.config.timezone

        def read(piece: Any) -> Iterator[Batch]:
            days = list(without_days.get(file_key(piece.path), ()))
            for batch in source.read(piece):
                rows = batch.rows.filter(~np.isin(days_of_rows(batch.rows, zone), days)) if days else batch.rows
                yield FileBatch(**vars(batch) | {"rows": rows}, path=piece.path)

        def run(number: int, assigned: Iterable[list[Any]]) -> Iterable[Any]:
            return task(number, (batch for group in assigned for piece in group for batch in read(piece)))

        return context.parallelize(self._tasks, len(self._tasks)).mapPartitionsWithIndex(run)

    def first_fault(self, task: int) -> str | None:
        return next(filter(None, map(self._source.first_fault, self._tasks[task])), None)


class FrameInput:
    """Rows that only Spark can read, such as a catalog table's, reach the same tasks through Arrow."""

    def __init__(self, job: Job, name: str, frame: DataFrame) -> None:
        self.name, self.path, self.repeats = name, f"the {name} table", dict[str, str]()
        sample = frame.limit(2000).toArrow().combine_chunks()
        batch = next(iter(sample.to_batches()), pa.RecordBatch.from_pylist([], sample.schema))
        self._parse = open_batches(job.config, name, batch)
        self.roles = frozenset(self._parse.roles)
        self._frame = frame.select(*(f"`{column.replace('`', '``')}`" for column in self._parse.columns))
        self.rows = frame.count()

    def only(self, keys: Collection[str], without_days: Mapping[str, set[int]] = {}) -> Self:
        return self

    def map(self, task: Task, streams: bool = False) -> RDD:
        parse = self._parse
        return map_batches(self._frame, lambda number, batches: task(number, (parse_batch(parse, b) for b in batches)))

    def first_fault(self, task: int) -> str | None:
        return None


InputRdd = FileInput | FrameInput


def open_rdd(job: Job, name: str, without: Collection[str] = ()) -> InputRdd:
    """The same rows count once, however many files hold them. `without` has the keys of files to leave out."""
    table = getattr(job.config.input(name), "table", None)
    return FrameInput(job, name, job.spark.table(table)) if table else FileInput(job, name, without)


def task_count(rows: int, cores: int) -> int:
    """Enough tasks to bound their memory, in whole rounds of the cores."""
    return cores * max(1, ceil(rows / ROWS_PER_TASK / cores))
