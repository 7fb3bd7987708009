"""Files that hold the same rows as another of their input, under any name, packing or format."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from citytide.conf.roles import INPUTS
from citytide.storage.reading.values.arrays import string_buffers, strings
from citytide.storage.reading.values.scalars import as_text

if TYPE_CHECKING:
    from citytide.storage.reading.source import Piece

# What browsers and file managers add to a copy's name.
_COPY = re.compile(r"( ?\(\d+\)|[ _-]+(copy|副本|コピー|복사본|kopie|copie|copia)( \d+)?)+(?=\.|$)", re.IGNORECASE)


def find_repeats(name: str, pieces: "list[Piece]") -> dict[str, str]:
    """The path of each repeat, with that of the file which counts. Only files that begin alike are read through."""
    files = {path: list(own) for path, own in groupby(pieces, lambda piece: piece.path)}
    groups = [list(files)] if len(files) > 1 else []
    if INPUTS[name].is_traces:  # too many to look into each, and repeated records are set aside anyway
        by_size, by_name = _split(groups, lambda path: sum(p.rows for p in files[path])), _split(groups, _bare_path)
        groups = [sorted({path for group in (*by_size, *by_name) for path in group})]
    for first_row in (True, False):
        groups = _split(groups, lambda path: _digest(files[path], first_row))  # noqa: B023
    ranked = (sorted(group, key=lambda path: (len(path), path)) for group in groups)
    return {path: kept for kept, *others in ranked for path in others}


def _split(groups: Iterable[list[str]], key: Callable[[str], Hashable]) -> list[list[str]]:
    """Into those with equal keys, leaving out each that is alone."""
    found = defaultdict(list)
    for number, group in enumerate(groups):
        for path in group:
            found[number, key(path)].append(path)
    return [group for group in found.values() if len(group) > 1]


def _bare_path(path: str) -> str:
    return _COPY.sub("", path.removesuffix("".join(PurePosixPath(path).suffixes)))


def _digest(pieces: "list[Piece]", first_row: bool) -> tuple:
    """Of the parsed values, whatever their types and batches. A file's name counts where it stands for a column."""
    parser = pieces[0].parser
    from_name = {role for role, parts in parser.mapping.items() if "$file" in parts}
    hashes = {role: (hashlib.sha256(), hashlib.sha256()) for role in parser.roles if role not in from_name}
    for _, raw in (chunk for piece in pieces for chunk in piece.raw(brief=first_row) if len(chunk[1])):
        rows = parser(raw[:1] if first_row else raw)
        for role, (values, lengths) in hashes.items():
            offsets, data = string_buffers(_filled(as_text(rows[role])))
            values.update(data.data)
            lengths.update(np.diff(offsets).data)
        if first_row:
            break
    name = _COPY.sub("", PurePosixPath(pieces[0].path).name.partition(".")[0]) if from_name else ""
    return name, *(part.digest() for pair in hashes.values() for part in pair)


def _filled(texts: pa.Array) -> pa.Array:
    return texts.fill_null(strings([""])[0]) if texts.null_count else texts


def name_repeats(repeats: dict[str, str]) -> str:
    path, kept = min(repeats.items())
    more = f", and {len(repeats) - 1:,} more files repeat others" if len(repeats) > 1 else ""
    return f"left out: {path} holds the same rows as {kept}{more}"
