"""`trips`: the moves between a user's stays, taxi fares, and trips that the user brings, in one table."""

from collections import Counter
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.tables import ENDS
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.input_update import InputUpdate
from citytide.jobs.incremental.partitions import UserRange, keep_current, keep_partitions, partition_of, week_runs
from citytide.jobs.incremental.stored_stays import StoredStays, in_order
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.given_trips import GivenTrips
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.jobs.inputs.quality_counts import TaskReport, count_regions, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import Centre, check_overlap, city_centre, make_locator, places_lineage
from citytide.storage.digests import digest
from citytide.storage.store import Draft, Location, read_parts
from citytide.udfs.columns import NO_TIME, filled, seconds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.fares import find_fares
from citytide.udfs.mobility.trip_rows import fares_table, from_source, trips_between
from citytide.udfs.records.cleaning import CleaningCounts
from citytide.udfs.time.timeline import ALWAYS, SLOTS, is_within


def build(job: Job, draft: Draft) -> tuple[Built]:
    files: dict[str, int] = {}
    facts: dict[str, Any] = {"inputs": {}, "centre": None}
    regions: set[str] = set()
    if job.config.inputs.signalling:
        stays = StoredStays.of(job)
        files, facts["stamps"] = _from_stays(job, draft, stays)
        regions, facts["centre"] = set(stays.facts["regions"]), stays.facts["centre"]
    for name in ("taxis", "trips"):
        if job.config.input(name):
            own, facts["inputs"][name], facts["centre"] = _from_input(job, draft, name, facts["centre"])
            files |= own
            regions |= facts["inputs"][name]["ends_per_region"].keys()
    return (Built(files, facts | {"regions": sorted(regions)}),)


def _from_stays(job: Job, draft: Draft, stays: StoredStays) -> tuple[dict[str, int], dict[str, str]]:
    """A group of files for each week in which trips leave."""
    config = job.config
    if not stays.facts.get("groups"):
        return {}, {}
    timeline, longest_s = (
        LocalDays.from_facts(config, stays.facts["inputs"]["signalling"]).timeline,
        config.trips.max_hours * 3600,
    )
    settings, ahead = (config.stays.radius_m, longest_s, config.timezone), 7 + ceil(longest_s / 86_400)
    groups = [f"signalling-{timeline.date(day)}-" for day in range(0, timeline.days, 7)]
    stamps = {name: digest(settings, stays.stamp(timeline, 7 * n - 1, 7 * n + ahead)) for n, name in enumerate(groups)}
    files, stale = keep_current(job, draft, stamps)
    mondays = timeline.day_start[::7].tolist()
    tasks = [
        (weeks, users)
        for weeks in week_runs(stale)
        for users in stays.ranges_within(
            mondays[weeks.start], mondays[weeks.stop] + ceil(longest_s), job.context.defaultParallelism
        )
        if users.files
    ]

    def write(task: tuple[range, UserRange]) -> dict[str, int]:
        weeks, users = task
        trips, written = trips_between(in_order(users.read()), config), dict[str, int]()
        leaves = np.searchsorted(mondays, seconds(trips["start"]), "right") - 1
        for week in weeks:
            if len(own := trips.filter(leaves == week)):
                written |= draft.write(own, f"{groups[week]}part-{users.bucket:05}")
        return written

    for written in job.context.parallelize(tasks, len(tasks)).map(write).collect() if tasks else ():
        files |= written
    return files, stamps


def _from_input(job: Job, draft: Draft, name: str, centre: Centre) -> tuple[dict[str, int], dict[str, Any], Centre]:
    """A group of files for each round. Those of earlier rounds lose the trips that this one makes again."""
    config, is_taxis = job.config, name == "taxis"
    settings = places_lineage(job), is_taxis and config.stays.max_records_per_day
    update = InputUpdate(job, "trips", name, settings, None if is_taxis else job.lineage["inputs"].get("stops"))
    raw = update.plan(lambda roles: int(is_taxis))
    before = {} if update.is_whole else update.earlier.get("inputs", {}).get(name, {})
    source = None if not raw else shuffle_by_user(job, raw, update.wanted) if is_taxis else GivenTrips(job, raw)
    update.absorb(source.stats if source else None)
    centre = centre or (update.earlier["centre"] if before else None)
    centre = centre or city_centre(job, "trips", source.stats.counts.centre if source else None)
    number, report = before.get("round", 0) + 1, TaskReport({"trips": {}})
    if source:
        report += _new_trips(job, draft, source, update, make_locator(config, centre), f"{name}-{number}-")
        check_overlap(source.stats.path, report.located, report.places, source.stats)
        if source.stats.days:
            check_rhythm(config, source.stats.path, report.moves_per_hour, source.stats.days)

    forgotten, groups = digest(job.forgotten.people), before.get("groups", {})
    since, until = update.replace_range if before.get("forgotten") == forgotten else ALWAYS
    kept = {group: (first, last) for group, (first, last) in groups.items() if first >= until or last < since}
    if opened := groups.keys() - kept.keys():
        report += _trimmed(job, draft, opened, update.replace_range)
    ends = Counter(before.get("ends_per_region", {}))
    ends.update(report.regions)
    facts = {"round": number, "groups": kept | report.extents, "ends_per_region": dict(+ends), "forgotten": forgotten}
    return keep_partitions(job, draft, kept) | report.files["trips"], update.facts(report.cleaning) | facts, centre


def _new_trips(
    job: Job, draft: Draft, source: ByUser | GivenTrips, update: InputUpdate, locator: Locator, group: str
) -> TaskReport:
    days, spans, forgotten = update.days and update.days_read, update.spans, job.forgotten.people
    timeline = days.timeline if days else None

    def write(trips: pa.Table, part: str) -> TaskReport:
        moves: np.ndarray = np.zeros(24)
        if timeline:
            timed = (start := seconds(trips["start"])) != NO_TIME
            moves = np.bincount(timeline.slots_of(start[timed]) % SLOTS // 2, filled(trips["count"], 1)[timed], 24)
        made = trips if spans is None else trips.filter(is_within(_times(trips), spans))
        return _write(draft, made, f"{group}{part}", forgotten) + TaskReport(moves_per_hour=moves)

    if isinstance(source, GivenTrips):
        return total(source.map(locator, lambda part, columns: write(from_source(columns, "trips"), part), spans))
    max_per_day = job.config.stays.max_records_per_day

    def task(bucket: int, records: np.ndarray, bounds: np.ndarray, cleaning: CleaningCounts) -> TaskReport:
        fares = fares_table(find_fares(records, bounds, max_per_day, timeline, cleaning), locator)
        return write(fares, f"part-{bucket:05}") + TaskReport(cleaning=cleaning)

    return total(source.map(task, days)) if days else TaskReport()


def _trimmed(job: Job, draft: Draft, groups: set[str], replace_range: tuple[int, int]) -> TaskReport:
    files, forgotten = (
        [file for file in job.store.located("trips").items() if partition_of(file[0]) in groups],
        job.forgotten.people,
    )

    def trim(file: tuple[str, Location]) -> TaskReport:
        rows = read_parts("trips", [file[1]])
        report = _write(
            draft, rows.filter(~is_within(_times(rows), [replace_range])), file[0].removesuffix(".parquet"), forgotten
        )
        report.regions.subtract(count_regions(*(rows[end] for end in ENDS)))
        return report

    return total(job.context.parallelize(files, len(files)).map(trim))


def _times(trips: pa.Table) -> np.ndarray:
    """What dates a trip; 1970 where nothing does."""
    time = seconds(pc.coalesce(trips["start"], trips["end"]))
    return np.where(time == NO_TIME, 0, time)


def _write(draft: Draft, trips: pa.Table, part: str, forgotten: list[int]) -> TaskReport:
    if forgotten:
        trips = trips.filter(pc.invert(pc.is_in(trips["user"], pa.array(forgotten, pa.int64()))))
    if not len(trips):
        return TaskReport()
    report, time = (
        TaskReport({"trips": draft.write(trips, part)}, count_regions(*(trips[end] for end in ENDS))),
        _times(trips),
    )
    report.extents[partition_of(part)] = int(time.min()), int(time.max())
    report.places = 2 * len(trips)
    report.located = report.places - sum(trips[end].null_count for end in ENDS)
    return report
