"""Counts summed by region and local hour, as rows of `flows` or `people_present`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.records import FLOW_CHANNELS
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.spark.shuffle import sum_by_region
from citytide.udfs.aggregates.gaps import Gaps
from citytide.udfs.time.timeline import Timeline

_WEEK_HOURS = 168


def hourly_rows(
    additions: RDD, regions: pa.Array, timeline: Timeline | None, channels: Sequence[str], gaps: Gaps | None = None
) -> RDD:
    """From increments to hour × channel, to (first region, table) pairs.

    Without a timeline, the hours are those of one typical week, and the rows have no date.
    """
    hours = timeline.days * 24 if timeline else _WEEK_HOURS

    def finish(first: int, sums: np.ndarray) -> tuple[int, pa.Table]:
        sums = sums.reshape(-1, hours, len(channels))
        region, hour = np.nonzero(sums.any(axis=2))
        day = (hour // 24).astype(np.int32)
        columns = {
            "region": regions.take(first + region),
            "date": pa.array(day + timeline.monday, pa.date32()) if timeline else pa.nulls(len(day), pa.date32()),
            "weekday": day % 7,
            "hour": (hour % 24).astype(np.int32),
        }
        if channels[0] in FLOW_CHANNELS:
            columns |= dict.fromkeys(FLOW_CHANNELS, pa.nulls(len(hour), pa.float64()))
            columns["weight"] = gaps.weights(first + region, hour) if gaps else np.ones(len(hour), np.float32)
        return first, pa.table(columns | dict(zip(channels, sums[region, hour].T, strict=True)))

    return sum_by_region(additions, len(regions), len(channels) * hours, finish)


def days_metadata(days: LocalDays) -> dict[str, Any]:
    return {"span": days.span, "outages": days.outages, "covered": days.covered_hours, "weekends": days.weekends}
