"""Committed tables as RDDs. Files of one name hold the same users in every table, so no shuffle is needed."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.jobs.context import Job
from citytide.storage.store import read_parts
from citytide.udfs.columns import filled


def read_by_part(job: Job, *tables: str, prefix: str = "") -> RDD:
    """A task for each part of the first table whose name starts with `prefix`, holding (part, table, table, ...)."""
    paths: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for table in tables:
        for path in job.store.paths(table):
            paths[path.stem][table].append(path)
    parts = [
        (part, dict(files)) for part, files in sorted(paths.items()) if tables[0] in files and part.startswith(prefix)
    ]
    return job.context.parallelize(parts, max(1, len(parts))).map(
        lambda part: (part[0], *(read_parts(table, part[1].get(table, [])) for table in tables))
    )


def by_user_and_time(rows: pa.Table) -> pa.Table:
    """Sort rows that are in time order within each user, as a part's files are when read day by day."""
    return rows.take(np.argsort(filled(rows["user"], 0), kind="stable"))
