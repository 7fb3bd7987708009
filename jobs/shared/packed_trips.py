"""The trips that feed the aggregates, as arrays of `TRIP` that hold whole users."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.aggregates import DAY_TYPES, PERIODS
from citytide.conf.tables.records import ENDS, InputMetadata, Located
from citytide.jobs.context import Job
from citytide.jobs.shared.gaps import read_gaps
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.spark.shuffle import group_by_key
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.udfs.aggregates.edges import NOBODY, TRIP
from citytide.udfs.columns import NO_TIME, filled, positions_in, seconds
from citytide.udfs.geo.catchments import Catchments
from citytide.udfs.geo.distance import metres
from citytide.udfs.records.record_counts import is_placed
from citytide.udfs.time.timeline import SLOTS

_WITHIN_SQUARE = 0.52  # the mean distance between two points of a unit square


def trip_input(job: Job, source: str | None = None) -> InputMetadata:
    """The metadata of an input of trips; by default, of the one that feeds the aggregates."""
    source = source or job.config.trip_sources[0]
    return job.store.metadata("stays" if source == "signalling" else "trips", Located).inputs[source]


def has_people(job: Job, source: str | None = None) -> bool:
    """A taxi is not its passenger."""
    source = source or job.config.trip_sources[0]
    return source == "signalling" or trip_input(job, source).has_users


def packed_trips(job: Job, places: pa.Table, groups: Catchments | None = None, source: str | None = None) -> RDD:
    """An end is a row of `places` (region, lon, lat, km2), or -1. `groups` finds it by position, and not by id."""
    source = source or job.config.trip_sources[0]
    trips = table_rdd(job, "trips", prefix=source).values().map(packer(job, places, source, groups))
    if not has_people(job, source):
        return trips
    rows = job.store.committed("trips").rows
    return group_by_key(job, trips, lambda own: np.where(own["user"] == NOBODY, own["origin"], own["user"]), rows)


def packer(
    job: Job, places: pa.Table, source: str, groups: Catchments | None = None
) -> Callable[[pa.Table], np.ndarray]:
    names, timed = places["region"].combine_chunks().cast(pa.string()), trip_input(job, source)
    people = has_people(job, source)
    days = LocalDays.of(job.config, timed) if timed.span else None
    timeline, resting = (days.timeline, ~days.working) if days else (None, np.empty(0, bool))
    regions = pa.array(job.store.metadata("trips", Located).regions, pa.string())
    gaps = read_gaps(job, regions, days, source) if days else None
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
        if timeline and gaps and len(gaps.keys):
            hours = (timeline.slots_of(trips[time]) // 2 for time in ("start", "end"))
            weights = [
                gaps.weights(positions_in(rows[end], regions), hour) for end, hour in zip(ENDS, hours, strict=True)
            ]
            trips["count"] *= np.maximum(*weights) * (np.minimum(*weights) > 0)
        return trips

    return pack
