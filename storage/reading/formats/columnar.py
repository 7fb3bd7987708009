"""Parquet, GeoParquet and ORC."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.errors import CitytideError
from citytide.storage.reading.formats.files import Chunk, Span, open_file, reading

PIECE_ROWS = 2_000_000
BATCH_ROWS = 1 << 17
_BRIEF_ROWS = 2048
_MOST_BYTES_PER_CODE = 6  # a column that takes more has outgrown its dictionary, and rebuilding one costs dearly


def _row(before: int, index: int) -> str:
    return f"row {before + index + 1}"


def _spans(sizes: list[int]) -> list[Span]:
    spans, start, rows = [], 0, 0
    for stop, size in enumerate(sizes, 1):
        rows += size
        if rows and (stop == len(sizes) or rows + sizes[stop] // 2 > PIECE_ROWS):
            spans.append(Span(start, stop, rows))
            start, rows = stop, 0
    return spans


@dataclass(frozen=True)
class ParquetFile:
    path: str
    names: tuple[str, ...]
    crs: str | None = None
    geometry: str | None = None

    @property
    def details(self) -> dict[str, str]:
        return {"format": "GeoParquet" if self.geometry else "Parquet"}

    def chunks(self, span: Span, columns: list[str], hints: dict[str, pa.DataType], brief: bool) -> Iterator[Chunk]:
        with reading(self.path), open_file(self.path) as source:
            metadata = pq.read_metadata(source)
            group = metadata.row_group(span.start)
            stored = [c for c in map(group.column, range(group.num_columns)) if c.path_in_schema in columns]
            coded = [
                column.path_in_schema
                for column in stored
                if column.physical_type == "BYTE_ARRAY"
                and column.total_uncompressed_size < _MOST_BYTES_PER_CODE * column.num_values
            ]
            # Spark and Hive store UTC instants as INT96, which Arrow presents as if they had no zone.
            instants = [column.path_in_schema for column in stored if column.physical_type == "INT96"]
            file = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=coded,
                buffer_size=1 << 20,
                pre_buffer=False,
                coerce_int96_timestamp_unit="ms",
                page_checksum_verification=True,
            )
            before = sum(metadata.row_group(index).num_rows for index in range(span.start))
            for index in range(span.start, span.stop or metadata.num_row_groups):
                for rows in file.iter_batches(_BRIEF_ROWS if brief else BATCH_ROWS, [index], columns, False):
                    for name in instants:
                        zoned = rows.column(name).cast(pa.timestamp("ms", "UTC"))
                        rows = rows.set_column(rows.schema.get_field_index(name), name, zoned)
                    yield Chunk(rows, partial(_row, before))
                    before += len(rows)


def open_parquet(path: str, source: pa.NativeFile) -> tuple[ParquetFile, list[Span]]:
    metadata = pq.read_metadata(source)
    names = tuple(metadata.schema.to_arrow_schema().names)
    spans = _spans([metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)])
    if b"geo" not in (metadata.metadata or {}):
        return ParquetFile(path, names), spans
    geo = json.loads(metadata.metadata[b"geo"])
    column = geo["columns"][geo["primary_column"]]
    if column["encoding"] != "WKB":
        raise CitytideError(f"{path} stores its shapes as GeoArrow. Save it with the usual WKB encoding.")
    crs = column.get("crs")
    return ParquetFile(path, names, json.dumps(crs) if isinstance(crs, dict) else crs, geo["primary_column"]), spans


@dataclass(frozen=True)
class OrcFile:
    path: str
    names: tuple[str, ...]
    crs: None = None

    @property
    def details(self) -> dict[str, str]:
        return {"format": "ORC"}

    def chunks(self, span: Span, columns: list[str], hints: dict[str, pa.DataType], brief: bool) -> Iterator[Chunk]:
        from pyarrow import orc

        size = _BRIEF_ROWS if brief else BATCH_ROWS
        with reading(self.path), open_file(self.path) as source:
            file = orc.ORCFile(source)
            for stripe in range(span.start, span.stop or file.nstripes):
                rows = file.read_stripe(stripe, columns)
                for first in range(0, len(rows), size):
                    yield Chunk(rows.slice(first, size), partial(_stripe_row, stripe, first))


def _stripe_row(stripe: int, before: int, index: int) -> str:
    return f"stripe {stripe + 1}, {_row(before, index)}"


def open_orc(path: str, source: pa.NativeFile) -> tuple[OrcFile, list[Span]]:
    from pyarrow import orc

    file = orc.ORCFile(source)
    return OrcFile(path, tuple(file.schema.names)), _spans([file.nrows // max(file.nstripes, 1)] * file.nstripes)
