"""Signalling to `stays`, for the days that need it, spliced into those that are stored; and then to `anchors`."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.input_update import InputUpdate
from citytide.jobs.incremental.partitions import UserRange, keep_partitions, user_ranges
from citytide.jobs.incremental.stored_stays import StoredStays, in_order, stays_array, stays_table, write_by_day
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.jobs.inputs.quality_counts import TaskReport, count_regions, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import Centre, check_overlap, city_centre, make_locator, places_lineage
from citytide.jobs.tables.stays import anchors
from citytide.storage.digests import digest
from citytide.storage.store import Draft
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.stays import STAY, Rules, rules_from
from citytide.udfs.mobility.windows import context_days_for, day_checksums, find_stays, splice
from citytide.udfs.records.cleaning import CleaningCounts
from citytide.udfs.time.timeline import ALWAYS, SLOTS, Timeline, midnight

log = logging.getLogger(__name__)
_NO_STAYS = np.empty(0, STAY)


def build(job: Job, draft: Draft, anchors_draft: Draft) -> tuple[Built, Built]:
    config, rules = job.config, rules_from(job.config.stays)
    settings = config.stays.model_dump(), config.anchors.home_hours
    update = InputUpdate(job, "stays", "signalling", settings, job.lineage["inputs"].get("towers"))
    raw = update.plan(lambda roles: context_days_for(rules, "end" in roles))
    before = {} if update.is_whole else update.earlier
    stored = StoredStays.of(job) if before else StoredStays({}, {}, {})
    # New regions and forgotten people need no raw file: the stored stays are written again.
    is_marked_alike = before.items() >= _marks(job, before.get("centre")).items()
    since, until = update.replace_range if is_marked_alike else ALWAYS
    silence_s = update.previous_day_missing * max(rules.max_gap_s, rules.max_night_gap_s)
    opened = stored.partitions_within(since - silence_s, until + rules.min_s) if since < until else {}
    buckets = stored.tasks_for(opened, job.context.defaultParallelism)
    by_user = shuffle_by_user(job, raw, update.wanted, buckets) if raw else None
    days = update.absorb(by_user.stats if by_user else None)
    centre = before.get("centre") or city_centre(job, "stays", by_user.stats.counts.centre if by_user else None)
    marks = _marks(job, centre)
    if days is None:  # every day is forgotten, or lies outside the dates asked for
        inputs = {"signalling": update.facts()}
        return Built({}, marks | {"inputs": inputs, "centre": centre, "regions": [], "checksums": {}}), Built({})

    locator, number = make_locator(config, centre), before.get("round", 0) + 1
    writer = _Writer(
        *(draft, number, locator, rules, days.timeline, _day_starts(days, stored), np.array(job.forgotten.people, int)),
        *(update.replace_range, update.previous_day_missing, update.follows_forgotten, update.index.context_days),
        (anchors.AnchorFinder(days, locator), anchors_draft) if update.is_whole else None,
    )
    buckets = by_user.buckets if by_user else buckets
    old = user_ranges("stays", stored.located, opened, buckets)
    if by_user:
        report = _renew(job, by_user, update.days_read, writer, old)
    else:
        report = total(job.context.parallelize(old, buckets).map(writer.rewrite)) if opened else TaskReport()

    groups = {name: extent for name, extent in before.get("groups", {}).items() if name not in opened}
    files = keep_partitions(job, draft, groups) | report.files.get("stays", {})
    regions = Counter(before.get("stays_per_region", {}))
    regions.update(report.regions)
    checksums = Counter(before.get("checksums", {}))
    checksums.update(report.checksums)
    facts: dict[str, Any] = marks | {
        "inputs": {"signalling": update.facts(report.cleaning)},
        "centre": centre,
        "round": number,
        "groups": groups | {name: (buckets, *extent) for name, extent in report.extents.items()},
        "stays_per_region": dict(+regions),
        "checksums": {day: value % 2**64 for day, value in checksums.items() if value % 2**64},
    }
    now = StoredStays(files, draft.located(sorted(files)), facts)
    anchored = anchors.build(job, anchors_draft, now, days, locator, (report, buckets) if update.is_whole else None)
    facts["regions"] = sorted({*+regions, *(name for own in anchored.facts["regions"].values() for name in own)})
    if not files:
        stays = config.stays
        log.info(f"  Nobody stays within {stays.radius_m:g} m for {stays.min_minutes:g} minutes: the tables are empty.")
    return Built(files, facts), anchored


def _marks(job: Job, centre: Centre) -> dict[str, Any]:
    return {"places": digest(places_lineage(job), centre), "forgotten": digest(job.forgotten.people)}


def _renew(job: Job, by_user: ByUser, days: LocalDays, writer: "_Writer", old: list[UserRange]) -> TaskReport:
    timeline = days.timeline
    shared = job.context.broadcast(old) if any(users.files for users in old) else None

    def task(bucket: int, records: np.ndarray, bounds: np.ndarray, cleaning: CleaningCounts) -> TaskReport:
        found = find_stays(
            records, bounds, writer.replace_range[0], writer.context_days, writer.rules, timeline, cleaning
        )
        slots = timeline.slots_of(found["start"])
        follows_a_stay = (found["user"][1:] == found["user"][:-1]) & (found["start"][1:] - found["end"][:-1] < 7200)
        moves = np.bincount(slots[1:][follows_a_stay] % SLOTS // 2, minlength=24)
        users = shared.value[bucket] if shared else UserRange("stays", bucket, 0, [])
        return writer.rewrite(users, found) + TaskReport(moves_per_hour=moves, cleaning=cleaning)

    report = total(by_user.map(task, days))
    check_overlap(by_user.stats.path, report.located, report.places, by_user.stats)
    check_rhythm(job.config, by_user.stats.path, report.moves_per_hour, by_user.days)
    if outside := report.places - report.located:
        log.info(f"  {outside:,} stays lie outside every region")
    return report


def _day_starts(days: LocalDays, stored: StoredStays) -> tuple[int, np.ndarray]:
    """The first day and each midnight, of the table as it was and as it will be."""
    known = [
        days.timeline.monday,
        days.timeline.monday + days.timeline.days,
        *map(int, stored.facts.get("checksums", {})),
    ]
    return min(known), np.array([midnight(day, days.config.timezone) for day in range(min(known), max(known) + 2)])


@dataclass(frozen=True)
class _Writer:
    draft: Draft
    round_number: int
    locator: Locator
    rules: Rules
    timeline: Timeline
    day_starts: tuple[int, np.ndarray]
    forgotten: np.ndarray
    replace_range: tuple[int, int]
    previous_day_missing: bool
    follows_forgotten: bool
    context_days: int
    anchoring: tuple[anchors.AnchorFinder, Draft] | None  # in the same pass, where the task has all of its users' stays

    def rewrite(self, users: UserRange, found: np.ndarray = _NO_STAYS) -> TaskReport:
        """Put `found` between the cuts in this share of the stored stays. Counts are reported as changes."""
        stays, report = found, TaskReport()
        if self.replace_range != ALWAYS:
            old_rows = in_order(users.read())
            stays = old = stays_array(old_rows)
            report.regions.subtract(count_regions(old_rows["region"]))
            report.checksums.subtract(self._checksums(old))
            if self.replace_range[0] < self.replace_range[1]:
                overlap_s = 0 if self.follows_forgotten else self.rules.min_s
                stays = splice(
                    old, found, self.replace_range[0], overlap_s, self.previous_day_missing, self.rules, self.timeline
                )
                stays = splice(stays, old, self.replace_range[1], self.rules.min_s, False, self.rules, self.timeline)
        if len(self.forgotten):
            stays = stays[~np.isin(stays["user"], self.forgotten)]
        rows = stays_table(stays, self.locator)
        report.regions.update(count_regions(rows["region"]))
        report.checksums.update(self._checksums(stays))
        report.places, report.located = len(rows), len(rows) - rows["region"].null_count
        report.files["stays"], report.extents = write_by_day(
            self.draft, rows, stays, self.timeline, self.round_number, users.bucket
        )
        return report + self.anchoring[0].write(self.anchoring[1], stays, users.bucket) if self.anchoring else report

    def _checksums(self, stays: np.ndarray) -> dict[str, int]:
        first, midnights = self.day_starts
        return {str(first + day): value for day, value in enumerate(day_checksums(stays, midnights).tolist()) if value}
