"""The `trips` input, whose ends may be coordinates, ids of regions or ids of transit stops."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from citytide.conf.tables.records import ENDS
from citytide.jobs.context import Job
from citytide.jobs.inputs.input_rdd import ROWS_PER_TASK, InputRdd
from citytide.jobs.inputs.input_stats import StatsCollector
from citytide.jobs.shared.locating import make_locator
from citytide.storage.reading import Batch, open_input
from citytide.udfs.columns import NO_TIME, filled, instants, nullable
from citytide.udfs.geo.locators import Locator
from citytide.udfs.geo.place_lookup import PlaceLookup
from citytide.udfs.records.pseudonyms import pseudonyms
from citytide.udfs.records.record_counts import BAD_VALUE, RecordCounter, is_placed
from citytide.udfs.time.timeline import MAX_OVERRUN_S, Spans, is_within


class GivenTrips:
    """Two passes: the first finds the dates and the city, on which the second depends."""

    def __init__(self, job: Job, raw: InputRdd) -> None:
        self._raw = raw
        by_id = "origin_lon" not in raw.roles
        regions = make_locator(job.config, None) if by_id else None
        readers = [_Reader(job.key, regions, None)]
        if by_id and job.config.inputs.stops and "stop" in (stops := open_input(job.config, "stops")).roles:
            readers.append(_Reader(job.key, None, PlaceLookup(stops.table(), "stop", stops.path)))
            matches = raw.map(lambda _, batches: ([r.matches(b.rows) for r in readers] for b in batches)).collect()
            readers = [readers[np.sum([[0, 0], *matches], axis=0).argmax()]]
        self._reader = reader = readers[0]
        collector = StatsCollector(job, raw)
        collector.map(
            lambda _, batches, counter: (len(reader.columns(batch.rows, counter)) for batch in batches)
        ).count()
        self.stats = collector.result()

    def map(self, locator: Locator, task: Callable[[str, dict[str, pa.Array]], Any], spans: Spans) -> RDD:
        """Call `task(part, columns)` on the sound trips within `spans`, a bounded number at a time."""
        reader = self._reader

        def run(number: int, batches: Iterator[Batch]) -> Iterator[Any]:
            counter, held, parts = RecordCounter(), [], 0
            for batch in batches:
                held.append(reader.located(pa.table(reader.columns(batch.rows, counter, spans)), locator))
                if sum(map(len, held)) >= ROWS_PER_TASK // 4:
                    yield task(f"part-{number:05}-{parts}", _columns(held))
                    held, parts = [], parts + 1
            if held:
                yield task(f"part-{number:05}-{parts}", _columns(held))

        return self._raw.map(run)


def _columns(tables: list[pa.Table]) -> dict[str, pa.Array]:
    table = pa.concat_tables(tables)
    return dict(zip(table.column_names, table.columns, strict=True))


class _Reader:
    def __init__(self, key: bytes, regions: Locator | None, stops: PlaceLookup | None) -> None:
        self._key, self._regions, self._stops = key, regions, stops

    def matches(self, rows: pa.RecordBatch) -> int:
        """How many origins are ids that this reader knows."""
        return int(self._end(rows, "origin", np.full(len(rows), NO_TIME))[1].sum())

    def _end(self, rows: pa.RecordBatch, end: str, time: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
        region = pa.nulls(len(rows), pa.string())
        if self._regions:
            region = self._regions.resolve(rows[end].cast(pa.string()))
            lon = lat = np.full(len(rows), np.nan)
            known = region.is_valid().to_numpy(zero_copy_only=False)
        elif self._stops:
            lon, lat, entry = self._stops.positions(rows[end], time)
            known = entry >= 0
        else:
            lon, lat = filled(rows[f"{end}_lon"], np.nan), filled(rows[f"{end}_lat"], np.nan)
            known = is_placed(lon, lat)
        return {
            end: region,
            f"{end}_lon": np.where(known, lon, np.nan),
            f"{end}_lat": np.where(known, lat, np.nan),
        }, known

    def columns(self, rows: pa.RecordBatch, counter: RecordCounter, spans: Spans = None) -> dict[str, pa.Array]:
        """The sound rows. A trip with one known end is kept for that end."""
        roles, size = rows.schema.names, len(rows)
        start, end = (
            filled(rows[role], NO_TIME) if role in roles else np.full(size, NO_TIME) for role in ("start", "end")
        )
        time = start if "start" in roles else end
        end = np.where((end >= time) & (end <= time + MAX_OVERRUN_S), end, NO_TIME)
        count = filled(rows["count"], np.nan) if "count" in roles else np.ones(size)
        faults = np.where((count >= 0) & np.isfinite(count), 0, BAD_VALUE).astype(np.uint8)
        (origin, from_known), (destination, to_known) = (self._end(rows, name, time) for name in ENDS)
        if self._regions or self._stops:
            counter.unknown(faults, rows["origin"], ~(from_known | to_known))
        position = [
            np.where(from_known, origin[f"origin_{a}"], destination[f"destination_{a}"]) for a in ("lon", "lat")
        ]
        timed = "start" in roles or "end" in roles
        lon, lat = (None, None) if self._regions else position
        counter.screen(faults, time if timed else None, lon, lat, count)
        user = pa.nulls(size, pa.int64())
        if "user" in roles:
            missing = rows["user"].is_null().to_numpy(zero_copy_only=False)
            user = pa.array(pseudonyms(rows["user"], self._key), mask=missing)
        sound = (faults == 0) & (True if spans is None else is_within(time, spans))
        places = {name: nullable(v) if isinstance(v, np.ndarray) else v for name, v in (origin | destination).items()}
        columns = {"user": user, "start": instants(start), "end": instants(end), "count": pa.array(count), **places}
        return {name: column.filter(sound) for name, column in columns.items()}

    def located(self, trips: pa.Table, locator: Locator) -> pa.Table:
        for end in () if self._regions else ENDS:
            region = locator.locate(filled(trips[f"{end}_lon"], np.nan), filled(trips[f"{end}_lat"], np.nan))
            trips = trips.set_column(trips.column_names.index(end), end, region.cast(pa.string()))
        return trips
