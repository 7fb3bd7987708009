"""Brings each place's uses together, to count the people behind what is published of it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.records import Timed
from citytide.jobs.context import Job
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.spark.shuffle import group_by_key
from citytide.storage.store import Draft
from citytide.udfs.aggregates.headcounts import Headcounts, count_people, thinned
from citytide.udfs.aggregates.uses import Period

_ROWS_PER_PLACE = 1_000_000


def period_of(job: Job, timed: Timed) -> Period | None:
    """Of an input if it has times. Holidays count only where the data holds no other day."""
    if not timed.span:
        return None
    days = LocalDays.of(job.config, timed)
    return Period(
        days.timeline,
        days.span,
        (days.covered if days.covered.any() else days.observed).reshape(-1, 2).max(axis=1),
        days.is_weekend,
    )


def write_headcounts(
    job: Job,
    draft: Draft,
    sources: list[RDD],
    rows: int,
    kinds: int,
    table: Callable[[np.ndarray, Headcounts], pa.Table],
    by_hour: bool = True,
) -> dict[str, int]:
    """Each of `sources` has arrays of `USE` that hold whole users, about `rows` in all.

    A place is a region's number × `kinds` + a kind, and `table(places, counts)` gets all the kinds of its regions.
    """
    min_count = job.config.privacy.min_count

    def thin(uses: RDD) -> RDD:
        most = max(_ROWS_PER_PLACE // uses.getNumPartitions(), 1)
        return uses.map(lambda own: thinned(own[own["place"] >= 0], most))

    def write(bucket: int, arrays: Iterable[np.ndarray]) -> Iterator[dict[str, int]]:
        for uses in arrays:
            yield draft.write(table(*count_people(uses, min_count, by_hour)), f"part-{bucket:05}")

    by_region = group_by_key(
        job, job.context.union([thin(own) for own in sources]), lambda own: own["place"] // kinds, rows
    )
    return {name: size for files in by_region.mapPartitionsWithIndex(write).collect() for name, size in files.items()}
