"""An opened input. It is small and picklable, so that Spark tasks can read its pieces."""

from calendar import day_name
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.conf.roles import AMOUNTS, COORDINATES, INPUTS, MAY_BE_EMPTY, PERSONAL, POINT, POINTS, TIMES
from citytide.storage.reading.formats.files import Chunk, File, Span, path_columns
from citytide.storage.reading.parser import Parser
from citytide.storage.reading.repeats import find_repeats
from citytide.storage.reading.values import scalars
from citytide.storage.reading.values.arrays import from_numpy, matching, repeated, to_numpy

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_EXPECTED = {
    **dict.fromkeys(TIMES, "a time (`time_format` names an unusual one)"),
    **dict.fromkeys(COORDINATES, "a coordinate on the globe"),
    **dict.fromkeys(AMOUNTS, "a number of zero or more"),
    "azimuth": "degrees clockwise from north, or empty for an antenna that serves all round",
    **dict.fromkeys(("beam", "range_m"), "a number, or empty"),
    "occupied": "0 or 1",
    "weekday": "a weekday from 0 (Monday) to 6",
    "day_type": "weekday, weekend, or the name of a day",
    "hour": "an hour from 0 to 23",
    "geometry": "a shape on the globe",
}


@dataclass(frozen=True)
class Batch:
    rows: pa.RecordBatch  # a column for each role; null where a value is missing or cannot be read
    malformed: int  # lines that could not be split into columns
    garbled: int = 0  # rows whose position is given, but cannot be read


@dataclass(frozen=True)
class Piece:
    """What one task can read alone."""

    file: File
    span: Span
    parser: Parser

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def rows(self) -> int:
        """Exact for Parquet, and otherwise an estimate."""
        return self.span.rows

    def raw(self, brief: bool = False, also: tuple[str, ...] = ()) -> Iterator[tuple[Chunk, pa.RecordBatch]]:
        """Each chunk, and its rows with the columns that come from the file's path."""
        columns = list(dict.fromkeys([*self.parser.columns, *also]))
        stored = [name for name in columns if name in self.file.names]
        by_path, before = path_columns(self.path), 0
        for chunk in self.file.chunks(self.span, stored or [self.file.names[0]], self.parser.hints, brief):
            rows = chunk.rows
            for name in columns:
                if name == "$row":
                    rows = rows.append_column(name, from_numpy(np.arange(before + 1, before + len(rows) + 1)))
                elif name not in stored:
                    rows = rows.append_column(name, repeated(by_path[name], len(rows)))
            before += len(rows)
            yield chunk, rows


@dataclass(frozen=True)
class Description:
    """How an input is understood. `str()` gives it as lines for a terminal."""

    files: int
    rows: int  # estimated for text
    details: dict[str, str]  # format, encoding, separator, time format, coordinate system ...
    columns: dict[str, str]  # by role
    sample: list[dict[str, str]]  # parsed rows, with the ids of people and vehicles masked

    def __str__(self) -> str:
        lines = [f"{self.files:,} file{'s' * (self.files != 1)}, about {self.rows:,} rows"]
        lines += [f"{name}: {detail}" for name, detail in self.details.items()]
        lines.append("columns: " + ", ".join(f"{role} <- {column}" for role, column in self.columns.items()))
        return "\n".join(lines + ["  " + "  ".join(f"{k}={v}" for k, v in row.items()) for row in self.sample])


@dataclass(frozen=True)
class Source:
    name: str
    path: str
    roles: frozenset[str]
    pieces: list[Piece]
    parser: Parser  # of the first file, which may have no rows and so no piece

    @cached_property
    def repeats(self) -> dict[str, str]:
        """The files that hold the same rows as another, each with that other."""
        return find_repeats(self.name, self.pieces)

    @property
    def distinct_pieces(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.path not in self.repeats]

    def read(self, piece: Piece) -> Iterator[Batch]:
        """Stream a piece on one thread. Ids of `user`, `vehicle` and `tower` may change type between batches."""
        for chunk, rows in piece.raw():
            if len(rows) or chunk.malformed:
                yield parse_batch(piece.parser, rows, chunk.malformed)

    def first_fault(self, piece: Piece) -> str | None:
        """Where the first malformed line or unreadable required value is, and what is wrong with it."""
        faults = (self.fault(piece, chunk, rows, piece.parser(rows)) for chunk, rows in piece.raw())
        return next(filter(None, faults), None)

    def table(self) -> pa.Table:
        """All of a small input, with ids as strings. Any fault raises, and so does an unreadable optional value."""
        batches = []
        for piece in self.distinct_pieces:
            for chunk, rows in piece.raw():
                batches.append(piece.parser(rows))
                if fault := self.fault(piece, chunk, rows, batches[-1], strict=True):
                    raise CitytideError(f"{fault}. Correct or remove it.")
        if not batches:
            columns = self.parser.columns
            batches.append(self.parser(pa.RecordBatch.from_arrays([repeated(None, 0)] * len(columns), names=columns)))
        ids = PERSONAL | {"tower"}
        schema = pa.schema([f.with_type(pa.string()) if f.name in ids else f for f in batches[0].schema])
        return pa.Table.from_batches([batch.cast(schema) for batch in batches])

    def geo(self) -> GeoDataFrame:
        """`table()` in WGS84 with valid geometries: the input's shapes, or else its points."""
        import geopandas as gpd

        frame = self.table().to_pandas()
        if "geometry" in self.roles:
            return gpd.GeoDataFrame(frame, geometry=gpd.GeoSeries.from_wkb(frame["geometry"]), crs="EPSG:4326")
        if "lon" not in self.roles:
            raise CitytideError(f"{self.path} has neither shapes nor `lon` and `lat` columns.")
        return gpd.GeoDataFrame(frame, geometry=gpd.points_from_xy(frame["lon"], frame["lat"]), crs="EPSG:4326")

    def describe(self) -> Description:
        parser = self.parser
        found: dict[str, dict[str, None]] = {}
        for piece in self.pieces:
            details = piece.file.details
            if self.roles & TIMES:
                timestamps = piece.parser.timestamps
                details["time format"] = (
                    f"{timestamps.format or 'recognised from each value'}; {timestamps.zone} if no offset"
                )
            if self.roles & (COORDINATES | {"geometry"}):
                details["crs"] = piece.parser.crs[:60]
            for name, fact in details.items():
                found.setdefault(name, {})[fact] = None
        columns = {
            role: " + ".join(p if isinstance(p, str) else f"constant {p.value}" for p in _parts(parser, role))
            for role in parser.roles
        }
        first = next((piece.parser(rows[:3]) for piece in self.pieces for _, rows in piece.raw(brief=True)), None)
        sample = [{k: _shown(k, v, parser) for k, v in row.items()} for row in (first.to_pylist() if first else [])]
        files, rows = len({piece.path for piece in self.pieces}), sum(piece.rows for piece in self.pieces)
        return Description(
            files, rows, {name: " or ".join(details) for name, details in found.items()}, columns, sample
        )

    def fault(
        self, piece: Piece, chunk: Chunk, raw: pa.RecordBatch, parsed: pa.RecordBatch, strict: bool = False
    ) -> str | None:
        """The first fault of a chunk, if it has one."""
        needed = set(INPUTS[self.name].needed(self.roles)) - MAY_BE_EMPTY
        faults = []
        if chunk.malformed and chunk.first_malformed:
            faults.append(chunk.first_malformed())
        for role in piece.parser.roles:
            if parsed.column(role).null_count and (role in needed or strict):
                bad = to_numpy(parsed.column(role).is_null())
                columns = piece.parser.raw(raw, role if role in piece.parser.mapping else "geometry")
                if role not in needed:
                    bad = bad & ~_blank(columns[0]) if role in piece.parser.mapping else np.zeros_like(bad)
                if bad.any():
                    index = int(bad.argmax())
                    cells = [column[index : index + 1] for column in columns]
                    faults.append((index, f"{chunk.place_of(index)}: {self._explain(role, cells)}"))
        return f"{piece.path}, {min(faults, key=lambda fault: fault[0])[1]}" if faults else None

    def _explain(self, role: str, cells: list[pa.Array]) -> str:
        if any(_blank(cell)[0] for cell in cells[:2]):
            return f"`{role}` is empty"
        if role not in _EXPECTED:
            if matching(scalars.trimmed(cells[0]), "\ufffd")[0]:
                return f"`{role}` is not in the file's encoding (set `encoding`)"
            return f"`{role}` was saved as a rounded number and has lost digits (export ids as text)"
        if self.roles & PERSONAL or cells[0].type not in (pa.string(), pa.int64(), pa.float64()):
            return f"`{role}` is not {_EXPECTED[role]}"  # in a shifted row, any value may be an id
        text = " ".join(str(cell[0].as_py()) for cell in cells)
        return f"`{role}` is {text[:40]!r}, not {_EXPECTED[role]}"


def parse_batch(parser: Parser, raw: pa.RecordBatch, malformed: int = 0) -> Batch:
    rows = parser(raw)
    garbled = np.zeros(len(rows), bool)
    for x, y in POINTS:
        if x in parser.mapping and (rows[x].null_count or rows[y].null_count):
            given = ~(_blank(parser.raw(raw, x)[0]) | _blank(parser.raw(raw, y)[0]))
            garbled |= given & (to_numpy(rows[x].is_null()) | to_numpy(rows[y].is_null()))
    return Batch(rows, malformed, int(np.count_nonzero(garbled)))


def _blank(column: pa.Array) -> np.ndarray:
    if pa.types.is_floating(column.type):
        return np.isnan(to_numpy(column, np.nan))
    if column.type != pa.string():
        return to_numpy(column.is_null())
    return ~matching(scalars.trimmed(column), "(?s).")


def _parts(parser: Parser, role: str) -> tuple:
    return parser.mapping["geometry" if role in POINT and role not in parser.mapping else role]


def _shown(role: str, value: Any, parser: Parser) -> str:
    if value is None:
        return "(missing)"
    if role in PERSONAL:
        return "***"
    if role in TIMES and -(2**31) < value < 2**37:
        return datetime.fromtimestamp(value, ZoneInfo(parser.timestamps.zone)).isoformat(" ")
    if role == "day_type":
        return (*day_name, "working day", "weekend", "holiday")[value]
    if role == "geometry":
        import shapely

        return shapely.from_wkb(value).geom_type
    return f"{value:.5f}" if role in COORDINATES else str(value)
