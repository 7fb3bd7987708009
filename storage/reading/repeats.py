"""Files that hold the same rows as another of their input, under any name, packing or format."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby, islice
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


def find_repeats(name: str, pieces: list[Piece]) -> dict[str, str]:
    """The path of each repeat, with that of the file which counts. Of large inputs, only files that begin alike."""
    files = {path: list(own) for path, own in groupby(pieces, lambda piece: piece.path)}
    groups = [list(files)] if len(files) > 1 else []
    if INPUTS[name].is_traces:  # too many to look into each, and repeated records are set aside anyway
        by_size, by_name = _split(groups, lambda path: sum(p.rows for p in files[path])), _split(groups, _bare_path)
        groups = [sorted({path for group in (*by_size, *by_name) for path in group})]
    if INPUTS[name].is_large:
        for first_row in (True, False):
            groups = _split(groups, lambda path: _digest(files[path], first_row))  # noqa: B023
    else:
        groups = _split(groups, lambda path: _digest(files[path], in_any_order=True))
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


def _digest(pieces: list[Piece], first_row: bool = False, in_any_order: bool = False) -> tuple:
    """Of the parsed values, whatever their types and batches. A file's name counts where it stands for a column."""
    parser = pieces[0].parser
    from_name = {role for role, parts in parser.mapping.items() if "$file" in parts}
    hashes = {role: (hashlib.sha256(), hashlib.sha256()) for role in parser.roles if role not in from_name}
    raws = (raw for piece in pieces for _, raw in piece.raw(brief=first_row) if len(raw))
    parsed = (parser(raw[:1]) for raw in islice(raws, 1)) if first_row else map(parser, raws)
    texts: Iterable[pa.RecordBatch] = (
        pa.record_batch({role: _filled(as_text(rows[role])) for role in hashes}) for rows in parsed
    )
    if in_any_order and (texts := list(texts)):
        texts = pa.Table.from_batches(texts).sort_by([(role, "ascending") for role in hashes]).to_batches()
    for rows in texts:
        for role, (values, lengths) in hashes.items():
            offsets, data = string_buffers(rows[role])
            values.update(data.data)
            lengths.update(np.diff(offsets).data)
    name = _COPY.sub("", PurePosixPath(pieces[0].path).name.partition(".")[0]) if from_name else ""
    return name, *(part.digest() for pair in hashes.values() for part in pair)


def _filled(texts: pa.Array) -> pa.Array:
    return texts.fill_null(strings([""])[0]) if texts.null_count else texts


def name_repeats(repeats: dict[str, str]) -> str:
    path, kept = min(repeats.items())
    more = f", and {len(repeats) - 1:,} more files repeat others" if len(repeats) > 1 else ""
    return f"left out: {path} holds the same rows as {kept}{more}"
