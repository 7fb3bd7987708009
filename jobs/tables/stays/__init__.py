"""`stays`, `anchors` and `tower_hours`, from signalling."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark import RDD

from citytide.conf.settings import Config
from citytide.conf.tables.records import AnchorsMetadata, StaysMetadata
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.input_update import InputUpdate
from citytide.jobs.incremental.stored_stays import StoredStays
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.jobs.inputs.quality_counts import TaskReport, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import check_overlap, city_centre, make_locator
from citytide.jobs.tables.stays.anchors import AnchorFinder, build_anchors
from citytide.jobs.tables.stays.rewrite import Rewrite
from citytide.jobs.tables.stays.rotation import lifetimes_in, windows_of
from citytide.jobs.tables.stays.tower_hours import build_tower_hours, write_tower_hours
from citytide.storage.store import Draft
from citytide.udfs.mobility.rules import rules_from
from citytide.udfs.mobility.stays import STAY
from citytide.udfs.mobility.windows import context_days_for, find_stays
from citytide.udfs.records.cleaning import CleaningCounts
from citytide.udfs.time.timeline import ALWAYS, SLOTS

log = logging.getLogger(__name__)
_MOVE_S = 7200  # the longest time between two stays that tells when people travel


class Found(NamedTuple):
    """The stays of one bucket of users, by user and time."""

    bucket: int
    stays: np.ndarray
    report: TaskReport


def build(job: Job, draft: Draft, anchors_draft: Draft, towers_draft: Draft) -> tuple[Built, Built, Built]:
    """Shuffle the records of the days that are due by user, cut each trace into stays, and put those in regions.

    They take the place of those days' stored stays. Homes and workplaces then follow for the periods that changed.
    """
    update = _signalling_update(job)
    plan, rewrite = update.plan, Rewrite(job, draft, update.plan)
    count_towers = partial(write_tower_hours, towers_draft, rewrite.earlier.round + 1)
    by_user = shuffle_by_user(job, update.raw, plan.read_spans, rewrite.buckets, count_towers) if update.raw else None
    days = update.count(by_user.stats if by_user else None)
    by_tower = build_tower_hours(
        job, towers_draft, by_user.by_tower if by_user else {}, update.plan.halves, plan.is_whole
    )
    centre = rewrite.earlier.centre or city_centre(job, "stays", by_user.stats.counts.centre if by_user else None)
    if days is None:  # every day is forgotten, or lies outside the dates asked for
        own, progress = update.finish()
        metadata = StaysMetadata(inputs={"signalling": own}, centre=centre)
        return Built({}, metadata, [progress]), Built({}, AnchorsMetadata()), by_tower

    locator, buckets = make_locator(job.config, centre), by_user.buckets if by_user else rewrite.buckets
    found = stays_of(by_user, update.days_read, plan.replace_range[0]) if by_user else _no_stays(job, buckets)
    write, anchors = rewrite.writer(days, locator, buckets), AnchorFinder(days, locator)
    windows = windows_of(days)

    def task(own: Found) -> TaskReport:
        stays, report = write(own.bucket, own.stays)
        if plan.is_whole:  # the task holds all of its users' stays, which spares reading them again
            report += anchors.write(anchors_draft, stays, own.bucket) + lifetimes_in(stays, windows)
        return report + own.report

    report = total(found.map(task)) if by_user or rewrite.opened else TaskReport()
    _check(job.config, by_user, report)
    own, progress = update.finish(report.cleaning)
    files, metadata = rewrite.finish(report, buckets, centre, own)
    stored = StoredStays(files, draft.located(sorted(files)), metadata)
    anchored, regions = build_anchors(
        job, anchors_draft, stored, days, locator, (report, buckets) if plan.is_whole else None
    )
    metadata = metadata.model_copy(update={"regions": sorted({*metadata.stays_per_region, *regions})})
    if not files:
        limits = job.config.stays
        log.info(
            f"  Nobody stays within {limits.radius_m:g} m for {limits.min_minutes:g} minutes: the tables are empty."
        )
    return Built(files, metadata, [progress]), anchored, by_tower


def stays_of(by_user: ByUser, days: LocalDays, since: int = ALWAYS[0]) -> RDD:
    """A `Found` for each bucket, with the stays from the instant `since` on."""
    rules, timeline = rules_from(days.config.stays), days.timeline
    context_days = context_days_for(rules, by_user.has_extra)

    def find(bucket: int, records: np.ndarray, bounds: np.ndarray, cleaning: CleaningCounts) -> Found:
        stays = find_stays(records, bounds, since, context_days, rules, timeline, cleaning)
        moved = (stays["user"][1:] == stays["user"][:-1]) & (stays["start"][1:] - stays["end"][:-1] < _MOVE_S)
        hours = timeline.slots_of(stays["start"])[1:][moved] % SLOTS // 2
        return Found(bucket, stays, TaskReport(moves_per_hour=np.bincount(hours, minlength=24), cleaning=cleaning))

    return by_user.map(find, days)


def _signalling_update(job: Job) -> InputUpdate:
    config, rules = job.config, rules_from(job.config.stays)
    settings, towers = (config.stays.model_dump(), config.anchors.home_hours), job.lineage["inputs"].get("towers")
    return InputUpdate(
        job, "stays", "signalling", settings, towers, lambda roles: context_days_for(rules, "end" in roles)
    )


def _no_stays(job: Job, buckets: int) -> RDD:
    return job.context.parallelize(range(buckets), buckets).map(lambda n: Found(n, np.empty(0, STAY), TaskReport()))


def _check(config: Config, by_user: ByUser | None, report: TaskReport) -> None:
    if by_user:
        check_overlap(by_user.stats.path, report.located, report.places, by_user.stats)
        check_rhythm(config, by_user.stats.path, report.moves_per_hour, by_user.days)
        if outside := report.places - report.located:
            log.info(f"  {outside:,} stays lie outside every region")
