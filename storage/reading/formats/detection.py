"""Tell a file's format from its first bytes, and split it into spans."""

import re
import zipfile
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Input
from citytide.conf.roles import INPUTS, RECORD_INPUTS, plain_name
from citytide.storage.reading.formats import text, vector
from citytide.storage.reading.formats.columnar import open_orc, open_parquet
from citytide.storage.reading.formats.compression import (
    CODECS,
    WORKBOOK,
    encoding_of,
    is_wide,
    members,
    open_stream,
    open_workbook,
)
from citytide.storage.reading.formats.csv_dialect import sniff
from citytide.storage.reading.formats.files import READ_ERRORS, File, Span, open_file, reading
from citytide.storage.reading.listing import InputFile

PIECE_BYTES = 64 << 20
_HEAD_BYTES = 1 << 15
_USUAL_COMPRESSION = 4
_VECTORS = {b"\0\0\x27\x0a": vector.SHAPEFILE, b"SQLite format 3": "GeoPackage", b"fgb\x03": "FlatGeobuf"}

Opened = tuple[File, list[Span]] | None  # None: the file is blank


def open_any(entry: InputFile, given: Input, known: frozenset[str], name: str, zone: str) -> Opened:
    path, member = entry.path, None
    with reading(path):
        with open_file(path) as source:
            magic = source.read(16)
            if magic.startswith(b"PAR1"):
                return open_parquet(path, source)
            if magic.startswith(b"ORC") and not magic.decode("latin-1")[:8].isprintable():
                return open_orc(path, source)
            packing = next((codec for start, codec in CODECS.items() if magic.startswith(start)), None)
            if magic.startswith(b"\xd0\xcf\x11\xe0"):
                packing = WORKBOOK
            elif magic.startswith(b"PK\x03\x04"):
                packing, member = _zip_content(path, zipfile.ZipFile(source), given.layer)
        if packing == WORKBOOK:
            return _open_sheet(entry, given, known, name, zone)
        head, whole = _head(path, packing, member, _HEAD_BYTES if name in RECORD_INPUTS else 1 << 20)
    kind = next((kind for start, kind in _VECTORS.items() if head.startswith(start)), None)
    if re.match(rb'[\xef\xbb\xbf\xff\xfe\s]*\{\s*"', head[:200].replace(b"\0", b"")):
        kind = vector.GEOJSON
    if kind := kind or ("KML" if (member or path).lower().endswith(".kml") else None):
        file = vector.VectorFile(path, kind, zone, packing, member, given.encoding, given.layer)
        return vector.open_vector(file, has_crs=bool(given.crs))
    return _open_text(entry, packing, member, head, whole, given, known, name, zone)


def _zip_content(path: str, archive: zipfile.ZipFile, wanted: str | None) -> tuple[str, str | None]:
    names = members(archive)
    if "[Content_Types].xml" in names or "mimetype" in names:
        return WORKBOOK, None
    layers = [name for name in names if PurePosixPath(name).suffix.lower() in vector.SUFFIXES]
    only_one = len(layers or names) == 1  # then `layer` means a layer within it
    return "zip", vector.choose(path, "file", layers or names, None if only_one else wanted)


def _head(path: str, packing: str | None, member: str | None, size: int) -> tuple[bytes, bool]:
    """The start of the unpacked file, and whether that is all of it."""
    head = b""
    with open_stream(path, packing, member) as stream:
        while True:
            head += (fresh := stream.read(size))
            if len(fresh) < size:
                return head, True
            if head.count(b"\n") > 2 or head.count(b"\r") > 2 or len(head) > text.MAX_RECORD_BYTES:
                return head, False


def _open_sheet(entry: InputFile, given: Input, known: frozenset[str], name: str, zone: str) -> Opened:
    """Of several sheets, take the one that has the most expected names."""
    with open_workbook(entry.path) as workbook:
        sheet_of = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        tops = {tab: sheet_of(tab).to_python(nrows=60) for tab in workbook.sheet_names}
    scores = {tab: len({plain_name(str(c)) for row in top for c in row} & known) for tab, top in tops.items() if top}
    sheets = [tab for tab, score in scores.items() if given.layer or score == max(scores.values())]
    sheet = vector.choose(entry.path, "sheet", sheets, given.layer)
    with open_stream(entry.path, WORKBOOK, sheet) as stream:
        data = stream.read()
    as_written = given.model_copy(update={"encoding": "utf-8", "separator": ","})
    return _open_text(entry, WORKBOOK, sheet, data, True, as_written, known, name, zone)


def _open_text(
    entry: InputFile,
    packing: str | None,
    member: str | None,
    head: bytes,
    whole: bool,
    given: Input,
    known: frozenset[str],
    name: str,
    zone: str,
) -> Opened:
    if not whole and b"\0" not in head:
        head = head[: head.rfind(b"\n") + 1 or head.rfind(b"\r") + 1 or None]  # not within a character
    encoding = given.encoding or encoding_of(head, zone)
    start = head.decode(encoding or "utf-8", "replace").removeprefix("\ufeff")
    if "\0" in start[:1000] or start.lstrip().startswith(("<?xml", "<!", "<html", "%PDF", "[{", "[\n")):
        raise CitytideError(
            f"{entry.path} is not in a format that citytide reads. Save it as CSV, Parquet, xlsx, GeoJSON or a "
            "GeoPackage, or leave it out with a glob such as *.csv."
        )
    dialect = sniff(start, known, given.header, given.separator)
    if dialect is None:
        return None
    records = name in RECORD_INPUTS
    least_columns = 7 if "geometry" in INPUTS[name].required else None  # an id and three corners
    file = text.TextFile(entry.path, packing, member, encoding, zone, dialect, records, least_columns)
    lines = max(start.count("\n"), start.count("\r")) + (not start.endswith(("\n", "\r")))
    if whole:
        return file, [Span(0, None, max(lines - dialect.skipped_lines, 0))]
    rows_per_byte = lines / len(head)
    if packing or is_wide(encoding) or b"\n" not in head or (not records and b'"' in head):
        return file, [Span(0, None, round(_unpacked_bytes(entry, packing) * rows_per_byte))]
    count = max(round(entry.size / PIECE_BYTES), 1)
    edges = [entry.size * index // count for index in range(count)]
    rows = round(entry.size / count * rows_per_byte)
    return file, [Span(first, stop, rows) for first, stop in zip(edges, [*edges[1:], None], strict=True)]


def _unpacked_bytes(entry: InputFile, packing: str | None) -> float:
    """Large files are measured by how far their first megabytes reach into them."""
    if packing not in ("gzip", "bz2", "zstd", "lz4") or entry.size < 1 << 22:
        return entry.size * (_USUAL_COMPRESSION if packing else 1)
    with reading(entry.path), open_file(entry.path) as source:
        stream, unpacked = pa.CompressedInputStream(pa.BufferReader(source.read(1 << 19)), packing), 0
    try:
        while fresh := len(stream.read(1 << 16)):
            unpacked += fresh
    except READ_ERRORS:  # the sample ends in mid-stream
        pass
    return entry.size * max(unpacked / (1 << 19), 1)
