"""What the readers of all formats share."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple, Protocol
from urllib.parse import unquote

import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.storage.reading.listing import filesystem_of

READ_ERRORS = (OSError, EOFError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error, UnicodeError)
_COMPRESSED = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".xz", ".lz4", ".zip", ".snappy")


class Span(NamedTuple):
    """Bytes of text, or row groups, that can be read alone."""

    start: int
    stop: int | None  # None: to the end
    rows: int


@dataclass(frozen=True)
class Chunk:
    rows: pa.RecordBatch
    place_of: Callable[[int], str]  # "line 7" for a row's index; may be slow
    malformed: int = 0
    first_malformed: Callable[[], tuple[int, str]] | None = None  # how many rows precede it, and what is wrong where


class File(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def crs(self) -> str | None: ...
    @property
    def details(self) -> dict[str, str]:
        """Format, encoding and the like, for people."""

    def chunks(self, span: Span, columns: list[str], hints: dict[str, pa.DataType], brief: bool) -> Iterator[Chunk]:
        """The rows of a span, with at least those columns. `brief` asks for small chunks, to sample from."""


def open_file(path: str) -> pa.NativeFile:
    if "://" not in path:
        return pa.OSFile(path)
    filesystem, inner = filesystem_of(path)
    return filesystem.open_input_file(inner)


def unreadable(where: str, error: Exception) -> CitytideError:
    if isinstance(error, PermissionError | FileNotFoundError) or "AWS Error" in str(error):
        return CitytideError(f"{where} cannot be opened: {error}. Check the path and your access to it.")
    reason = error.reason if isinstance(error, UnicodeDecodeError) else str(error).partition("\n")[0].rstrip(".")
    return CitytideError(f"{where}: the file is truncated or corrupt ({reason}). Copy it again, or remove it.")


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise unreadable(path, error) from None


def path_columns(path: str) -> dict[str, str | None]:
    """The columns that a file has by its place: hive partition keys, and `$file`."""
    file = PurePosixPath(path)
    pairs = (folder.partition("=") for folder in file.parent.parts if "=" in folder)
    columns = {unquote(key): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, _, text in pairs}
    while file.suffix.lower() in _COMPRESSED:
        file = file.with_suffix("")
    return columns | {"$file": file.stem if file.suffix[1:].isalpha() else file.name}  # 12 in cab.12 is no extension
