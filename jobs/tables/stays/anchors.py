"""Stays to `anchors`: each user's home, workplace and days in town, per period."""

import numpy as np
import pyarrow as pa

from citytide.conf.tables.records import AnchorsMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import UserRange, keep_current
from citytide.jobs.incremental.stored_stays import StoredStays, in_order, stays_array
from citytide.jobs.inputs.quality_counts import TaskReport, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import regions_in
from citytide.storage.store import Draft
from citytide.udfs.columns import nullable, run_bounds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.anchors import find_anchors
from citytide.udfs.mobility.stays import STAY


def build_anchors(
    job: Job,
    draft: Draft,
    stays: StoredStays,
    days: LocalDays,
    finder: "AnchorFinder",
    done: tuple[TaskReport, int] | None,
) -> tuple[Built, set[str]]:
    """Make the periods whose stays changed, and name the regions in use.

    `done` is a pass that has made them all, and its number of tasks.
    """
    timeline, periods, before = days.timeline, days.periods, job.earlier("anchors", AnchorsMetadata)
    settings = job.config.anchors.model_dump(), job.config.stays.radius_m, job.config.timezone
    stamps = {
        days.period_partition(first): job.stamp(
            settings, observed, days.working[begins:end].tolist(), stays.stamp(timeline, begins, end)
        )
        for first, end, begins, observed in periods.tolist()
    }
    if done:
        files, report, parts = dict[str, int](), done[0], dict.fromkeys(stamps, done[1])
    else:
        (files, stale), report, parts = keep_current(job, draft, stamps), TaskReport(), {}
        tasks: list[tuple[list[int], UserRange]] = []
        for together in _sharing_days(periods, stale):
            since, until = timeline.day_start[[periods[together[0]]["evidence_from"], periods[together[-1]]["end"]]]
            ranges = stays.ranges_within(since, until, job.context.defaultParallelism)
            parts |= {list(stamps)[index]: len(ranges) for index in together}
            tasks += [(together, users) for users in ranges]

        def run(task: tuple[list[int], UserRange]) -> TaskReport:
            together, users = task
            return finder.write(draft, stays_array(in_order(users.read(STAY.names))), users.bucket, together)

        if tasks:
            report = total(job.context.parallelize(tasks, len(tasks)).map(run))
    regions = {
        name: sorted(report.anchored.get(name, ())) if name in parts else before.regions[name] for name in stamps
    }
    metadata = AnchorsMetadata(
        stamps=stamps, parts={name: parts.get(name) or before.parts[name] for name in stamps}, regions=regions
    )
    return Built(files | report.files.get("anchors", {}), metadata), {name for own in regions.values() for name in own}


def _sharing_days(periods: np.ndarray, stale: list[int]) -> list[list[int]]:
    """A short last period takes evidence from the one before, so their stays are read once."""
    if len(stale) > 1 and periods[stale[-1]]["evidence_from"] < periods[stale[-2]]["end"]:
        return [*([index] for index in stale[:-2]), stale[-2:]]
    return [[index] for index in stale]


class AnchorFinder:
    def __init__(self, days: LocalDays, locator: Locator) -> None:
        self._timeline, self._periods, self._locator = days.timeline, days.periods, locator
        self._partitions = [days.period_partition(first) for first in self._periods["first"]]
        self._radius_m, self._local_share = float(days.config.stays.radius_m), days.config.anchors.local_share

    def write(self, draft: Draft, stays: np.ndarray, bucket: int, only: list[int] | None = None) -> TaskReport:
        report = TaskReport({"anchors": {}})
        for index in range(len(self._periods)) if only is None else only:
            if len(rows := self.table(stays, slice(index, index + 1))):
                report.files["anchors"] |= draft.write(rows, f"{self._partitions[index]}part-{bucket:05}")
                report.anchored[self._partitions[index]] = set(regions_in(rows["home_region"], rows["work_region"]))
        return report

    def table(self, stays: np.ndarray, which: slice = slice(None)) -> pa.Table:
        """`stays` are by user and time, and hold all that its users have in those periods."""
        anchors = find_anchors(stays, run_bounds(stays["user"]), self._periods[which], self._radius_m, self._timeline)
        periods = self._periods[which][anchors["period"]]
        columns = {
            "user": anchors["user"].copy(),
            "period": pa.array((self._timeline.monday + periods["first"]).astype(np.int32), pa.date32()),
        }
        for anchor in ("home", "work"):
            lon, lat = anchors[f"{anchor}_lon"].copy(), anchors[f"{anchor}_lat"].copy()
            columns[f"{anchor}_lon"], columns[f"{anchor}_lat"] = nullable(lon), nullable(lat)
            columns[f"{anchor}_region"] = self._locator.locate(lon, lat)
        days = anchors["days"].astype(np.int32)
        return pa.table(columns | {"days": days, "local": days >= self._local_share * periods["observed"]})
