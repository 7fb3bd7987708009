"""Puts a round's stays in the place of the stored ones, and opens no partition that it need not."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from citytide.conf.tables.records import InputMetadata, StaysMetadata
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import spans_of
from citytide.jobs.incremental.partitions import keep_partitions, user_ranges
from citytide.jobs.incremental.planner import RoundPlan
from citytide.jobs.incremental.stored_stays import (
    STAY_COLUMNS,
    StoredStays,
    in_order,
    stays_array,
    stays_table,
    write_by_day,
)
from citytide.jobs.inputs.quality_counts import TaskReport, count_regions
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import Centre, places_lineage
from citytide.storage.digests import digest
from citytide.storage.store import Draft
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.journeys import LINKED_S
from citytide.udfs.mobility.rules import rules_from
from citytide.udfs.mobility.windows import day_checksums, splice
from citytide.udfs.time.timeline import ALWAYS, is_within, midnight


class Rewrite:
    def __init__(self, job: Job, draft: Draft, plan: RoundPlan) -> None:
        self._job, self._draft, self._plan, self._rules = job, draft, plan, rules_from(job.config.stays)
        self.earlier = StaysMetadata() if plan.is_whole else job.earlier("stays", StaysMetadata)
        self._stored = StoredStays.of(job) if self.earlier.partitions else StoredStays({}, {}, self.earlier)
        since, until = plan.replace_range
        is_forced = job.request.force and not job.made
        if is_forced or self._stamps(self.earlier.centre) != (self.earlier.places, self.earlier.forgotten):
            since, until = ALWAYS  # new regions and forgotten people need no raw file: all stays are written again
        if job.forgotten.days and since < until:  # later stays may tell of records on a forgotten day
            until = min(until + LINKED_S, ALWAYS[1])
        silence_s = plan.previous_day_missing * max(self._rules.max_gap_s, self._rules.max_night_gap_s)
        self.opened = (
            self._stored.partitions_within(since - silence_s, until + self._rules.min_s) if since < until else {}
        )
        self.buckets = self._stored.tasks_for(self.opened, job.context.defaultParallelism)

    def _stamps(self, centre: Centre) -> tuple[str, str]:
        return self._job.stamp(places_lineage(self._job), centre), digest(self._job.forgotten.people)

    def writer(
        self, days: LocalDays, locator: Locator, buckets: int
    ) -> Callable[[int, np.ndarray], tuple[np.ndarray, TaskReport]]:
        """For tasks: from a bucket's new stays to all that it wrote, and its counts as changes."""
        draft, plan, rules, timeline = self._draft, self._plan, self._rules, days.timeline
        forgotten, number = np.array(self._job.forgotten.people, int), self.earlier.round + 1
        ranges = user_ranges("stays", self._stored.located, self.opened, buckets)
        stored = self._job.context.broadcast(ranges) if self.opened else None
        known = [timeline.monday, timeline.monday + timeline.days, *map(int, self.earlier.checksums)]
        first_day = min(known)
        forgotten_spans = spans_of(self._job.forgotten.days, days.config.timezone)
        midnights = np.array([midnight(day, days.config.timezone) for day in range(first_day, max(known) + 2)])

        def checksums(stays: np.ndarray) -> dict[str, int]:
            return {str(first_day + n): own for n, own in enumerate(day_checksums(stays, midnights).tolist()) if own}

        def write(bucket: int, stays: np.ndarray) -> tuple[np.ndarray, TaskReport]:
            report, (since, until), old = TaskReport(), plan.replace_range, stays[:0]
            if stored:
                old = stays_array(old_rows := in_order(stored.value[bucket].read()))
                report.regions.subtract(count_regions(old_rows["region"]))
                report.checksums.subtract(checksums(old))
            if since == until:
                stays = old
            elif not plan.is_whole:
                overlap_s = 0 if plan.follows_forgotten else rules.min_s
                stays = splice(old, stays, since, overlap_s, plan.previous_day_missing, rules, timeline)
                stays = splice(stays, old, until, rules.min_s, False, rules, timeline)
            if len(forgotten):
                stays = stays[~np.isin(stays["user"], forgotten)]
            if forgotten_spans:
                _drop_vias(stays, forgotten_spans)
            rows = stays_table(stays, locator)
            report.regions.update(count_regions(rows["region"]))
            report.checksums.update(checksums(stays))
            report.places, report.located = len(rows), len(rows) - rows["region"].null_count
            report.files["stays"], report.extents = write_by_day(draft, rows, stays, timeline, number, bucket)
            return stays, report

        return write

    def finish(
        self, report: TaskReport, buckets: int, centre: Centre, signalling: InputMetadata
    ) -> tuple[dict[str, int], StaysMetadata]:
        """The table's files, written and kept, and its metadata but for the regions in use."""
        earlier, (places, forgotten) = self.earlier, self._stamps(centre)
        kept = {name: extent for name, extent in earlier.partitions.items() if name not in self.opened}
        regions, checksums = Counter(earlier.stays_per_region), Counter(earlier.checksums)
        regions.update(report.regions)
        checksums.update(report.checksums)
        return keep_partitions(self._job, self._draft, kept) | report.files.get("stays", {}), StaysMetadata(
            inputs={"signalling": signalling},
            centre=centre,
            places=places,
            forgotten=forgotten,
            round=earlier.round + 1,
            partitions=kept | {name: (buckets, *extent) for name, extent in report.extents.items()},
            stays_per_region=dict(+regions),
            checksums={day: value % 2**64 for day, value in checksums.items() if value % 2**64},
        )


def _drop_vias(stays: np.ndarray, spans: list[tuple[int, int]]) -> None:
    hit = is_within(stays["via1_time"], spans) | is_within(stays["via2_time"], spans)
    for name in STAY_COLUMNS:
        if name.startswith("via"):
            stays[name][hit] = 0
