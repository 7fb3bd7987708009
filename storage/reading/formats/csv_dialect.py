"""How a text table is laid out: its separator, its header and what stands above it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from citytide.conf.roles import plain_name

_SEPARATORS = "\t;|\x01, "  # commas and spaces also occur within values, so they come last
_HEAD_ROWS = 60
_VALUE = re.compile(r"[+-]?\d[\d.,:/ TZ+-]*$|.*\d{6}|[0-9a-fA-F-]{16,}$")  # a number, a time or an id

csv.field_size_limit(1 << 30)  # lines have a limit of their own
_plain = lru_cache(maxsize=4096)(plain_name)


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    names: tuple[str, ...]
    skipped_lines: int  # titles and the header
    header: str | None  # as it is written, since it recurs in files that were joined end to end
    padded: bool  # blanks follow the separators


def sniff(text: str, known: frozenset[str], header: list[str] | None, separator: str | None) -> CsvDialect | None:
    """The layout of a file that starts with `text`; None if it is blank. `known` holds the column names expected."""
    lines = list(islice(io.StringIO(text, newline=""), _HEAD_ROWS))
    candidates = [_Table(lines, mark, known) for mark in separator or [m for m in _SEPARATORS if m in text] or ","]
    table = max(candidates, key=lambda table: table.score(len(header or ())))
    if not table.rows:
        return None
    position = table.header_position(named=bool(header))
    body = table.rows[position + 1 :] if position is not None else table.rows[table.first_full :]
    width = _usual([len(row.cells) for row in body]) if body else 0
    if position is None:
        names, skipped, line = list(header or [""] * width), body[0].first_line, None
    else:
        row = table.rows[position]
        names, skipped, line = list(header or row.cells), row.next_line, lines[row.first_line].rstrip("\r\n")
    while len(names) > width > 0 and not names[-1]:  # a separator ends the header alone
        names.pop()
    if not any(any(row.cells[len(names) :]) for row in body if len(row.cells) == width):  # or the rows alone
        names += [""] * (width - len(names))
    mark = table.separator
    padded = any(re.search(r"^ |  | \r?$" if mark == " " else re.escape(mark) + ' +"', x) for x in lines[skipped:])
    return CsvDialect(mark, _distinct(names), skipped, line, padded)


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    first_line: int
    next_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_values(self) -> bool:
        return any(map(_VALUE.match, self.cells))


class _Table:
    """The head of a file as one separator splits it."""

    def __init__(self, lines: list[str], separator: str, known: frozenset[str]) -> None:
        self.separator = separator
        self.rows = []
        reader = csv.reader(
            map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
        )
        first = 0
        for cells in reader:
            row = _Row([cell.strip() for cell in cells], first, reader.line_num)
            first = reader.line_num
            if row.filled:
                self.rows.append(row)
        self.width = _usual([len(row.cells) for row in self.rows])
        self.matches = [len({_plain(c) for c in row.cells if not c[:1].isdigit()} & known) for row in self.rows]
        filled = _usual([row.filled for row in self.rows])
        full = (i for i, row in enumerate(self.rows) if len(row.cells) >= self.width and row.filled * 2 > filled)
        self.first_full = next(full, 0)

    def score(self, width: int) -> tuple[bool, bool, int, bool]:
        steady = self.width > 1 and sum(len(row.cells) == self.width for row in self.rows) * 2 > len(self.rows)
        named = max((n for n, row in zip(self.matches, self.rows, strict=True) if len(row.cells) > 1), default=0)
        if self.separator == " " and not steady:  # the words of a title, or of names
            named = 0
        return steady and self.width == width, named > 1, named if steady else 0, steady

    def header_position(self, named: bool) -> int | None:
        """The row with the most expected names; failing that, the first full row if it holds only words."""
        best = max(range(len(self.rows)), key=lambda i: (self.matches[i], len(self.rows[i].cells) == self.width))
        row, first = self.rows[best], self.rows[self.first_full]
        if self.matches[best] > 1 or (self.matches[best] and best <= self.first_full and not row.has_values):
            return best
        below = self.rows[self.first_full + 1 :]
        if first.has_values or (named and not (below and all(row.has_values for row in below))):
            return best if self.matches[best] and best == self.first_full and not named else None
        return self.first_full


def _usual(counts: list[int]) -> int:
    return max(Counter(counts).items(), key=lambda item: item[::-1], default=(0, 0))[0]


def _distinct(names: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    distinct = []
    for position, name in enumerate(names, 1):
        name = name or f"column_{position}"
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)
