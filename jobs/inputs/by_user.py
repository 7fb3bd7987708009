"""Brings each user's records together, for signalling and taxis alike."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Job
from citytide.jobs.inputs.input_rdd import InputRdd, task_count
from citytide.jobs.inputs.input_stats import InputStats, StatsCollector
from citytide.jobs.shared.local_days import LocalDays
from citytide.jobs.shared.towers import expected_positions, read_towers
from citytide.jobs.spark.shuffle import blocks_of, exchange
from citytide.storage.reading import Batch
from citytide.udfs.columns import NO_TIME, filled
from citytide.udfs.geo.place_lookup import PlaceLookup
from citytide.udfs.records.blocks import EXTRA, TIME, pack, traces, user_buckets
from citytide.udfs.records.cleaning import CleaningCounts, new_cleaning_counts
from citytide.udfs.records.coverage import span_of
from citytide.udfs.records.oversized_ids import without_oversized_ids
from citytide.udfs.records.pseudonyms import pseudonyms
from citytide.udfs.records.record_counts import BAD_VALUE, NO_USER, RecordCounter
from citytide.udfs.records.tower_hours import TowerCounter
from citytide.udfs.time.timeline import MAX_OVERRUN_S, Spans, is_within

_STAGED_ROWS = 1 << 20
_MIN_BLOCK_ROWS = 2000
_NO_EXTRA, _NO_TOWERS = np.empty(0, np.int64), np.empty(0, np.int32)
TowerTask = Callable[[Iterable[tuple[bool, np.ndarray]], PlaceLookup | None], Any]


@dataclass(frozen=True)
class ByUser:
    stats: InputStats
    days: LocalDays
    _blocks: RDD
    _width: int
    _expected_rows: int
    by_tower: Any = None  # what `count_towers` returned

    @property
    def has_extra(self) -> bool:
        return self._width > EXTRA

    @property
    def buckets(self) -> int:
        return self._blocks.getNumPartitions() - 1

    def map(self, task: Callable[[int, np.ndarray, np.ndarray, CleaningCounts], Any], days: LocalDays) -> RDD:
        """Call `task(bucket, records, bounds, cleaning)` once per bucket; `bounds` says where each user starts."""
        timeline, (first, last), buckets = days.timeline, days.span, self.buckets
        width, budget = self._width, 2 * self._expected_rows
        max_per_day = days.config.stays.max_records_per_day

        read = span_of(self.stats.counts)
        has_strays = bool(read and not first <= read[0] <= read[1] <= last)

        def in_span(block: np.ndarray) -> np.ndarray:
            return block[(block[:, TIME] >= first) & (block[:, TIME] <= last)] if has_strays else block

        def run(bucket: int, tagged: Iterable[tuple[Any, np.ndarray]]) -> Iterator[Any]:
            if bucket == buckets:
                list(tagged)  # the spare one has been used, but Spark ends a worker that leaves its input unread
            else:
                cleaning = new_cleaning_counts(timeline)
                blocks = ((tag, in_span(block)) for tag, block in tagged)
                records, bounds = traces(without_oversized_ids(blocks, width, budget, max_per_day, timeline, cleaning))
                yield task(bucket, records, bounds, cleaning)

        return self._blocks.mapPartitionsWithIndex(run)


def shuffle_by_user(
    job: Job, raw: InputRdd, wanted: Spans = None, min_buckets: int = 1, count_towers: TowerTask | None = None
) -> ByUser:
    """Read, hash, screen and scatter the input. That much runs now, since its stats shape the rest.

    One task calls `count_towers` with arrays of `TOWER_DAY`, each after whether its task met a GPS's fixes, and
    with the towers that they number, if any.
    """
    packer = _Packer(job, raw, wanted, bool(count_towers))
    context, towers = job.context, packer.towers
    buckets = max(min_buckets, task_count(raw.rows, context.defaultParallelism))
    collector = StatsCollector(job, raw)
    blocks = exchange(
        collector.map(lambda task, batches, counter: packer.blocks(task, batches, counter, buckets), streams=True),
        buckets + 1,
        job.scratch(),
    )

    def spare(tagged: Iterable[tuple[bool, np.ndarray]]) -> list[Any]:
        return [count_towers(tagged, towers)] if count_towers else [None, *tagged]

    # Asking for the spare partition runs the whole map side; later jobs use its shuffle files again.
    (by_tower,) = context.runJob(blocks, spare, [buckets])
    stats = collector.result()
    assert stats.days is not None  # every sound record here has a time
    return ByUser(stats, stats.days, blocks, packer.width, max(raw.rows // buckets, _STAGED_ROWS), by_tower)


class _Packer:
    def __init__(self, job: Job, raw: InputRdd, wanted: Spans, counts_towers: bool) -> None:
        self._key, self._wanted, self._timezone, self._counts_towers = (
            job.key,
            wanted,
            job.config.timezone,
            counts_towers,
        )
        self._id = "vehicle" if raw.name == "taxis" else "user"
        self._extra = next((role for role in ("occupied", "end") if role in raw.roles), None)
        self.width = EXTRA + (self._extra is not None)
        self.towers = None
        if "lon" not in raw.roles:
            if job.config.inputs.towers is None:
                raise CitytideError(f"{raw.path} has tower ids and no coordinates. Add a `towers` input.")
            self.towers = read_towers(job.config)
            self._positions = expected_positions(self.towers)

    def blocks(
        self, task: int, batches: Iterator[Batch], counter: RecordCounter, buckets: int
    ) -> Iterator[tuple[int, Any]]:
        capacity = min(max(_STAGED_ROWS, _MIN_BLOCK_ROWS * buckets), 4 * _STAGED_ROWS)
        staged, count, flushes = np.empty((2 * capacity, self.width), np.uint32), 0, 0
        by_tower = TowerCounter(self._timezone)
        for batch in batches:
            for offset in range(0, len(batch.rows), capacity):
                packed, towers = self._pack(batch.rows.slice(offset, capacity), counter, staged[count:])
                if self._counts_towers:
                    yield from (
                        (buckets, (False, rows)) for rows in by_tower.add(staged[count : count + packed], towers)
                    )
                count += packed
                if count >= capacity:
                    yield from blocks_of(
                        staged[:count], user_buckets(staged[:count], buckets), buckets, (task, flushes)
                    )
                    count, flushes = 0, flushes + 1
        yield from blocks_of(staged[:count], user_buckets(staged[:count], buckets), buckets, (task, flushes))
        if self._counts_towers:
            yield buckets, (by_tower.has_fixes, by_tower.take())

    def _pack(self, rows: pa.RecordBatch, counter: RecordCounter, out: np.ndarray) -> tuple[int, np.ndarray]:
        """Returns the number of records packed, and their towers' entries if they have any."""
        ids, time = rows[self._id], filled(rows["time"], NO_TIME)
        faults = np.zeros(len(rows), np.uint8)
        if ids.null_count:
            faults[ids.is_null().to_numpy(zero_copy_only=False)] = NO_USER
        if self.towers:
            lon, lat, entry = self.towers.positions(rows["tower"], time, self._positions)
            lon.flags.writeable = lat.flags.writeable = False
            counter.unknown(faults, rows["tower"], entry < 0)
        else:
            lon, lat = filled(rows["lon"], np.nan), filled(rows["lat"], np.nan)
        extra = _NO_EXTRA
        if self._extra == "occupied":
            extra = filled(rows["occupied"].cast(pa.int64()), -1).copy()
            faults[extra < 0] = BAD_VALUE
        elif self._extra == "end":  # an end such as 9999-12-31 means that none was recorded
            end = filled(rows["end"], NO_TIME)
            extra = np.where((end > time) & (end <= time + MAX_OVERRUN_S), end, time)
        counter.screen(faults, time, lon, lat)
        if self._wanted is not None:
            faults |= ~is_within(time, self._wanted)
        packed = pack(out, faults, pseudonyms(ids, self._key), time, lon, lat, extra)
        return packed, _NO_TOWERS if not self.towers else entry if packed == len(entry) else entry[faults == 0]
