"""`trips`: the moves between a user's stays, taxi fares, and trips that the user brings, in one table."""

from collections import Counter
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.tables import ENDS
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.input_update import Renewal
from citytide.jobs.incremental.partitions import Share, group_of, keep_current, keep_groups, week_runs
from citytide.jobs.incremental.stored_stays import StoredStays, in_order
from citytide.jobs.inputs.by_user import ByUser, shuffle_by_user
from citytide.jobs.inputs.given_trips import GivenTrips
from citytide.jobs.inputs.input_stats import check_rhythm
from citytide.jobs.inputs.quality_counts import Outcome, count_regions, total
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import Centre, check_overlap, city_centre, make_locator, places_recipe
from citytide.storage.digests import digest
from citytide.storage.store import Draft, Location, read_parts
from citytide.udfs.columns import NO_TIME, filled, seconds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.fares import find_fares
from citytide.udfs.mobility.trip_rows import fares_table, from_source, trips_between
from citytide.udfs.records.cleaning import Ledger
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
        (weeks, share)
        for weeks in week_runs(stale)
        for share in stays.shares_within(
            mondays[weeks.start], mondays[weeks.stop] + ceil(longest_s), job.context.defaultParallelism
        )
        if share.files
    ]

    def write(task: tuple[range, Share]) -> dict[str, int]:
        weeks, share = task
        trips, written = trips_between(in_order(share.read()), config), dict[str, int]()
        leaves = np.searchsorted(mondays, seconds(trips["start"]), "right") - 1
        for week in weeks:
            if len(own := trips.filter(leaves == week)):
                written |= draft.write(own, f"{groups[week]}part-{share.bucket:05}")
        return written

    for written in job.context.parallelize(tasks, len(tasks)).map(write).collect() if tasks else ():
        files |= written
    return files, stamps


def _from_input(job: Job, draft: Draft, name: str, centre: Centre) -> tuple[dict[str, int], dict[str, Any], Centre]:
    """A group of files for each round. Those of earlier rounds lose the trips that this one makes again."""
    config, is_taxis = job.config, name == "taxis"
    settings = places_recipe(job), is_taxis and config.stays.max_records_per_day
    renewal = Renewal(job, "trips", name, settings, None if is_taxis else job.recipe["inputs"].get("stops"))
    feed = renewal.plan(lambda roles: int(is_taxis))
    before = {} if renewal.is_whole else renewal.earlier.get("inputs", {}).get(name, {})
    source = None if not feed else shuffle_by_user(job, feed, renewal.wanted) if is_taxis else GivenTrips(job, feed)
    renewal.absorb(source.survey if source else None)
    centre = centre or (renewal.earlier["centre"] if before else None)
    centre = centre or city_centre(job, "trips", source.survey.counts.centre if source else None)
    number, outcome = before.get("round", 0) + 1, Outcome({"trips": {}})
    if source:
        outcome += _new_trips(job, draft, source, renewal, make_locator(config, centre), f"{name}-{number}-")
        check_overlap(source.survey.path, outcome.located, outcome.places, source.survey)
        if source.survey.days:
            check_rhythm(config, source.survey.path, outcome.moves_per_hour, source.survey.days)

    forgotten, groups = digest(job.forgotten.people), before.get("groups", {})
    since, until = renewal.cuts if before.get("forgotten") == forgotten else ALWAYS
    kept = {group: (first, last) for group, (first, last) in groups.items() if first >= until or last < since}
    if opened := groups.keys() - kept.keys():
        outcome += _trimmed(job, draft, opened, renewal.cuts)
    ends = Counter(before.get("ends_per_region", {}))
    ends.update(outcome.regions)
    facts = {"round": number, "groups": kept | outcome.extents, "ends_per_region": dict(+ends), "forgotten": forgotten}
    return keep_groups(job, draft, kept) | outcome.files["trips"], renewal.facts(outcome.ledger) | facts, centre


def _new_trips(
    job: Job, draft: Draft, source: ByUser | GivenTrips, renewal: Renewal, locator: Locator, group: str
) -> Outcome:
    days, spans, forgotten = renewal.days and renewal.days_read, renewal.spans, job.forgotten.people
    timeline = days.timeline if days else None

    def write(trips: pa.Table, part: str) -> Outcome:
        moves: np.ndarray = np.zeros(24)
        if timeline:
            timed = (start := seconds(trips["start"])) != NO_TIME
            moves = np.bincount(timeline.slots_of(start[timed]) % SLOTS // 2, filled(trips["count"], 1)[timed], 24)
        made = trips if spans is None else trips.filter(is_within(_times(trips), spans))
        return _write(draft, made, f"{group}{part}", forgotten) + Outcome(moves_per_hour=moves)

    if isinstance(source, GivenTrips):
        return total(source.map(locator, lambda part, columns: write(from_source(columns, "trips"), part), spans))
    max_per_day = job.config.stays.max_records_per_day

    def task(bucket: int, records: np.ndarray, bounds: np.ndarray, ledger: Ledger) -> Outcome:
        fares = fares_table(find_fares(records, bounds, max_per_day, timeline, ledger), locator)
        return write(fares, f"part-{bucket:05}") + Outcome(ledger=ledger)

    return total(source.map(task, days)) if days else Outcome()


def _trimmed(job: Job, draft: Draft, groups: set[str], cuts: tuple[int, int]) -> Outcome:
    files, forgotten = (
        [file for file in job.store.located("trips").items() if group_of(file[0]) in groups],
        job.forgotten.people,
    )

    def trim(file: tuple[str, Location]) -> Outcome:
        rows = read_parts("trips", [file[1]])
        outcome = _write(
            draft, rows.filter(~is_within(_times(rows), [cuts])), file[0].removesuffix(".parquet"), forgotten
        )
        outcome.regions.subtract(count_regions(*(rows[end] for end in ENDS)))
        return outcome

    return total(job.context.parallelize(files, len(files)).map(trim))


def _times(trips: pa.Table) -> np.ndarray:
    """What dates a trip; 1970 where nothing does."""
    time = seconds(pc.coalesce(trips["start"], trips["end"]))
    return np.where(time == NO_TIME, 0, time)


def _write(draft: Draft, trips: pa.Table, part: str, forgotten: list[int]) -> Outcome:
    if forgotten:
        trips = trips.filter(pc.invert(pc.is_in(trips["user"], pa.array(forgotten, pa.int64()))))
    if not len(trips):
        return Outcome()
    outcome, time = (
        Outcome({"trips": draft.write(trips, part)}, count_regions(*(trips[end] for end in ENDS))),
        _times(trips),
    )
    outcome.extents[group_of(part)] = int(time.min()), int(time.max())
    outcome.places = 2 * len(trips)
    outcome.located = outcome.places - sum(trips[end].null_count for end in ENDS)
    return outcome
