"""Signalling to `stays`, for the days that need it, spliced into those that are stored; and then to `anchors`."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.input_update import Renewal
from citytide.jobs.incremental.partitions import Share, keep_groups, shares
from citytide.jobs.incremental.stored_stays import StoredStays, in_order, stays_array, stays_table, write_by_day
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.jobs.inputs.quality_counts import Outcome, count_regions, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import Centre, check_overlap, city_centre, make_locator, places_recipe
from citytide.jobs.tables.stays import anchors
from citytide.storage.digests import digest
from citytide.storage.store import Draft
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.stays import STAY, Rules, rules_from
from citytide.udfs.mobility.windows import day_checksums, find_stays, reach_days, splice
from citytide.udfs.records.cleaning import Ledger
from citytide.udfs.time.timeline import ALWAYS, SLOTS, Timeline, midnight

log = logging.getLogger(__name__)
_NO_STAYS = np.empty(0, STAY)


def build(job: Job, draft: Draft, anchors_draft: Draft) -> tuple[Built, Built]:
    config, rules = job.config, rules_from(job.config.stays)
    settings = config.stays.model_dump(), config.anchors.home_hours
    renewal = Renewal(job, "stays", "signalling", settings, job.recipe["inputs"].get("towers"))
    feed = renewal.plan(lambda roles: reach_days(rules, "end" in roles))
    before = {} if renewal.is_whole else renewal.earlier
    stored = StoredStays.of(job) if before else StoredStays({}, {}, {})
    # New regions and forgotten people need no raw file: the stored stays are written again.
    is_marked_alike = before.items() >= _marks(job, before.get("centre")).items()
    since, until = renewal.cuts if is_marked_alike else ALWAYS
    silence_s = renewal.is_blind * max(rules.max_gap_s, rules.max_night_gap_s)
    opened = stored.groups_within(since - silence_s, until + rules.min_s) if since < until else {}
    buckets = stored.tasks_for(opened, job.context.defaultParallelism)
    by_user = shuffle_by_user(job, feed, renewal.wanted, buckets) if feed else None
    days = renewal.absorb(by_user.survey if by_user else None)
    centre = before.get("centre") or city_centre(job, "stays", by_user.survey.counts.centre if by_user else None)
    marks = _marks(job, centre)
    if days is None:  # every day is forgotten, or lies outside the dates asked for
        inputs = {"signalling": renewal.facts()}
        return Built({}, marks | {"inputs": inputs, "centre": centre, "regions": [], "checksums": {}}), Built({})

    locator, number = make_locator(config, centre), before.get("round", 0) + 1
    writer = _Writer(
        *(draft, number, locator, rules, days.timeline, _day_starts(days, stored), np.array(job.forgotten.people, int)),
        *(renewal.cuts, renewal.is_blind, renewal.follows_forgotten, renewal.book.reach),
        (anchors.AnchorFinder(days, locator), anchors_draft) if renewal.is_whole else None,
    )
    buckets = by_user.buckets if by_user else buckets
    old = shares("stays", stored.located, opened, buckets)
    if by_user:
        outcome = _renew(job, by_user, renewal.days_read, writer, old)
    else:
        outcome = total(job.context.parallelize(old, buckets).map(writer.rewrite)) if opened else Outcome()

    groups = {name: extent for name, extent in before.get("groups", {}).items() if name not in opened}
    files = keep_groups(job, draft, groups) | outcome.files.get("stays", {})
    regions = Counter(before.get("stays_per_region", {}))
    regions.update(outcome.regions)
    checksums = Counter(before.get("checksums", {}))
    checksums.update(outcome.checksums)
    facts: dict[str, Any] = marks | {
        "inputs": {"signalling": renewal.facts(outcome.ledger)},
        "centre": centre,
        "round": number,
        "groups": groups | {name: (buckets, *extent) for name, extent in outcome.extents.items()},
        "stays_per_region": dict(+regions),
        "checksums": {day: value % 2**64 for day, value in checksums.items() if value % 2**64},
    }
    now = StoredStays(files, draft.located(sorted(files)), facts)
    anchored = anchors.build(job, anchors_draft, now, days, locator, (outcome, buckets) if renewal.is_whole else None)
    facts["regions"] = sorted({*+regions, *(name for own in anchored.facts["regions"].values() for name in own)})
    if not files:
        stays = config.stays
        log.info(f"  Nobody stays within {stays.radius_m:g} m for {stays.min_minutes:g} minutes: the tables are empty.")
    return Built(files, facts), anchored


def _marks(job: Job, centre: Centre) -> dict[str, Any]:
    return {"places": digest(places_recipe(job), centre), "forgotten": digest(job.forgotten.people)}


def _renew(job: Job, by_user: ByUser, days: LocalDays, writer: "_Writer", old: list[Share]) -> Outcome:
    timeline = days.timeline
    shared = job.context.broadcast(old) if any(share.files for share in old) else None

    def task(bucket: int, records: np.ndarray, bounds: np.ndarray, ledger: Ledger) -> Outcome:
        found = find_stays(records, bounds, writer.cuts[0], writer.reach, writer.rules, timeline, ledger)
        slots = timeline.slots_of(found["start"])
        follows_a_stay = (found["user"][1:] == found["user"][:-1]) & (found["start"][1:] - found["end"][:-1] < 7200)
        moves = np.bincount(slots[1:][follows_a_stay] % SLOTS // 2, minlength=24)
        share = shared.value[bucket] if shared else Share("stays", bucket, 0, [])
        return writer.rewrite(share, found) + Outcome(moves_per_hour=moves, ledger=ledger)

    outcome = total(by_user.map(task, days))
    check_overlap(by_user.survey.path, outcome.located, outcome.places, by_user.survey)
    check_rhythm(job.config, by_user.survey.path, outcome.moves_per_hour, by_user.days)
    if outside := outcome.places - outcome.located:
        log.info(f"  {outside:,} stays lie outside every region")
    return outcome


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
    cuts: tuple[int, int]
    is_blind: bool
    follows_forgotten: bool
    reach: int
    anchoring: tuple[anchors.AnchorFinder, Draft] | None  # in the same pass, where the task has all of its users' stays

    def rewrite(self, share: Share, found: np.ndarray = _NO_STAYS) -> Outcome:
        """Put `found` between the cuts in this share of the stored stays. Counts are reported as changes."""
        stays, outcome = found, Outcome()
        if self.cuts != ALWAYS:
            old_rows = in_order(share.read())
            stays = old = stays_array(old_rows)
            outcome.regions.subtract(count_regions(old_rows["region"]))
            outcome.checksums.subtract(self._checksums(old))
            if self.cuts[0] < self.cuts[1]:
                overlap_s = 0 if self.follows_forgotten else self.rules.min_s
                stays = splice(old, found, self.cuts[0], overlap_s, self.is_blind, self.rules, self.timeline)
                stays = splice(stays, old, self.cuts[1], self.rules.min_s, False, self.rules, self.timeline)
        if len(self.forgotten):
            stays = stays[~np.isin(stays["user"], self.forgotten)]
        rows = stays_table(stays, self.locator)
        outcome.regions.update(count_regions(rows["region"]))
        outcome.checksums.update(self._checksums(stays))
        outcome.places, outcome.located = len(rows), len(rows) - rows["region"].null_count
        outcome.files["stays"], outcome.extents = write_by_day(
            self.draft, rows, stays, self.timeline, self.round_number, share.bucket
        )
        return outcome + self.anchoring[0].write(self.anchoring[1], stays, share.bucket) if self.anchoring else outcome

    def _checksums(self, stays: np.ndarray) -> dict[str, int]:
        first, midnights = self.day_starts
        return {str(first + day): value for day, value in enumerate(day_checksums(stays, midnights).tolist()) if value}
