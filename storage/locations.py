"""Files by path or by URI: the few operations that an output needs, alike on a disk and on any pyarrow file system."""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileSelector

from citytide.conf.errors import CitytideError
from citytide.storage.reading.formats.files import open_file
from citytide.storage.reading.listing import filesystem_of

TEMPORARY = re.compile(r"\.[0-9a-f]{32}-.+")
_OBJECT_STORES = ("s3", "gcs", "abfs")  # an object appears whole or not at all, and a rename is a copy


class Uri(str):
    """A URI that joins and splits like a Path."""

    def __truediv__(self, name: str) -> Uri:
        return Uri(f"{self}/{name}")

    @property
    def parent(self) -> Uri:
        return Uri(self.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem


Location = Path | Uri


def locate(given: str | Path) -> Location:
    text = str(given).removeprefix("file://")
    return Uri(text.rstrip("/")) if "://" in text else Path(text).expanduser().absolute()


def foreign(path: Location) -> CitytideError:
    return CitytideError(f"{path} exists and citytide did not write it. Move it, or choose another `output`.")


@contextmanager
def attempting(verb: str, path: Location) -> Iterator[None]:
    """Turns a storage fault into one line."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error).partition("\n")[0].rstrip(".")
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Free some space and run again; what was committed is kept."
        elif str(path).startswith("s3"):
            remedy = "Check the bucket, AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        else:
            remedy = "Check the path and your access to it."
        raise CitytideError(f"Cannot {verb} {path}: {reason}. {remedy}") from None


def each[T](action: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Many at once, for calls that mostly wait on a disk or a server."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(action, items))


def fetch(path: Location) -> bytes | None:
    """A whole file, or None where there is none."""
    with attempting("read", path), suppress(FileNotFoundError, NotADirectoryError), open_file(str(path)) as file:
        return file.read()
    return None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary(path)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _temporary(path: Any) -> Any:
    return path.parent / f".{uuid.uuid4().hex}-{path.name}"


def put(path: Location, content: bytes | pa.Buffer, durable: bool = True, mode: int = 0o666) -> None:
    """Write a file so that nobody sees part of it. Unless `durable`, it has only set out for the disk."""
    with attempting("write", path):
        if isinstance(path, Uri):
            return _upload(path, content)
        with replacing(path) as temporary:
            temporary.touch(mode)
            with temporary.open("ab") as file:
                file.write(content)
                file.flush()
                if durable:
                    os.fsync(file)
                elif hasattr(os, "posix_fadvise"):  # starts the write-back, so that a later sync has little to do
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if durable:
            sync(path.parent)


def _upload(uri: Uri, content: bytes | pa.Buffer) -> None:
    filesystem, path = filesystem_of(uri)
    first = path
    if filesystem.type_name not in _OBJECT_STORES:
        filesystem.create_dir(path.rpartition("/")[0])
        first = filesystem_of(_temporary(uri))[1]
    with filesystem.open_output_stream(first, compression=None) as stream:
        stream.write(content)
    if first != path:
        filesystem.move(first, path)


def sync(path: Path) -> None:
    """Wait until a file, or the names in a folder, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network mounts cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def remove(path: Location) -> None:
    with attempting("delete", path), suppress(FileNotFoundError):
        if isinstance(path, Path):
            return path.unlink()
        filesystem, inner = filesystem_of(path)
        filesystem.delete_file(inner)


def children(folder: Location) -> dict[str, float]:
    """The names in a folder, each with the time of its last change by the store's own clock."""
    with attempting("list", folder):
        if isinstance(folder, Uri):
            return {info.base_name: (info.mtime_ns or 0) / 1e9 for info in _listed(folder, False).values()}
        found = {}
        for path in folder.iterdir() if folder.is_dir() else ():
            with suppress(FileNotFoundError):
                found[path.name] = path.lstat().st_mtime
        return found


def files_under(folder: Location) -> set[str]:
    return set(sizes_under(folder))


def sizes_under(folder: Location) -> dict[str, int]:
    """By their paths within the folder. Links in it count as files, and are not followed."""
    with attempting("list", folder):
        if isinstance(folder, Uri):
            return {name: info.size for name, info in _listed(folder, True).items() if info.is_file}
        return dict(_walk(str(folder), "")) if folder.is_dir() else {}


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, int]]:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        else:
            with suppress(FileNotFoundError):  # a task's temporary file
                yield prefix + entry.name, entry.stat(follow_symlinks=False).st_size


def _listed(folder: Uri, recursive: bool) -> dict[str, Any]:
    filesystem, path = filesystem_of(folder)
    found = filesystem.get_file_info(FileSelector(path, allow_not_found=True, recursive=recursive))
    return {info.path.partition(f"{path}/")[2]: info for info in found}


def prune(folder: Location) -> None:
    """Remove the folder and those within it, as far as they hold no file."""
    if isinstance(folder, Path):
        for inner, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                Path(inner).rmdir()
    elif not files_under(folder):
        filesystem, path = filesystem_of(folder)
        with suppress(OSError):
            filesystem.delete_dir(path)
