"""A table's files in partitions, each of which is kept or made again as one: a day's stays, a period, a week.

A partition's files are named `<partition>part-<number>`. Where they hold people, each number is a range of pseudonyms.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pyarrow as pa

from citytide.conf.tables.declaration import Partitioned
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import runs_of
from citytide.storage.store import Draft, Location, read_parts
from citytide.udfs.columns import filled

_WEEKS_PER_TASK = 4


def partition_of(name: str) -> str:
    return name[: name.rfind("part-")]


def keep_partitions(job: Job, draft: Draft, partitions: Iterable[str]) -> dict[str, int]:
    """Take these partitions over from the committed table."""
    wanted, manifest = set(partitions), job.store.manifest(draft.table)
    files = {name: rows for name, rows in manifest.files.items() if partition_of(name) in wanted} if manifest else {}
    if files:
        draft.keep(job.store, files)
    return files


def stale_partitions(job: Job, table: str, stamps: dict[str, str]) -> list[int]:
    """The positions among `stamps` of those that differ from the committed table's."""
    before = {} if job.request.force and not job.made else job.earlier(table, Partitioned).stamps
    return [index for index, (partition, stamp) in enumerate(stamps.items()) if before.get(partition) != stamp]


def keep_current(job: Job, draft: Draft, stamps: dict[str, str]) -> tuple[dict[str, int], list[int]]:
    """Keep the partitions whose stamp is as it was. Returns their files, and the others' positions among `stamps`."""
    stale = stale_partitions(job, draft.table, stamps)
    return keep_partitions(job, draft, (name for index, name in enumerate(stamps) if index not in stale)), stale


def week_runs(weeks: list[int]) -> Iterator[range]:
    """Consecutive weeks, few enough at a time that a task's memory doesn't grow with the table."""
    for run in runs_of(weeks):
        yield from (run[first : first + _WEEKS_PER_TASK] for first in range(0, len(run), _WEEKS_PER_TASK))


@dataclass(frozen=True)
class UserRange:
    """What one task reads of a table: its range of pseudonyms, from files that may hold others too."""

    table: str
    bucket: int
    buckets: int
    files: list[tuple[Location, bool]]  # and whether all its users are this task's

    def read(self, columns: Sequence[str] | None = None, coded: Sequence[str] = ()) -> pa.Table:
        whole, shared = ([path for path, is_own in self.files if is_own == wanted] for wanted in (True, False))
        parts = [read_parts(self.table, whole, columns, coded)] if whole or not shared else []
        for path in shared:
            rows = read_parts(self.table, [path], columns, coded)
            high = filled(rows["user"], 0).view(np.uint64) >> np.uint64(32)
            parts.append(rows.filter(high * np.uint64(self.buckets) >> np.uint64(32) == self.bucket))
        return pa.concat_tables(parts)


def user_ranges(table: str, located: dict[str, Location], parts: dict[str, int], buckets: int) -> list[UserRange]:
    """The partitions in `parts`, each with its number of ranges, dealt to `buckets` tasks."""
    dealt = defaultdict(list)
    for name, path in located.items():
        if count := parts.get(partition_of(name)):
            part = int(name.removesuffix(".parquet").rpartition("-")[2])
            own = range(part * buckets // count, ceil((part + 1) * buckets / count))
            for bucket in own:
                dealt[bucket].append((path, len(own) == 1))
    return [UserRange(table, bucket, buckets, dealt[bucket]) for bucket in range(buckets)]
