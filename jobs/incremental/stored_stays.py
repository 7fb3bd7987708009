"""How `stays` lies in its files, and how later jobs read the stays of some days."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from citytide.conf.tables import SCHEMAS
from citytide.conf.tables.records import StaysMetadata
from citytide.jobs.context import Job
from citytide.jobs.incremental.partitions import UserRange, partition_of, user_ranges
from citytide.jobs.inputs.input_rdd import task_count
from citytide.storage.digests import digest
from citytide.storage.store import Draft, Location
from citytide.udfs.columns import filled, instants, run_bounds, seconds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.mobility.journeys import LINKED_S
from citytide.udfs.mobility.stays import STAY
from citytide.udfs.time.timeline import Timeline

_LONG_S = 3 * 86_400  # such stays get files of their own, or a few parked phones would keep every old day in play
_RECORDS_PER_STAY = 3  # in the memory that they take
STAY_COLUMNS: tuple[str, ...] = STAY.names or ()
CONTEXT_DAYS = LINKED_S // 86_400  # on each side of a day, whose stays say where people were on it


@dataclass(frozen=True)
class StoredStays:
    files: dict[str, int]
    located: dict[str, Location]
    metadata: StaysMetadata

    @classmethod
    def of(cls, job: Job) -> StoredStays:
        version = job.store.version("stays")
        return cls(version.manifest.files, version.located(), StaysMetadata.model_validate(version.manifest.metadata))

    def partitions_within(self, since: int, until: int) -> dict[str, int]:
        """The partitions with a stay that touches this time, and their numbers of parts."""
        partitions = self.metadata.partitions
        return {name: parts for name, (parts, first, last) in partitions.items() if first <= until and last >= since}

    def tasks_for(self, partitions: dict[str, int], cores: int) -> int:
        """As the files are dealt, unless that leaves a task too many stays."""
        rows = sum(count for name, count in self.files.items() if partition_of(name) in partitions)
        return max([task_count(_RECORDS_PER_STAY * rows, cores), *partitions.values()])

    def ranges_within(self, since: int, until: int, cores: int) -> list[UserRange]:
        partitions = self.partitions_within(since, until)
        return user_ranges("stays", self.located, partitions, self.tasks_for(partitions, cores))

    def stamp(self, timeline: Timeline, first_day: int, end_day: int) -> str:
        """Changes whenever the stays on these days of the timeline do."""
        days = range(timeline.monday + first_day, timeline.monday + end_day)
        return digest(self.metadata.places, [(day, self.metadata.checksums.get(str(day))) for day in days])

    def stamp_within(self, timeline: Timeline, since: int, until: int) -> str:
        first, last = timeline.days_of(np.array([since, until - 1])).tolist()
        return self.stamp(timeline, first, last + 1)


def in_order(rows: pa.Table) -> pa.Table:
    """By user and time."""
    user, start = filled(rows["user"], 0), seconds(rows["start"])
    order = np.argsort(user, kind="stable")  # enough where files come day by day
    if (np.diff(start[order])[np.diff(user[order]) == 0] < 0).any():
        order = np.lexsort((start, user))
    return rows.take(order)


def stays_array(rows: pa.Table) -> np.ndarray:
    """Release 0.2.0 stored no intervals and no vias, and a user's DataFrame need not have them."""
    stays = np.zeros(len(rows), STAY)
    for name in filter(rows.column_names.__contains__, STAY_COLUMNS):
        is_time = pa.types.is_timestamp(rows[name].type)
        stays[name] = np.maximum(seconds(rows[name]), 0) if is_time else filled(rows[name], 0)
    return stays


def stays_table(stays: np.ndarray, locator: Locator) -> pa.Table:
    lon, lat = stays["lon"].copy(), stays["lat"].copy()
    columns = {"user": stays["user"].copy(), "start": instants(stays["start"]), "end": instants(stays["end"])}
    columns |= {
        "lon": lon,
        "lat": lat,
        "region": locator.locate(lon, lat),
        **{name: stays[name].copy() for name in ("interval_s", "via_gap_s")},
    }
    for via in ("via1", "via2"):
        time = stays[f"{via}_time"].astype(np.int64) * 1000
        known = pa.py_buffer(np.packbits(time > 0, bitorder="little"))
        for name, values in (("time", time), ("lon", stays[f"{via}_lon"].copy()), ("lat", stays[f"{via}_lat"].copy())):
            kind = SCHEMAS["stays"].field(f"{via}_{name}").type
            columns[f"{via}_{name}"] = pa.Array.from_buffers(kind, len(values), [known, pa.py_buffer(values)])
    return pa.table(columns)


def write_by_day(
    draft: Draft, rows: pa.Table, stays: np.ndarray, timeline: Timeline, round_number: int, bucket: int
) -> tuple[dict[str, int], dict[str, tuple[int, int]]]:
    """The files, and each partition's first start and last end."""
    start, end = stays["start"], stays["end"]
    kind = (2 * timeline.days_of(start) + (end - start > _LONG_S)).astype(np.int16)
    order = np.argsort(kind, kind="stable")
    rows, bounds = rows.take(order), run_bounds(kind[order])
    files: dict[str, int] = {}
    extents = {}
    for first, last in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        own = order[first:last]
        day, is_long = divmod(int(kind[own[0]]), 2)
        partition = f"day={timeline.date(day)}/{'long' * is_long}{round_number}-"
        files |= draft.write(rows.slice(first, last - first), f"{partition}part-{bucket:05}")
        extents[partition] = int(start[own].min()), int(end[own].max())
    return files, extents
