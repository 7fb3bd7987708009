"""Committed tables as RDDs of Arrow tables."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.jobs.context import Job
from citytide.storage.store import read_parts
from citytide.udfs.columns import filled

_ROWS_PER_TASK = 1_000_000


def table_rdd(job: Job, table: str, prefix: str = "", columns: list[str] | None = None) -> RDD:
    """(name, rows) for each file whose name starts with `prefix`. Small files share a task."""
    version = job.store.version(table)
    files = [
        (name.removesuffix(".parquet"), path) for name, path in version.located().items() if name.startswith(prefix)
    ]
    tasks = min(len(files), max(job.context.defaultParallelism, version.manifest.rows // _ROWS_PER_TASK))
    return job.context.parallelize(files, max(1, tasks)).mapValues(lambda path: read_parts(table, [path], columns))


def whole_users(tables: RDD, tasks: int) -> RDD:
    """Tables that each hold all the rows of their users, by user and `start`."""

    def split(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        task = filled(rows["user"], 0) % tasks
        return ((number, rows.filter(task == number)) for number in np.unique(task).tolist())

    def join(parts: Iterable[pa.Table]) -> list[pa.Table]:
        held = list(parts)
        return [pa.concat_tables(held).sort_by([("user", "ascending"), ("start", "ascending")])] if held else []

    return tables.flatMap(split).partitionBy(tasks, int).values().mapPartitions(join)
