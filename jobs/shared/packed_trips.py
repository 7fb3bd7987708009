"""The trips that feed the aggregates, as arrays of `TRIP` that hold whole users."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables import DAY_TYPES, ENDS, PERIODS
from citytide.jobs.context import Job
from citytide.jobs.inputs.input_rdd import task_count
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.spark.shuffle import exchange
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.jobs.tables.flows import trip_facts
from citytide.udfs.aggregates.edges import NOBODY, TRIP
from citytide.udfs.columns import NO_TIME, filled, positions_in, run_bounds, seconds
from citytide.udfs.geo.catchments import Catchments
from citytide.udfs.geo.distance import metres
from citytide.udfs.records.record_counts import is_placed
from citytide.udfs.time.timeline import SLOTS

_WITHIN_SQUARE = 0.52  # the mean distance between two points of a unit square


def has_people(job: Job, source: str | None = None) -> bool:
    """A taxi is not its passenger."""
    source = source or job.config.trip_sources[0]
    return source == "signalling" or trip_facts(job, source)["users"]


def packed_trips(job: Job, places: pa.Table, groups: Catchments | None = None, source: str | None = None) -> RDD:
    """An end is a row of `places` (region, lon, lat, km2), or -1. `groups` finds it by position, and not by id."""
    source = source or job.config.trip_sources[0]
    trips = table_rdd(job, "trips", prefix=source).values().map(packer(job, places, source, groups))
    if not has_people(job, source):
        return trips
    return regrouped(job, trips, lambda own: np.where(own["user"] == NOBODY, own["origin"], own["user"]))


def regrouped(job: Job, arrays: RDD, key: Callable[[np.ndarray], np.ndarray], rows: int | None = None) -> RDD:
    """At most one array in each partition, which holds all the rows of its keys. By default, there is one to a trip."""
    buckets = task_count(4 * (rows or job.store.committed("trips").rows), job.context.defaultParallelism)

    def split(rows: np.ndarray) -> Iterator[tuple[int, Any]]:  # they are wider than `blocks_of` takes
        bucket = (key(rows) % buckets).astype(np.uint16)
        order = np.argsort(bucket, kind="stable")
        for first, last in pairwise(run_bounds(bucket[order])):
            yield int(bucket[order[first]]), (None, rows.take(order[first:last], axis=0))

    def joined(blocks: Iterable[tuple[None, np.ndarray]]) -> list[np.ndarray]:
        held = [block for _, block in blocks]
        return [np.concatenate(held)] if held else []

    return exchange(arrays.flatMap(split), buckets, job.scratch()).mapPartitions(joined)


def packer(
    job: Job, places: pa.Table, source: str, groups: Catchments | None = None
) -> Callable[[pa.Table], np.ndarray]:
    names, facts = places["region"].combine_chunks().cast(pa.string()), trip_facts(job, source)
    people = has_people(job, source)
    days = LocalDays.from_facts(job.config, facts) if "span" in facts else None
    timeline, resting = (days.timeline, ~days.working) if days else (None, np.empty(0, bool))
    middle_lon, middle_lat, km2 = (np.append(filled(places[name], 0), np.nan) for name in ("lon", "lat", "km2"))

    def pack(rows: pa.Table) -> np.ndarray:
        trips = np.empty(len(rows), TRIP)
        trips["user"], trips["count"] = filled(rows["user"], NOBODY) if people else NOBODY, filled(rows["count"], 1)
        trips["start"], trips["end"] = seconds(rows["start"]), seconds(rows["end"])
        positions = []
        for end in ENDS:
            lon, lat = filled(rows[f"{end}_lon"], np.nan), filled(rows[f"{end}_lat"], np.nan)
            place, placed = groups.number(lon, lat) if groups else positions_in(rows[end], names), is_placed(lon, lat)
            lon, lat = np.where(placed, lon, middle_lon[place]), np.where(placed, lat, middle_lat[place])
            trips[end], trips[f"{end}_lon"], trips[f"{end}_lat"] = place, lon, lat
            positions += [lon, lat]
        within = ~placed & (trips["origin"] == trips["destination"])
        trips["km"] = np.where(within, _WITHIN_SQUARE * np.sqrt(km2[trips["origin"]]), metres(*positions) / 1000)
        trips["day_type"], trips["period"] = DAY_TYPES.index("all"), -1
        if timeline:
            time = np.where(trips["start"] == NO_TIME, trips["end"], trips["start"])
            day, slot = np.divmod(timeline.slots_of(np.maximum(time, timeline.origin)), SLOTS)
            trips["day_type"], trips["period"] = resting[day], slot * len(PERIODS) // SLOTS
        return trips

    return pack
