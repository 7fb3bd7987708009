"""`trips`: the moves between a user's stays, taxi fares, and trips that the user brings, in one table."""

from collections import Counter
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD

from citytide.conf.tables.records import ENDS, InputMetadata, Located, TripsMetadata
from citytide.jobs.context import Built, Job, Progress
from citytide.jobs.incremental.input_update import InputUpdate
from citytide.jobs.incremental.partitions import UserRange, keep_current, keep_partitions, partition_of, week_runs
from citytide.jobs.incremental.stored_stays import StoredStays, in_order, stays_array
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.given_trips import GivenTrips
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.jobs.inputs.quality_counts import TaskReport, count_regions, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import Centre, check_overlap, city_centre, make_locator, places_lineage
from citytide.jobs.shared.paces import read_paces
from citytide.storage.digests import digest
from citytide.storage.store import Draft, Location, read_parts
from citytide.udfs.columns import NO_TIME, filled, seconds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.fares import find_fares
from citytide.udfs.mobility.trip_rows import fares_table, from_source, trips_between
from citytide.udfs.records.cleaning import CleaningCounts
from citytide.udfs.time.timeline import ALWAYS, SLOTS, is_within


def build(job: Job, draft: Draft) -> tuple[Built]:
    files, stamps, inputs, progress = dict[str, int](), dict[str, str](), dict[str, InputMetadata](), list[Progress]()
    regions, centre = set[str](), None
    if job.config.inputs.signalling:
        stays = StoredStays.of(job)
        (files, stamps), regions, centre = (
            _from_stays(job, draft, stays),
            set(stays.metadata.regions),
            stays.metadata.centre,
        )
    for name in filter(job.config.input, ("taxis", "trips")):
        own, inputs[name], made, centre = _from_input(job, draft, name, centre)
        files, regions, progress = files | own, regions | inputs[name].ends_per_region.keys(), [*progress, made]
    return (
        Built(files, TripsMetadata(inputs=inputs, regions=sorted(regions), centre=centre, stamps=stamps), progress),
    )


def fares_of(by_user: ByUser, days: LocalDays, locator: Locator) -> RDD:
    """(bucket, fares as rows of `trips`, cleaning counts) for each bucket of vehicles."""
    timeline, max_per_day = days.timeline, days.config.stays.max_records_per_day

    def find(bucket: int, records: np.ndarray, bounds: np.ndarray, cleaning: CleaningCounts) -> tuple:
        return bucket, fares_table(find_fares(records, bounds, max_per_day, timeline, cleaning), locator), cleaning

    return by_user.map(find, days)


def _from_stays(job: Job, draft: Draft, stays: StoredStays) -> tuple[dict[str, int], dict[str, str]]:
    """A partition for each week in which trips leave."""
    config = job.config
    if not stays.metadata.partitions:
        return {}, {}
    timeline, longest_s = (
        LocalDays.of(config, stays.metadata.inputs["signalling"]).timeline,
        config.trips.max_hours * 3600,
    )
    settings = config.stays.radius_m, longest_s, config.timezone, config.anchors.home_hours
    paces, near = read_paces(job, timeline), ceil(longest_s / 86_400)
    partitions = [f"signalling-{timeline.date(day)}-" for day in range(0, timeline.days, 7)]
    stamps = {
        name: job.stamp(
            settings, stays.stamp(timeline, 7 * n - near - 1, 7 * n + 7 + near), paces[max(n - 1, 0) : n + 1].tolist()
        )
        for n, name in enumerate(partitions)
    }
    files, stale = keep_current(job, draft, stamps)
    mondays = timeline.day_start[::7].tolist()
    tasks = [
        (weeks, users)
        for weeks in week_runs(stale)
        for users in stays.ranges_within(
            mondays[weeks.start] - ceil(longest_s),
            mondays[weeks.stop] + ceil(longest_s),
            job.context.defaultParallelism,
        )
        if users.files
    ]

    def write(task: tuple[range, UserRange]) -> dict[str, int]:
        weeks, users = task
        rows, written = in_order(users.read(coded=["region"])), dict[str, int]()
        trips = trips_between(stays_array(rows), rows["region"], paces, timeline, config)
        leaves = np.searchsorted(mondays, seconds(trips["start"]), "right") - 1
        for week in weeks:
            if len(own := trips.filter(leaves == week)):
                written |= draft.write(own, f"{partitions[week]}part-{users.bucket:05}")
        return written

    for written in job.context.parallelize(tasks, len(tasks)).map(write).collect() if tasks else ():
        files |= written
    return files, stamps


def _from_input(
    job: Job, draft: Draft, name: str, centre: Centre
) -> tuple[dict[str, int], InputMetadata, Progress, Centre]:
    """A partition for each round. Those of earlier rounds lose the trips that this one makes again."""
    config, is_taxis = job.config, name == "taxis"
    settings = places_lineage(job), is_taxis and config.stays.max_records_per_day
    stops = None if is_taxis else job.lineage["inputs"].get("stops")
    update = InputUpdate(job, "trips", name, settings, stops, lambda roles: int(is_taxis))
    raw, plan = update.raw, update.plan
    before = InputMetadata() if plan.is_whole else update.earlier
    source = None if not raw else shuffle_by_user(job, raw, plan.read_spans) if is_taxis else GivenTrips(job, raw)
    update.count(source.stats if source else None)
    centre = centre or (job.earlier("trips", Located).centre if before.round else None)
    centre = centre or city_centre(job, "trips", source.stats.counts.centre if source else None)
    number, report = before.round + 1, TaskReport({"trips": {}})
    if source:
        report += _new_trips(job, draft, source, update, make_locator(config, centre), f"{name}-{number}-")
        check_overlap(source.stats.path, report.located, report.places, source.stats)
        if source.stats.days:
            check_rhythm(config, source.stats.path, report.moves_per_hour, source.stats.days)

    forgotten = digest(job.forgotten.people)
    since, until = plan.replace_range if before.forgotten == forgotten else ALWAYS
    kept = {own: (first, last) for own, (first, last) in before.partitions.items() if first >= until or last < since}
    if opened := before.partitions.keys() - kept.keys():
        report += _trimmed(job, draft, opened, plan.replace_range)
    ends = Counter(before.ends_per_region)
    ends.update(report.regions)
    metadata, progress = update.finish(report.cleaning)
    own = {"round": number, "partitions": kept | report.extents, "ends_per_region": dict(+ends), "forgotten": forgotten}
    return keep_partitions(job, draft, kept) | report.files["trips"], metadata.model_copy(update=own), progress, centre


def _new_trips(
    job: Job, draft: Draft, source: ByUser | GivenTrips, update: InputUpdate, locator: Locator, partition: str
) -> TaskReport:
    days, spans, forgotten = update.days and update.days_read, update.spans, job.forgotten.people
    timeline = days.timeline if days else None

    def write(trips: pa.Table, part: str) -> TaskReport:
        moves: np.ndarray = np.zeros(24)
        if timeline:
            timed = (start := seconds(trips["start"])) != NO_TIME
            moves = np.bincount(timeline.slots_of(start[timed]) % SLOTS // 2, filled(trips["count"], 1)[timed], 24)
        made = trips if spans is None else trips.filter(is_within(_times(trips), spans))
        return _write(draft, made, f"{partition}{part}", forgotten) + TaskReport(moves_per_hour=moves)

    if isinstance(source, GivenTrips):
        return total(source.map(locator, lambda part, columns: write(from_source(columns, "trips"), part), spans))
    if not days:
        return TaskReport()
    return total(
        fares_of(source, days, locator).map(
            lambda own: write(own[1], f"part-{own[0]:05}") + TaskReport(cleaning=own[2])
        )
    )


def _trimmed(job: Job, draft: Draft, partitions: set[str], replace_range: tuple[int, int]) -> TaskReport:
    files, forgotten = (
        [file for file in job.store.located("trips").items() if partition_of(file[0]) in partitions],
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
