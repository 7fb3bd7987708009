"""Stays to `anchors`: each user's home, workplace and days in town, per period."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from citytide.conf.tables.records import AnchorsMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import UserRange, keep_current, partition_of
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
_MOST_MACHINES = 0.95  # of the ids; where more stand still, it is the people who do


def build_anchors(
    job: Job, draft: Draft, stays: StoredStays, days: LocalDays, locator: Locator, done: tuple[TaskReport, int] | None
) -> tuple[Built, set[str]]:
    """Make the periods whose stays changed, and name the regions in use.

    `done` is a pass that has made them all for ids that never change, and its number of tasks.
    """
    windows = stored_rotation(job, stays, days, done[0] if done else None)
    rotation, before = Rotation.joined(windows.values()), job.earlier("anchors", AnchorsMetadata)
    days = replace(days, rotation=rotation)
    stamps = {days.period_partition(period["first"]): _stamp(job, stays, days, period) for period in days.periods}
    files, stale = (dict[str, int](), list(range(len(stamps)))) if done else keep_current(job, draft, stamps)
    if done and rotation == Rotation():
        report, parts = done[0], dict.fromkeys(stamps, done[1])
    else:
        report, parts = _find(job, draft, stays, AnchorFinder(days, locator), stale)
    ids = Counter[str]()
    for name, rows in report.files.get("anchors", {}).items():
        ids[partition_of(name)] += rows
    if still := [
        n for n, name in enumerate(stamps) if name in parts and report.sums[name][0] > _MOST_MACHINES * ids[name]
    ]:
        again, own = _find(job, draft, stays, AnchorFinder(days, locator, finds_machines=False), still)
        kept = {name: rows for name, rows in report.files["anchors"].items() if partition_of(name) not in own}
        report = TaskReport(
            {"anchors": kept | again.files["anchors"]},
            anchored=report.anchored | again.anchored,
            sums=report.sums | again.sums,
        )
        parts |= own

    regions = before.regions | {name: sorted(report.anchored.get(name, ())) for name in parts}
    counts = before.counts | {name: dict(zip(_COUNTS, report.sums[name].tolist(), strict=True)) for name in parts}
    metadata = AnchorsMetadata(
        stamps=stamps,
        parts={name: parts.get(name) or before.parts[name] for name in stamps},
        regions={name: regions[name] for name in stamps},
        counts={name: counts[name] for name in stamps},
        windows={**windows},
        changes=rotation.changes,
        lifetime_s=rotation.lifetime_s,
    )
    tell(rotation, job.config.timezone)
    if machines := max(own["machines"] for own in metadata.counts.values()):
        log.info(f"  Ids that never move: {machines:,}. They are taken for machines, and not counted as people.")
    return Built(files | report.files.get("anchors", {}), metadata), {
        name for own in metadata.regions.values() for name in own
    }


def _stamp(job: Job, stays: StoredStays, days: LocalDays, period: np.void) -> str:
    config, starts, opens, closes = job.config, days.timeline.day_start, period["opens"], period["closes"]
    settings = config.anchors.model_dump(), config.stays.radius_m, config.timezone
    working = days.working[(starts[1:] > opens) & (starts[:-1] < closes)].tolist()
    return job.stamp(settings, period.tolist()[2:], working, stays.stamp_within(days.timeline, opens, closes))


def _find(
    job: Job, draft: Draft, stays: StoredStays, finder: AnchorFinder, stale: list[int]
) -> tuple[TaskReport, dict[str, int]]:
    """Write these periods from the stored stays. Also returns each one's number of files."""
    periods, parts, tasks = finder.periods, dict[str, int](), list[tuple[list[int], UserRange]]()
    for together in _read_together(periods, stale):
        since, until = periods["opens"][together[0]], periods["closes"][together[-1]]
        ranges = stays.ranges_within(since, until, job.context.defaultParallelism)
        parts |= {finder.partitions[index]: len(ranges) for index in together}
        tasks += [(together, users) for users in ranges]

    def run(task: tuple[list[int], UserRange]) -> TaskReport:
        together, users = task
        return finder.write(draft, stays_array(in_order(users.read(STAY_COLUMNS))), users.bucket, together)

    return total(job.context.parallelize(tasks, len(tasks)).map(run)) if tasks else TaskReport(), parts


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
    def __init__(self, days: LocalDays, locator: Locator, finds_machines: bool = True) -> None:
        self._timeline, self.periods, self._locator = days.timeline, days.periods, locator
        self.partitions = [days.period_partition(first) for first in self.periods["first"]]
        self._radius_m, self._local_share = float(days.config.stays.radius_m), days.config.anchors.local_share
        self._machine_days = (finds_machines and days.config.anchors.machine_days) or 2**31

    def write(self, draft: Draft, stays: np.ndarray, bucket: int, only: list[int] | None = None) -> TaskReport:
        report = TaskReport({"anchors": {}})
        for index in range(len(self.periods)) if only is None else only:
            rows, partition = self.table(stays, slice(index, index + 1)), self.partitions[index]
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
        bounds = run_bounds(stays["user"])
        anchors = find_anchors(stays, bounds, self.periods[which], self._radius_m, self._machine_days, self._timeline)
        periods = self.periods[which][anchors["period"]]
        columns = {
            "user": anchors["user"].copy(),
            "period": pa.array((self._timeline.monday + periods["first"]).astype(np.int32), pa.date32()),
        }
        for anchor in ("home", "work"):
            lon, lat = anchors[f"{anchor}_lon"].copy(), anchors[f"{anchor}_lat"].copy()
            columns[f"{anchor}_lon"], columns[f"{anchor}_lat"] = nullable(lon), nullable(lat)
            columns[f"{anchor}_region"] = self._locator.locate(lon, lat)
        days, is_machine = anchors["days"].astype(np.int32), anchors["is_machine"] > 0
        columns |= {"days": days, "local": (days >= self._local_share * periods["observed"]) & ~is_machine}
        return pa.table(
            columns
            | {"machine": is_machine, "single_day": periods["observed"] == 1, "weight": anchors["weight"].copy()}
        )
