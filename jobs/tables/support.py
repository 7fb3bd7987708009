"""`support`: how many people stand behind each region and its hours, which decides what may be published."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD

from citytide.conf.tables.aggregates import SupportMetadata
from citytide.conf.tables.records import AnchorsMetadata, HourlyMetadata, Located
from citytide.jobs.context import Built, Job
from citytide.jobs.incremental.partitions import UserRange, user_ranges
from citytide.jobs.incremental.stored_stays import StoredStays, in_order, stays_array
from citytide.jobs.shared.headcounts import period_of, write_headcounts
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.paces import read_paces
from citytide.jobs.shared.packed_trips import has_people, packed_trips, packer, trip_input
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.store import Draft, read_parts
from citytide.udfs.aggregates.edges import by_user_and_time
from citytide.udfs.aggregates.headcounts import Headcounts
from citytide.udfs.aggregates.uses import Lives, flow_uses, presence_uses, stay_uses, trip_uses
from citytide.udfs.columns import as_lists, filled, positions_in
from citytide.udfs.mobility.trip_rows import trips_between
from citytide.udfs.time.timeline import ALWAYS

log = logging.getLogger(__name__)
_KINDS = (
    "flows",
    "signalling",
    "trips",
    "taxis",
    "stays",
    "presence",
)  # counted apart, since one person may be in several

_HOURLY = {"flows": "flows", "presence": "people_present"}


def build(job: Job, draft: Draft) -> tuple[Built]:
    """The hours are those of the flows, or for `trip_support` of the trips, or else of the people present.

    A row may rest on any input.
    """
    config, min_count, tables = (
        job.config,
        job.config.privacy.min_count,
        job.lineage["tables"].keys() & {"stays", "trips", "flows", "people_present"},
    )
    source = "flows" if "flows" in tables else [*config.trip_sources, "presence"][0]
    names = pa.array(
        sorted({name for table in tables for name in job.store.metadata(table, Located).regions}), pa.string()
    )
    places = pa.table({"region": names, **dict.fromkeys(("lon", "lat", "km2"), np.zeros(len(names)))})
    with_ids = [name for name in config.trip_sources if has_people(job, name)]
    counted = [_KINDS.index(name) for name in (*with_ids, *["stays"] * bool(config.inputs.signalling))]
    main = _KINDS.index(source)
    judged_by = _KINDS.index("stays" if "stays" in tables else "presence" if "people_present" in tables else source)

    def table(place: np.ndarray, counts: Headcounts) -> pa.Table:
        region, row = np.unique(place // len(_KINDS), return_inverse=True)

        def of_kind(values: np.ndarray, kind: int, missing: int = 0) -> np.ndarray:
            own, spread = place % len(_KINDS) == kind, np.full((len(region), *values.shape[1:]), missing, values.dtype)
            spread[row[own]] = values[own]
            return spread

        people = np.stack([of_kind(counts.people, kind) for kind in range(len(_KINDS))])
        return pa.table(
            {
                "region": names.take(region),
                "people": people[counted].max(axis=0) if counted else pa.nulls(len(region)),
                "events": of_kind(counts.amount, main),
                "may_list": people.max(axis=0) >= min_count,
                "is_backed": of_kind(counts.is_backed_on_weekdays, judged_by),
                "is_varied": of_kind(counts.is_varied, main) & (source != "presence"),
                "days_backed": as_lists(of_kind(counts.days_backed, main), bool),
                "runs": as_lists(of_kind(counts.runs, main, -1).reshape(len(region), -1), np.int8),
                "weights": as_lists(np.floor(of_kind(counts.weights, main) * 4096 + 1e-3) / 4096),
            }
        )

    sources = [_of_trips(job, places, name) for name in config.trip_sources if name != "signalling"]
    if config.inputs.signalling and job.store.committed("stays").rows:
        sources.append(_of_stays(job, places, with_trips=source == "signalling"))
    sources += [_of_counts(job, names, kind) for kind, own in _HOURLY.items() if own in tables]
    rows = 2 * sum(job.store.committed(table).rows for table in tables)
    metadata = SupportMetadata(
        min_count=min_count,
        has_ids=judged_by in counted,
        trips_have_ids=source in with_ids,
        weekends=_weekends(job, source),
        untimed=source not in _HOURLY and not trip_input(job).span,
    )
    files = write_headcounts(job, draft, sources, rows, len(_KINDS), table) if sources else {}
    if files and source == "trips" and metadata.trips_have_ids:
        _mention_short_lives(draft, files, min_count)
    return (Built(files, metadata),)


def _weekends(job: Job, source: str) -> list[tuple[int, ...]]:
    if source in _HOURLY:
        return sorted(set(job.store.metadata(_HOURLY[source], HourlyMetadata).weekends.values()))
    timed = trip_input(job)
    return sorted(set(LocalDays.of(job.config, timed).weekends.values())) if timed.span else []


def _mention_short_lives(draft: Draft, files: dict[str, int], min_count: int) -> None:
    rows = read_parts(draft.table, list(draft.located(sorted(files)).values()), ["events", "is_backed"])
    busy = filled(rows["events"], 0) >= 10 * min_count
    if busy.any() and rows["is_backed"].to_numpy()[busy].mean() < 0.5:
        log.info(
            f"  Most busy regions never have {min_count} ids in use at once, so they get no label. If `user` names "
            "a trip or a ticket and not a person, leave it out with `columns: {user: null}`."
        )


def _as_kind(uses: np.ndarray, kind: str) -> np.ndarray:
    uses = uses.ravel()
    uses["place"] = uses["place"] * len(_KINDS) + _KINDS.index(kind)  # -1 stays negative
    return uses


def _of_stays(job: Job, places: pa.Table, with_trips: bool) -> RDD:
    """Stays lie by user already, so finding their trips again is cheaper than shuffling the stored ones."""
    config, names = job.config, places["region"].combine_chunks()
    pack, period = packer(job, places, "signalling"), period_of(job, trip_input(job, "signalling"))
    assert period
    timeline, paces = period.timeline, read_paces(job, period.timeline)

    def uses(users: UserRange, anchors: UserRange) -> np.ndarray:
        rows, anchored = in_order(users.read(coded=["region"])), anchors.read(["user", "machine"])
        rows = rows.filter(pc.invert(pc.is_in(rows["user"], anchored["user"].filter(anchored["machine"]))))
        stays = stays_array(rows)
        lives = Lives.of(stays["user"], stays["start"], stays["end"])
        found = [_as_kind(stay_uses(stays, lives, positions_in(rows["region"], names), period), "stays")]
        if with_trips:
            trips = pack(trips_between(stays, rows["region"], paces, timeline, config))
            found.append(_as_kind(trip_uses(trips, period, lives), "signalling"))
        return np.concatenate(found)

    ranges = StoredStays.of(job).ranges_within(*ALWAYS, job.context.defaultParallelism)
    parts = job.store.metadata("anchors", AnchorsMetadata).parts
    pairs = zip(ranges, user_ranges("anchors", job.store.located("anchors"), parts, len(ranges)), strict=True)
    tasks = [pair for pair in pairs if pair[0].files]
    return job.context.parallelize(tasks, len(tasks)).map(lambda pair: uses(*pair))


def _of_trips(job: Job, places: pa.Table, source: str) -> RDD:
    period, trips = period_of(job, trip_input(job, source)), packed_trips(job, places, source=source)
    by_user = trips.map(by_user_and_time) if has_people(job, source) else trips
    return by_user.map(lambda own: _as_kind(trip_uses(own, period), source))


def _of_counts(job: Job, names: pa.Array, kind: str) -> RDD:
    hourly = job.store.metadata(_HOURLY[kind], HourlyMetadata)
    period, weekend = period_of(job, hourly), hourly.weekends.get("", ())

    def uses(rows: pa.Table) -> np.ndarray:
        day = (
            filled(rows["date"].cast(pa.int32()), 0) - period.timeline.monday if period else filled(rows["weekday"], 0)
        )
        place, hour = positions_in(rows["region"], names), day * 24 + filled(rows["hour"], 0)
        if kind == "presence":
            return _as_kind(presence_uses(place, hour, filled(rows["present"], 0), period, weekend), kind)
        amounts = filled(rows["departures"], 0), filled(rows["arrivals"], 0)
        return _as_kind(flow_uses(place, hour, *amounts, period, weekend), kind)

    return table_rdd(job, _HOURLY[kind]).values().map(uses)
