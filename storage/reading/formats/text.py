"""Delimited text, read in blocks of whole lines. A clean block costs one call to Arrow; others are tidied first."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from citytide.conf.errors import CitytideError
from citytide.storage.reading.formats.compression import WORKBOOK, encoding_of, is_wide, open_stream
from citytide.storage.reading.formats.csv_dialect import CsvDialect
from citytide.storage.reading.formats.files import READ_ERRORS, Chunk, Span, reading, unreadable
from citytide.storage.reading.values.arrays import strings

BLOCK_BYTES = 3 << 20
BRIEF_BYTES = 1 << 17
MAX_RECORD_BYTES = 1 << 20
MAX_LINE_BYTES = 64 << 20  # other inputs may hold a detailed outline as WKT
_NULLS = ["", "NULL", "null", "\\N", "NaN", "nan", "N/A", "#N/A"]
_STRAY_QUOTE = r'(?m)^[^"\n]*("[^"\n]*"[^"\n]*)*"[^"\n]*$'
_ONE_CELL = r'(?m)^("[^"\n]*"|[^{}"\n]+)$'  # and no blank line

Bytes = bytes | bytearray


@dataclass(frozen=True)
class TextFile:
    path: str
    packing: str | None
    member: str | None
    encoding: str | None  # None: the head is ASCII
    timezone: str  # tells the code page
    dialect: CsvDialect
    records: bool  # a row to a line: a quote that stays open spoils its own line only
    least_columns: int | None  # where rows may stop early, as in a table of corners with a square among its hexagons
    crs: None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.dialect.names

    @property
    def details(self) -> dict[str, str]:
        if self.packing == WORKBOOK:
            return {"format": "workbook", "sheet": str(self.member)}
        separator = {"\t": "tab", " ": "space", "\x01": "^A"}.get(self.dialect.separator, self.dialect.separator)
        packing = f" ({self.packing})" if self.packing else ""
        return {"format": f"text{packing}", "encoding": self.encoding or "utf-8", "separator": separator}

    def chunks(self, span: Span, columns: list[str], hints: dict[str, pa.DataType], brief: bool) -> Iterator[Chunk]:
        setbacks = 0  # blocks in a row that were not clean
        for offset, block in self._blocks(span, BRIEF_BYTES if brief else BLOCK_BYTES):
            line_at = partial(self._line_at, offset)
            hopeful = self.records and not self.dialect.padded and (setbacks < 3 or setbacks % 8 == 0)
            rows = self._parse_clean(block, columns, hints) if hopeful else None
            setbacks = 0 if rows is not None else setbacks + 1
            if rows is None:
                yield self._parse_carefully(block, columns, line_at)
            else:
                yield Chunk(rows, partial(self._place_of, block, line_at))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.path), open_stream(self.path, self.packing, self.member) as stream:
            if is_wide(self.encoding):
                stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.encoding, "utf-8")
            yield stream

    def _blocks(self, span: Span, most: int) -> Iterator[tuple[int, bytearray]]:
        """The lines that start within the span, in blocks, each with its offset."""
        limit = MAX_RECORD_BYTES if self.records else MAX_LINE_BYTES
        size = min(most, BRIEF_BYTES) if self.records else most  # and grows, so that small files take small buffers
        with self._open() as stream:
            offset, rest, first = max(span.start - 1, 0), bytearray(), True
            if offset:
                stream.seek(offset)
            while span.stop is None or offset < span.stop:
                wanted = size if span.stop is None else min(size, max(span.stop - offset - len(rest), BRIEF_BYTES))
                data = bytearray(len(rest) + max(wanted, len(rest)))  # filled and trimmed in place, never copied
                data[: len(rest)] = rest
                try:
                    fresh = stream.readinto(memoryview(data)[len(rest) :])
                except READ_ERRORS as error:
                    raise unreadable(f"{self.path}, after line {self._line_at(1 << 62) - 1}", error) from None
                del data[len(rest) + fresh :]
                self._check_lengths(data, offset, limit)
                end = self._last_break(data) if fresh else len(data)
                if span.stop is not None:
                    end = data.find(b"\n", max(span.stop - 1 - offset, 0)) + 1 or end
                start = 0
                if first and end:
                    start, first = data.find(b"\n") + 1 or end if span.start else self._after_header(data), False
                end = max(start, end)
                rest = data[end:]
                del data[end:], data[:start]
                if data:
                    yield offset + start, data
                if not fresh:
                    return
                offset, size = offset + end, min(size * 4, most) if fresh >= size else size

    def _after_header(self, data: bytearray) -> int:
        breaks = list(islice(re.finditer(rb"\r\n|\r|\n|\Z", data), self.dialect.skipped_lines))
        return breaks[-1].end() if breaks else 3 * data.startswith(codecs.BOM_UTF8)

    def _last_break(self, data: bytearray) -> int:
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if not self.records and data.count(b'"', 0, end) % 2:  # perhaps within a value: wait for more
            return 0 if len(data) < MAX_LINE_BYTES else end
        return end

    def _check_lengths(self, data: bytearray, offset: int, limit: int) -> None:
        start = 0
        while len(data) - start > limit:
            window = (start, start + limit + 1)
            if not (after := data.rfind(b"\n", *window) + 1 or data.rfind(b"\r", *window) + 1):
                raise CitytideError(
                    f"{self.path}, line {self._line_at(offset + start)}: longer than the limit of {limit >> 20} MB. "
                    "Check that the file is a table with a row on each line."
                )
            start = after

    def _line_at(self, offset: int) -> int:
        """The number of the line at that offset, or of the last that can be read."""
        feeds = returns = 0
        with self._open() as stream:
            try:
                while offset > 0 and (data := stream.read(min(offset, BRIEF_BYTES))):
                    feeds, returns, offset = feeds + data.count(b"\n"), returns + data.count(b"\r"), offset - len(data)
            except READ_ERRORS:
                pass
        return 1 + (feeds or returns)

    def _parse(
        self, block: Bytes, columns: list[str], hints: dict[str, pa.DataType], on_malformed: Any = None
    ) -> pa.RecordBatch:
        columns = columns or [self.names[0]]
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self.names),
            arrow_csv.ParseOptions(delimiter=self.dialect.separator, invalid_row_handler=on_malformed),
            arrow_csv.ConvertOptions(
                column_types={name: hints.get(name, pa.string()) for name in columns},
                include_columns=columns,
                null_values=_NULLS,
                strings_can_be_null=True,
            ),
        )
        arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return pa.RecordBatch.from_arrays(arrays, names=columns)

    def _parse_clean(self, block: Bytes, columns: list[str], hints: dict[str, pa.DataType]) -> pa.RecordBatch | None:
        if len(block) < BRIEF_BYTES and self.dialect.header and self.dialect.header.encode() in block:
            return None
        if len(block) > 2 * BRIEF_BYTES and columns:  # a small file would not repay loading the compiled decoder
            from citytide.storage.reading.formats.fast_csv import parse_plain

            types = {name: hints.get(name, pa.string()) for name in columns}
            if (rows := parse_plain(block, self.dialect.separator, self.names, types)) is not None:
                return rows
        if self.encoding not in (None, "utf-8") and not block.isascii():
            block = self._as_utf8(block)
        try:
            rows = self._parse(block, columns, hints)
        except pa.ArrowInvalid:
            return None
        if all(column.null_count for column in rows.columns):  # there may be rows of bare separators
            return None
        return None if b'"' in block and len(rows) != block.count(b"\n") else rows

    def _as_utf8(self, block: Bytes) -> Bytes:
        if block.isascii() or is_wide(self.encoding):
            return block
        return block.decode(self.encoding or encoding_of(bytes(block), self.timezone) or "utf-8", "replace").encode()

    def _tidy(self, block: Bytes) -> bytes:
        """Blank the lines that hold no row, and keep every line in its place."""
        separator = rf"\x{ord(self.dialect.separator):02x}"
        header = rf"|\x{{feff}}?{re.escape(self.dialect.header)}" if self.dialect.header else ""
        block = self._as_utf8(block)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        rules = [(rf'(?m)^(?:(?:[ \t\x1a{separator}]|"")+|(?:#|```)[^{separator}\n]*{header})$', "")]
        if self.dialect.padded:
            rules += [("(?m)^ +| +$", ""), (f"{separator} +", self.dialect.separator.replace("\\", "\\\\"))]
        if self.records and b'"' in block:
            rules.append((_STRAY_QUOTE, "?"))
        if self.least_columns:
            cell, width = rf'(?:"[^"\n]*"|[^{separator}"\n]*)', len(self.names)
            for kept in range(self.least_columns, min(width, 100)):
                row = rf"(?m)^({cell}(?:{separator}{cell}){{{kept - 1}}})$" if kept > 1 else _ONE_CELL.format(separator)
                rules.append((row, r"\1" + self.dialect.separator * (width - kept)))
        text = strings([bytes(block)])
        for pattern, replacement in rules:
            text = pc.replace_substring_regex(text, pattern, replacement)
        return text[0].as_buffer().to_pybytes()

    def _parse_carefully(self, block: Bytes, columns: list[str], line_at: Callable[[], int]) -> Chunk:
        tidy = self._tidy(block)
        malformed = 0

        def skip(row: Any) -> str:
            nonlocal malformed
            malformed += 1
            return "skip"

        rows = self._parse(tidy + b"\n", columns, {}, skip)
        cut_short = malformed and not tidy.endswith(b"\n") and self.records
        if cut_short or (not self.records and tidy.count(b'"') % 2):
            self._check_ending(tidy, line_at)
        place_of = partial(self._place_of, block, line_at)
        return Chunk(rows, place_of, malformed, partial(self._first_malformed, block, line_at))

    def _check_ending(self, tidy: bytes, line_at: Callable[[], int]) -> None:
        *_, (line, cells) = self._rows(tidy + b"\n")
        if self.records and 1 < len(cells) < len(self.names):
            raise CitytideError(
                f"{self.path}, line {line_at() + line}: the file ends in the middle of a row, so it is truncated. "
                "Copy it again, or remove that line."
            )
        if cells[-1].endswith("\n"):
            raise CitytideError(f"{self.path}, line {line_at() + line}: a quote opens and never closes. Close it.")

    def _rows(self, tidy: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row of a block after how many lines it starts. Slow: for messages only."""
        reader = csv.reader(io.StringIO(tidy.decode(errors="replace"), newline=""), delimiter=self.dialect.separator)
        line = 0
        for cells in reader:
            if cells:
                yield line, cells
            line = reader.line_num

    def _place_of(self, block: Bytes, line_at: Callable[[], int], index: int) -> str:
        lines = (line for line, cells in self._rows(self._tidy(block)) if len(cells) == len(self.names))
        return f"{'row' if self.packing == WORKBOOK else 'line'} {line_at() + next(islice(lines, index, None), 0)}"

    def _first_malformed(self, block: Bytes, line_at: Callable[[], int]) -> tuple[int, str]:
        for index, (line, cells) in enumerate(self._rows(self._tidy(block))):
            if len(cells) != len(self.names):
                found = (
                    "a quote that never closes" if cells == ["?"] else f"{len(cells)} column{'s' * (len(cells) > 1)}"
                )
                return index, f"line {line_at() + line}: {found}, where rows have {len(self.names)} columns"
        return 0, f"after line {line_at()}: a line cannot be split into {len(self.names)} columns"
