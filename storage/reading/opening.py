"""Open an input on the driver: find its files, map their columns, and settle how they are read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Input
from citytide.conf.roles import INPUTS, RECORD_INPUTS, TIMES, plain_name
from citytide.conf.settings import Config
from citytide.storage.reading import inference
from citytide.storage.reading.formats.detection import open_any
from citytide.storage.reading.formats.files import File, Span, path_columns
from citytide.storage.reading.listing import SIDECARS, InputFile, list_files
from citytide.storage.reading.mapping import WantedColumns, date_column, map_columns, roles_of
from citytide.storage.reading.parser import Fixed, Mapping, Parser
from citytide.storage.reading.source import Piece, Source
from citytide.storage.reading.values.arrays import decoded
from citytide.storage.reading.values.scalars import as_text
from citytide.storage.reading.values.timestamps import TimestampParser

_PIECES_SAMPLED = 4
_PIECES_SEARCHED_FOR_A_DATE = 32


def open_input(config: Config, name: str) -> Source:
    """The input of that name, checked from the heads and footers of its files."""
    given = config.input(name)
    if given is None or not given.path:
        raise CitytideError(f"The configuration gives no `path` for {name}.")
    request = WantedColumns.of(name, dict(given.columns), config.regions.id)
    known = request.known_names | {plain_name(column) for column in given.header or ()}
    # Files that look alike share one parser, which a few of them settle.
    groups: dict[tuple, list[tuple[File, list[Span]]]] = {}
    for entry in _data_files(list_files(given.path)):
        if opened := open_any(entry, given, known, name, config.timezone):
            file = opened[0]
            kind = (file.names, tuple(path_columns(file.path)), file.crs, file.details.get("separator"))
            groups.setdefault(kind, []).append(opened)
    if not groups:
        raise CitytideError(f"{given.path} is empty. Give {name} a file with rows.")
    firsts = [group[0][0] for group in groups.values()]
    mappings = [_map_file(request, file) for file in firsts]
    roles = _shared_roles(name, firsts, mappings)
    parsers, pieces = [], []
    for group, first, mapping in zip(groups.values(), firsts, mappings, strict=True):
        absent: Mapping = {role: (Fixed(None),) for role in roles if role not in roles_of(name, mapping)}
        parser = _parser(config, given, name, roles, mapping | absent, first.crs, first.path)
        parsers.append(_settle_files(parser, group, config.timezone))
        pieces += [Piece(file, span, parsers[-1]) for file, spans in group for span in spans]
    if len(pieces) > 1 and "$row" in parsers[0].columns:
        raise CitytideError(f"{given.path}: $row numbers the rows of one small file. Name a column of ids instead.")
    pieces.sort(key=lambda piece: (piece.path, piece.span.start))
    return Source(name, given.path, frozenset(roles), pieces, parsers[0])


def open_batches(config: Config, name: str, sample: pa.RecordBatch, columns: dict[str, Any] | None = None) -> Parser:
    """A picklable function that parses batches shaped like `sample`, for rows that only Spark can read.

    Its `roles` are the columns that it gives, and its `columns` those that it needs.
    """
    given = config.input(name) or Input(table="the DataFrame")
    where = given.table or f"the {name} rows"
    chosen = given.columns if columns is None else Input(table=where, columns=columns).columns
    mapping = map_columns(WantedColumns.of(name, dict(chosen), config.regions.id), where, sample.schema.names)
    parser = _parser(config, given, name, roles_of(name, mapping), mapping, None, where)
    return _settle(parser, sample, (), None, config.timezone, where)


def _data_files(entries: list[InputFile]) -> list[InputFile]:
    shapefiles = {entry.path[:-4] for entry in entries if entry.path.lower().endswith(".shp")}
    sidecars = {stem + case for stem in shapefiles for suffix in SIDECARS for case in (suffix, suffix.upper())}
    for entry in entries:
        if not entry.size and entry.path.lower().endswith((".parquet", ".gz", ".zst", ".bz2", ".shp", ".xlsx", ".zip")):
            raise CitytideError(f"{entry.path} has no bytes at all, so it is truncated. Copy it again, or remove it.")
    return [entry for entry in entries if entry.path not in sidecars]


def _map_file(request: WantedColumns, file: File) -> Mapping:
    request = replace(request, shapes=getattr(file, "geometry", None))
    return map_columns(request, file.path, file.names, [*path_columns(file.path), "$row"])


def _shared_roles(name: str, files: list[File], mappings: list[Mapping]) -> tuple[str, ...]:
    """Every role of any file. All files must have the ones that are needed."""
    present = [roles_of(name, mapping) for mapping in mappings]
    roles = tuple(role for role in INPUTS[name].all if any(role in own for own in present))
    for file, own in zip(files, present, strict=True):
        if missing := [role for role in INPUTS[name].needed(roles) if role not in own]:
            raise CitytideError(
                f"{file.path} has no column for {', '.join(missing)}, which other files of {name} have. "
                "Name under `columns` the roles that all of them share."
            )
    return roles


def _parser(
    config: Config, given: Input, name: str, roles: tuple[str, ...], mapping: Mapping, crs: str | None, where: str
) -> Parser:
    timestamps = TimestampParser(given.timezone or config.timezone, given.time_format)
    return Parser(name, roles, mapping, timestamps, inference.crs_named(given.crs or crs, where), given.decimal)


def _spread(pieces: Sequence[Piece], count: int) -> list[Piece]:
    return [pieces[i] for i in sorted({round(step * (len(pieces) - 1) / (count - 1)) for step in range(count)})]


def _settle_files(parser: Parser, group: list[tuple[File, list[Span]]], zone: str) -> Parser:
    pieces = [Piece(file, span, parser) for file, spans in group for span in spans]
    if not pieces:
        return parser
    first = pieces[0].file
    date = date_column([*first.names, *path_columns(first.path)]) if TIMES & set(parser.mapping) else None
    also = (date,) if date else ()
    brief = parser.name in RECORD_INPUTS
    heads = [rows for piece in _spread(pieces, _PIECES_SAMPLED) for _, rows in islice(piece.raw(brief, also), 1)]
    if not heads:
        return parser

    def more() -> Iterator[pa.RecordBatch]:
        for piece in _spread(pieces, _PIECES_SEARCHED_FOR_A_DATE):
            yield from (rows for _, rows in islice(piece.raw(False, also), max(8 // len(pieces), 1)))

    where = first.path if len(group) == 1 else f"{first.path} and {len(group) - 1} like it"
    return _settle(parser, _joined(heads), more(), first.details.get("separator"), zone, where)


def _joined(heads: list[pa.RecordBatch]) -> pa.RecordBatch:
    """One batch from the heads of several files, whose columns may differ in type."""
    columns = {}
    for name in heads[0].schema.names:
        parts = [decoded(head.column(name)) for head in heads]
        columns[name] = pa.concat_arrays(parts if len({p.type for p in parts}) == 1 else list(map(as_text, parts)))
    return pa.RecordBatch.from_arrays(list(columns.values()), names=list(columns))


def _settle(
    parser: Parser, sample: pa.RecordBatch, more: Iterable[pa.RecordBatch], separator: str | None, zone: str, where: str
) -> Parser:
    parser = inference.with_dates(parser, sample, sample.schema.names, where)
    parser = inference.settle_timestamps(parser, sample, more, where)
    parser = inference.settle_decimal(parser, sample, separator, where)
    inference.check_times_of_day(parser, sample, where)
    inference.check_places(parser, sample, zone, where)
    return inference.with_hints(parser, sample) if separator else parser
