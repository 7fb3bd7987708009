"""Stays to `anchors`: each user's home, workplace and days in town, per period."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from citytide.conf.tables.records import AnchorsMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import UserRange, keep_current
from citytide.jobs.incremental.stored_stays import STAY_COLUMNS, StoredStays, in_order, stays_array
from citytide.jobs.inputs.quality_counts import TaskReport, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import regions_in
from citytide.jobs.tables.stays.rotation import stored_rotation, tell
from citytide.storage.store import Draft
from citytide.udfs.columns import nullable, run_bounds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.anchors import find_anchors
from citytide.udfs.mobility.periods import Rotation

log = logging.getLogger(__name__)
_COUNTS = ("machines", "homes", "homes_outside")


def build_anchors(
    job: Job, draft: Draft, stays: StoredStays, days: LocalDays, locator: Locator, done: tuple[TaskReport, int] | None
) -> tuple[Built, set[str]]:
    """Make the periods whose stays changed, and name the regions in use.

    `done` is a pass that has made them all for ids that never change, and its number of tasks.
    """
    windows = stored_rotation(job, stays, days, done[0] if done else None)
    rotation, before = Rotation.joined(windows.values()), job.earlier("anchors", AnchorsMetadata)
    days = replace(days, rotation=rotation)
    timeline, periods, finder = days.timeline, days.periods, AnchorFinder(days, locator)
    working = days.working
    settings = job.config.anchors.model_dump(), job.config.stays.radius_m, job.config.timezone
    stamps = {
        days.period_partition(period["first"]): job.stamp(
            settings,
            period.tolist()[2:],
            working[(timeline.day_start[1:] > period["opens"]) & (timeline.day_start[:-1] < period["closes"])].tolist(),
            stays.stamp_within(timeline, period["opens"], period["closes"]),
        )
        for period in periods
    }
    if done and rotation == Rotation():
        files, report, parts = dict[str, int](), done[0], dict.fromkeys(stamps, done[1])
    else:
        (files, stale), report, parts = (
            keep_current(job, draft, stamps) if not done else ({}, list(range(len(stamps)))),
            TaskReport(),
            {},
        )
        tasks: list[tuple[list[int], UserRange]] = []
        for together in _read_together(periods, stale):
            ranges = stays.ranges_within(
                periods["opens"][together[0]], periods["closes"][together[-1]], job.context.defaultParallelism
            )
            parts |= {list(stamps)[index]: len(ranges) for index in together}
            tasks += [(together, users) for users in ranges]

        def run(task: tuple[list[int], UserRange]) -> TaskReport:
            together, users = task
            return finder.write(draft, stays_array(in_order(users.read(STAY_COLUMNS))), users.bucket, together)

        if tasks:
            report = total(job.context.parallelize(tasks, len(tasks)).map(run))
    made = {name: dict(zip(_COUNTS, report.sums[name].tolist(), strict=True)) for name in parts}
    metadata = AnchorsMetadata(
        stamps=stamps,
        parts={name: parts.get(name) or before.parts[name] for name in stamps},
        regions={
            name: sorted(report.anchored.get(name, ())) if name in parts else before.regions[name] for name in stamps
        },
        counts={name: made.get(name) or before.counts[name] for name in stamps},
        windows={**windows},
        changes=rotation.changes,
        lifetime_s=rotation.lifetime_s,
    )
    tell(rotation, job.config.timezone)
    if machines := max(own["machines"] for own in metadata.counts.values()):
        log.info(f"  {machines:,} ids never move. They are taken for machines, and not counted as people.")
    regions = {name for own in metadata.regions.values() for name in own}
    return Built(files | report.files.get("anchors", {}), metadata), regions


def _read_together(periods: np.ndarray, stale: list[int]) -> list[list[int]]:
    """Periods whose stays are read once: short ones in a row, and one that takes evidence from the one before."""
    groups: list[list[int]] = []
    for index in stale:
        first = periods[groups[-1][0]] if groups and groups[-1][-1] == index - 1 else None
        if first is not None and (
            periods["opens"][index] < first["closes"] or periods["end"][index] - first["first"] <= 14
        ):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


class AnchorFinder:
    def __init__(self, days: LocalDays, locator: Locator) -> None:
        self._timeline, self._periods, self._locator = days.timeline, days.periods, locator
        self._partitions = [days.period_partition(first) for first in self._periods["first"]]
        self._radius_m, self._settings = float(days.config.stays.radius_m), days.config.anchors

    def write(self, draft: Draft, stays: np.ndarray, bucket: int, only: list[int] | None = None) -> TaskReport:
        report = TaskReport({"anchors": {}})
        for index in range(len(self._periods)) if only is None else only:
            rows, partition = self.table(stays, slice(index, index + 1)), self._partitions[index]
            homeless, outside = rows["home_lon"].null_count, rows["home_region"].null_count
            report.sums[partition] = np.array(
                [rows["machine"].to_numpy().sum(), len(rows) - homeless, outside - homeless]
            )
            if len(rows):
                report.files["anchors"] |= draft.write(rows, f"{partition}part-{bucket:05}")
                report.anchored[partition] = set(regions_in(rows["home_region"], rows["work_region"]))
        return report

    def table(self, stays: np.ndarray, which: slice = slice(None)) -> pa.Table:
        """`stays` are by user and time, and hold all that its users have in those periods."""
        bounds, machine_days = run_bounds(stays["user"]), self._settings.machine_days or 2**31
        anchors = find_anchors(stays, bounds, self._periods[which], self._radius_m, machine_days, self._timeline)
        periods = self._periods[which][anchors["period"]]
        columns = {
            "user": anchors["user"].copy(),
            "period": pa.array((self._timeline.monday + periods["first"]).astype(np.int32), pa.date32()),
        }
        for anchor in ("home", "work"):
            lon, lat = anchors[f"{anchor}_lon"].copy(), anchors[f"{anchor}_lat"].copy()
            columns[f"{anchor}_lon"], columns[f"{anchor}_lat"] = nullable(lon), nullable(lat)
            columns[f"{anchor}_region"] = self._locator.locate(lon, lat)
        days, is_machine = anchors["days"].astype(np.int32), anchors["is_machine"] > 0
        columns |= {"days": days, "local": (days >= self._settings.local_share * periods["observed"]) & ~is_machine}
        return pa.table(
            columns
            | {"machine": is_machine, "single_day": periods["observed"] == 1, "weight": anchors["weight"].copy()}
        )
