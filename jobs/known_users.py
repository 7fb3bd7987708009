"""Which of some pseudonyms the tables hold."""

import numpy as np
import pyarrow as pa

from citytide.jobs.context import Job
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.udfs.columns import positions_in


def known_users(job: Job, users: list[int]) -> set[int]:
    asked = pa.array(users, pa.int64())
    sources = [("stays", ""), ("trips", "taxis"), ("trips", "trips")]  # the other trips are made of stays
    tables = [table_rdd(job, table, prefix, ["user"]) for table, prefix in sources if job.store.manifest(table)]
    if not tables:
        return set()
    found = job.context.union(tables).map(lambda part: set(np.unique(positions_in(part[1]["user"], asked)).tolist()))
    return {users[position] for position in found.fold(set(), set.union) if position >= 0}
