"""`transfers`: where empty taxis go from each region in each hour of the day, as a Petastorm dataset."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.records import ENDS, Located
from citytide.jobs.context import Built, Job
from citytide.jobs.inputs.input_rdd import open_rdd
from citytide.jobs.inputs.input_stats import StatsCollector
from citytide.jobs.inputs.quality_counts import quality_metadata
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.locating import make_locator, regions_in
from citytide.jobs.spark.shuffle import group_by_key
from citytide.jobs.spark.table_rdd import table_rdd
from citytide.storage.reading import Batch
from citytide.storage.store import Draft
from citytide.udfs.columns import filled, positions_in, seconds
from citytide.udfs.geo.locators import Locator
from citytide.udfs.records.record_counts import BAD_VALUE, RecordCounter
from citytide.udfs.time.timeline import SLOTS, Timeline

MOVE = np.dtype([("key", "i8"), ("value", "f8")])  # the key is (origin × 24 + hour) × regions + destination
FARE = np.dtype([("vehicle", "i8"), ("start", "u4"), ("end", "u4"), ("origin", "i4"), ("destination", "i4")])
_ROW_GROUP = 1 << 17


def build(job: Job, draft: Draft) -> tuple[Built]:
    parts, metadata = _given(job) if job.config.inputs.transfers else _from_taxis(job)
    written = parts.map(lambda part: draft.write(part[1], f"part-{part[0]:05}", _ROW_GROUP)).collect()
    files = {name: rows for part in written for name, rows in part.items()} or draft.write_empty()

    from citytide.storage.datasets.petastorm_adapter import add_metadata

    add_metadata(draft, files, {})
    return (Built(files, metadata),)


def empty_runs(
    fares: np.ndarray, regions: int, timeline: Timeline, covered: np.ndarray, max_minutes: float
) -> np.ndarray:
    """Moves from each drop-off to the vehicle's next pick-up, counted under the drop-off's local hour.

    `fares` holds whole vehicles. A run that touches a slot which isn't `covered` is left out: during an
    outage the taxi may have had other fares.
    """
    fares = fares[np.lexsort((fares["start"], fares["vehicle"]))]
    vehicle, left, reached = fares["vehicle"], fares["end"][:-1].astype(int), fares["start"][1:].astype(int)
    origin, destination = fares["destination"][:-1], fares["origin"][1:]
    first, last = timeline.slots_of(left), timeline.slots_of(reached)
    gaps_before = np.concatenate(([0], np.cumsum(~covered)))
    kept = (vehicle[:-1] == vehicle[1:]) & (reached - left <= max_minutes * 60) & (origin >= 0) & (destination >= 0)
    kept &= gaps_before[np.maximum(first, last) + 1] == gaps_before[np.minimum(first, last)]  # clocks may go back
    keys, counts = np.unique(_keys(origin, first % SLOTS // 2, destination, regions)[kept], return_counts=True)
    return _moves(keys, counts)


def packed_fares(rows: pa.Table, regions: pa.Array) -> np.ndarray:
    fares = np.empty(len(rows), FARE)
    fares["vehicle"], fares["start"], fares["end"] = (
        filled(rows["user"], 0),
        seconds(rows["start"]),
        seconds(rows["end"]),
    )
    fares["origin"], fares["destination"] = (positions_in(rows[end], regions) for end in ENDS)
    return fares


def _from_taxis(job: Job) -> tuple[RDD, Located]:
    trips, max_minutes = job.store.metadata("trips", Located), job.config.transfers.max_minutes
    days, regions = LocalDays.of(job.config, trips.inputs["taxis"]), pa.array(trips.regions, pa.string())
    timeline, covered = days.timeline, days.covered.ravel()
    size = sum(rows for name, rows in job.store.committed("trips").files.items() if name.startswith("taxis"))
    fares = table_rdd(job, "trips", "taxis", ["user", "start", "end", *ENDS]).map(
        lambda part: packed_fares(part[1], regions)
    )
    by_taxi = group_by_key(job, fares, lambda own: own["vehicle"], size)
    moves = by_taxi.map(lambda own: empty_runs(own, len(regions), timeline, covered, max_minutes))
    return _combined(job, moves, size, regions, counted=True), Located(regions=trips.regions)


def _given(job: Job) -> tuple[RDD, Located]:
    raw, locator = open_rdd(job, "transfers"), make_locator(job.config, None)
    collector = StatsCollector(job, raw)

    def look(_: int, batches: Iterator[Batch], counter: RecordCounter) -> Iterator[set[str]]:
        sound = (_sound_rows(batch.rows, locator, counter) for batch in batches)
        yield {name for rows in sound for name in regions_in(*(rows[end] for end in ENDS))}

    names = sorted(set().union(*collector.map(look).collect()))
    metadata = Located(inputs={"transfers": quality_metadata(job, collector.result())}, regions=names)
    regions = pa.array(names, pa.string())

    def pack(_: int, batches: Iterator[Batch]) -> Iterator[np.ndarray]:
        for batch in batches:
            rows = _sound_rows(batch.rows, locator, RecordCounter())
            origin, destination = (positions_in(rows[end], regions) for end in ENDS)
            yield _moves(_keys(origin, filled(rows["hour"], 0), destination, len(regions)), filled(rows["rate"], 0))

    return _combined(job, raw.map(pack), raw.rows, regions, counted=False), metadata


def _sound_rows(rows: pa.RecordBatch, locator: Locator, counter: RecordCounter) -> pa.RecordBatch:
    rate = filled(rows["rate"], np.nan)
    valid = (rate >= 0) & (rate.round(6) <= 1) & np.isin(filled(rows["hour"], -1), range(24))
    faults = np.where(valid, 0, BAD_VALUE).astype(np.uint8)
    for end in ENDS:
        region = locator.resolve(rows[end].cast(pa.string()))
        counter.unknown(faults, rows[end], region.is_null().to_numpy(zero_copy_only=False))
        rows = rows.set_column(rows.schema.get_field_index(end), end, region)
    counter.screen(faults, None)
    return rows.filter(faults == 0)


def _keys(origin: np.ndarray, hour: np.ndarray, destination: np.ndarray, regions: int) -> np.ndarray:
    return (origin.astype(np.int64) * 24 + hour.astype(np.int64)) * regions + destination


def _moves(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    moves = np.empty(len(keys), MOVE)
    moves["key"], moves["value"] = keys, values
    return moves


def _combined(job: Job, moves: RDD, size: int, regions: pa.Array, counted: bool) -> RDD:
    """(bucket, table) pairs with one row to a key. Counts are summed into rates; rates given twice are averaged."""

    def finish(rows: np.ndarray) -> pa.Table:
        keys, row, repeats = np.unique(rows["key"], return_inverse=True, return_counts=True)
        sums = np.bincount(row, rows["value"])
        start, destination = np.divmod(keys, len(regions))
        same_start = np.unique(start, return_inverse=True)[1]
        columns = {
            "hour": start % 24,
            "origin": regions.take(start // 24),
            "destination": regions.take(destination),
            "rate": sums / (np.bincount(same_start, sums)[same_start] if counted else repeats),
            "count": sums if counted else pa.nulls(len(keys), pa.float64()),
        }
        return pa.table(columns)

    by_origin = group_by_key(job, moves, lambda own: own["key"] // max(24 * len(regions), 1), size // 4)
    return by_origin.mapPartitionsWithIndex(lambda bucket, arrays: [(bucket, finish(rows)) for rows in arrays])
