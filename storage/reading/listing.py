"""The files that a path, folder, glob or URI stands for."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from citytide.conf.errors import CitytideError

SIDECARS = (".dbf", ".shx", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj", ".qmd", ".shp.xml")
S3_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_EC2_METADATA_DISABLED",
)
_NOT_DATA = re.compile(
    r"[.]|_[^=]*$|~\$|readme(\.\w+)?$|thumbs\.db$|desktop\.ini$|.*(\.crc|\._copying_|\$folder\$|\.gpkg-(wal|shm))$",
    re.I,
)
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True, order=True)
class InputFile:
    path: str
    size: int
    modified_ns: int


def list_files(path: str, missing_ok: bool = False) -> list[InputFile]:
    """Every file of an input, with the sidecars of its shapefiles, sorted by path."""
    try:
        files = sorted(set(_remote(path) if "://" in path else _local(path)))
    except (OSError, ValueError) as error:
        raise CitytideError(f"{path} cannot be listed: {error}. Check the path and your access to it.") from None
    if not (files or missing_ok):
        raise CitytideError(f"{path}: no such file, or no files there. Relative paths start at the city's YAML file.")
    return files


def is_data(name: str) -> bool:
    """False for hidden files, and those that Spark, Hadoop, Office and desktops leave beside data."""
    return not _NOT_DATA.match(name)


def filesystem_of(uri: str) -> tuple[Any, str]:
    """The pyarrow file system of a URI, and the path within it. The path is taken literally, not URL-decoded."""
    root, rest = _split(uri)
    filesystem, top = _connect(root, tuple(map(os.environ.get, S3_VARIABLES)))
    return filesystem, f"{top.rstrip('/')}/{rest}".rstrip("/")


@cache
def _connect(root: str, environment: tuple[str | None, ...]) -> tuple[Any, str]:
    """Once for each store and set of keys, which pyarrow reads from the environment itself."""
    from pyarrow.fs import FileSystem

    options = "?allow_delayed_open=true" if root.startswith("s3:") else ""  # one request for a small file, not three
    try:
        return FileSystem.from_uri(f"{root}/{options}")
    except ValueError as error:
        raise OSError(str(error)) from None


def _split(uri: str) -> tuple[str, str]:
    scheme, _, location = uri.partition("://")
    authority, _, rest = location.partition("/")
    return f"{'s3' if scheme in ('s3a', 's3n') else scheme}://{authority}", rest


def _local(location: str) -> Iterator[InputFile]:
    path = Path(location)
    if path.exists():
        matches = [path]
    else:
        base = next(parent for parent in path.parents if parent.exists())  # its name may hold a literal [
        pattern = path.relative_to(base)
        names = glob.glob(str(pattern), root_dir=base, recursive=True)  # noqa: PTH207  (Path.glob skips links)
        matches = [base / name for name in names if _wanted(Path(name).parts, pattern.parts)]
    for match in matches:
        yield from _walk(match, ())
        if match.suffix.lower() == ".shp":
            for sidecar in (match.with_suffix(case) for suffix in SIDECARS for case in (suffix, suffix.upper())):
                yield from _walk(sidecar, ()) if sidecar.exists() else ()


def _walk(path: Path, above: tuple[Path, ...]) -> Iterator[InputFile]:
    if not path.is_dir():
        status = path.stat()
        yield InputFile(str(path), status.st_size, status.st_mtime_ns)
    elif (real := path.resolve()) not in above:  # a link may lead back up
        for child in path.iterdir():
            if is_data(child.name):
                yield from _walk(child, (*above, real))


def _wanted(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """A name that is no data by its look still counts where the pattern asks for it."""
    return all(is_data(part) or any(not is_data(p) and fnmatchcase(part, p) for p in pattern) for part in parts)


def _remote(uri: str) -> Iterator[InputFile]:
    from pyarrow.fs import FileSelector, FileType

    filesystem, path = filesystem_of(uri)
    prefix = uri.rstrip("/").removesuffix(path)
    literal = filesystem.get_file_info(path)
    wildcard = _WILDCARD.search(path) if literal.type == FileType.NotFound else None
    if literal.is_file:
        found = [literal]
    else:
        base = path[: wildcard.start()].rpartition("/")[0] if wildcard else path
        pattern = tuple(path[len(base) :].split("/")[1:])
        found = [
            info
            for info in filesystem.get_file_info(FileSelector(base, allow_not_found=True, recursive=True))
            if info.is_file
            and _matches(parts := tuple(info.path[len(base) :].split("/")[1:]), pattern)
            and _wanted(parts, pattern)
        ]
    shapefiles = [info.path[:-4] for info in found if info.path.lower().endswith(".shp")]
    sidecars = [stem + case for stem in shapefiles for suffix in SIDECARS for case in (suffix, suffix.upper())]
    for info in found + filesystem.get_file_info(sidecars):
        if info.is_file:
            yield InputFile(prefix + info.path, info.size, info.mtime_ns or 0)


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether the pattern matches this file or a folder above it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def file_key(path: str) -> str:
    """A file may be named after a person, so manifests know it by a digest."""
    return hashlib.sha256(path.encode()).hexdigest()[:16]


def file_versions(path: str, missing_ok: bool = False, with_sidecars: bool = False) -> dict[str, list[int]]:
    """Each file's size and time, and those of what holds a part of its rows."""
    files = list_files(path, missing_ok)
    by_path = {file.path: [file.size, file.modified_ns] for file in files}
    for file in files:
        for log in write_ahead_log(file.path):
            by_path[file.path] += [log.size, log.modified_ns]
        if with_sidecars and file.path.lower().endswith(".shp"):
            sidecars = (
                file.path[:-4] + case for suffix in (".dbf", ".prj", ".cpg") for case in (suffix, suffix.upper())
            )
            by_path[file.path] += [number for sidecar in sidecars for number in by_path.get(sidecar, ())]
    return {file_key(path): version for path, version in by_path.items()}


def write_ahead_log(path: str) -> list[InputFile]:
    """Where a GeoPackage's saved edits wait for as long as QGIS has it open. Merely opening it makes an empty one."""
    if not path.lower().endswith(".gpkg"):
        return []
    return [file for file in list_files(f"{path}-wal", missing_ok=True) if file.size and file.path == f"{path}-wal"]
