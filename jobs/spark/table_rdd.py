"""Committed tables as RDDs of Arrow tables."""

from pyspark import RDD

from citytide.jobs.context import Job
from citytide.storage.store import read_parts

_ROWS_PER_TASK = 1_000_000


def table_rdd(job: Job, table: str, prefix: str | tuple[str, ...] = "", columns: list[str] | None = None) -> RDD:
    """(name, rows) for each file whose name starts with `prefix`. Small files share a task."""
    version = job.store.version(table)
    files = [
        (name.removesuffix(".parquet"), path) for name, path in version.located().items() if name.startswith(prefix)
    ]
    tasks = min(len(files), max(job.context.defaultParallelism, version.manifest.rows // _ROWS_PER_TASK))
    return job.context.parallelize(files, max(1, tasks)).mapValues(lambda path: read_parts(table, [path], columns))
