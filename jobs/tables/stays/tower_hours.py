"""`tower_hours`: each tower's records by hour, kept so that outages can be found without the raw files."""

import zlib
from collections.abc import Iterable, Iterator
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.tables.records import TowerHoursMetadata
from citytide.jobs.context import Built, Job
from citytide.storage.store import Draft
from citytide.udfs.columns import as_lists, nullable, run_bounds
from citytide.udfs.geo.place_lookup import PlaceLookup
from citytide.udfs.records.blocks import UNITS_PER_DEGREE
from citytide.udfs.records.tower_hours import summed
from citytide.udfs.time.timeline import EPOCH

Days = dict[str, tuple[str, int, int]]  # by date: its file, a checksum and its rows
_LEAST_USERS = 3  # of a position; with fewer it may be someone's own


def write_tower_hours(
    draft: Draft, number: int, parts: Iterable[tuple[bool, np.ndarray]], towers: PlaceLookup | None
) -> Days:
    """A file for each day, named after the round's `number`. There are none if any task gave up counting."""
    gave_up = set[bool]()

    def counts() -> Iterator[np.ndarray]:
        for has_fixes, part in parts:
            gave_up.add(has_fixes)
            yield part

    rows, written = summed(counts()), Days()
    rows = rows if towers else rows[np.bitwise_count(rows["users"]) >= _LEAST_USERS]
    bounds = run_bounds(rows["day"])
    for own in np.split(rows, bounds[1:-1]) if len(rows) and not any(gave_up) else ():
        day = str(np.datetime64(EPOCH) + own["day"][0])
        table = _table(own, towers)
        (name,) = draft.write(table, f"{day}-{number}-part-0")
        written[day] = name, zlib.crc32(own.tobytes() + table["lon"].to_numpy().tobytes()), len(own)
    return written


def _table(rows: np.ndarray, towers: PlaceLookup | None) -> pa.Table:
    if towers:
        entry = rows["place"].astype(int)
        name, lon, lat, azimuth = (
            towers.names.take(towers.place[entry]),
            towers.lon[entry],
            towers.lat[entry],
            towers.azimuth[entry],
        )
    else:
        lat, lon = rows["place"].copy().view(np.int32).reshape(-1, 2).T / UNITS_PER_DEGREE
        name = pc.binary_join_element_wise(pa.array(lon).cast(pa.string()), pa.array(lat).cast(pa.string()), ",")
        azimuth = np.full(len(rows), np.nan)
    columns = {"date": pa.array(rows["day"].astype(np.int32), pa.date32()), "tower": name, "lon": lon, "lat": lat}
    counts = {"users": np.bitwise_count(rows["users"]), "records": as_lists(rows["records"], np.int32)}
    return pa.table(columns | {"azimuth": nullable(azimuth)} | counts)


def build_tower_hours(job: Job, draft: Draft, written: Days, halves: range, is_whole: bool) -> Built:
    """The days of these `halves` are the round's, and the others stay."""
    made = {str(EPOCH + timedelta(half // 2)) for half in halves}
    forgotten = {str(EPOCH + timedelta(day)) for day in job.forgotten.days}
    earlier = {} if is_whole else job.earlier(draft.table, TowerHoursMetadata).days
    kept = {day: own for day, own in earlier.items() if day not in made | forgotten}
    draft.keep(job.store, (name for name, _, _ in kept.values()))
    days = dict(sorted((kept | {day: own for day, own in written.items() if day in made}).items()))
    return Built({name: rows for name, _, rows in days.values()}, TowerHoursMetadata(days=days))
