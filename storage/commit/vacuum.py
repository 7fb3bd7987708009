"""Deletes old versions and what killed runs left: file by file, and only what citytide wrote."""

import time
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.tables import SCHEMAS, folder_of
from citytide.storage.commit.manifests import (
    DRAFT,
    MANIFEST,
    METADATA,
    REMOTE_VERSIONS,
    RETIRED,
    VERSION_NAME,
    VERSIONS,
    Version,
    read_version,
)
from citytide.storage.locations import TEMPORARY, Location, attempting, children, each, files_under, prune, put, remove
from citytide.storage.reading.formats.files import open_file

GRACE_S = 12 * 3600  # for whoever was reading a version when it was replaced


def listing(area: Location) -> dict[str, dict[str, float]]:
    """By table: the version folders and their marks, as paths within the area, with their times."""
    tables: dict[str, dict[str, float]] = {}
    for versions in (VERSIONS, REMOTE_VERSIONS):  # an output that was uploaded or downloaded has both
        for name, changed in children(area / versions).items():
            found = VERSION_NAME.fullmatch(name.removesuffix(DRAFT).removesuffix(RETIRED))
            if found and found["table"] in SCHEMAS and folder_of(found["table"]).startswith(area.name):
                tables.setdefault(found["table"], {})[f"{versions}/{name}"] = changed
    return tables


def vacuum_drafts(area: Location, entries: Iterable[str], current: Version | None, busy: Collection[Location]) -> None:
    """Only for the holder of the lock, who knows that no other run is writing."""
    for folder in (entry.removesuffix(DRAFT) for entry in entries if entry.endswith(DRAFT)):
        if current and folder in {current.folder, *current.kept.values()}:
            remove(area / f"{folder}{DRAFT}")  # the run died just after its commit
        elif area / folder not in busy:
            discard(area / folder)


def discard(draft: Location) -> None:
    """An uncommitted folder has no list of its files, so each is told by its content."""
    table = draft.name.rpartition("-")[0]
    remove_parts(table, draft, files_under(draft))
    for name in (METADATA, MANIFEST):
        remove(draft / name)
    prune(draft)
    remove(draft.parent / f"{draft.name}{DRAFT}")


def remove_parts(table: str, folder: Location, names: Iterable[str]) -> None:
    def remove_own(name: str) -> None:
        if is_temporary(name) or (name.endswith(".parquet") and _is_part(table, folder / name)):
            remove(folder / name)

    each(remove_own, names)


def is_temporary(name: str) -> bool:
    return bool(TEMPORARY.fullmatch(PurePosixPath(name).name))


def _is_part(table: str, path: Location) -> bool:
    with attempting("read", path), open_file(str(path)) as file:
        try:
            return set(SCHEMAS[table].names) <= set(pq.read_schema(file).names)
        except pa.ArrowInvalid:  # cut short by a power cut, if it is Parquet at all
            return file.read_at(4, 0) in (b"PAR1", b"", bytes(4))


def vacuum_versions(entries: dict[str, float], current: Version, at_once: bool = False) -> None:
    """Delete the versions of a table whose grace is over, but for the files that later ones still use."""
    area, now = current.area, time.time()
    retired = {entry.removesuffix(RETIRED): since for entry, since in entries.items() if entry.endswith(RETIRED)}
    retired.pop(current.folder, None)  # marked by a commit that did not happen
    for folder in entries.keys() - {current.folder, *current.kept.values(), *retired}:
        unmarked = not folder.endswith((DRAFT, RETIRED)) and f"{folder}{DRAFT}" not in entries
        if unmarked and MANIFEST in children(area / folder):  # its link was deleted by hand, or the output copied
            retired[folder] = now
            put(area / f"{folder}{RETIRED}", b"")
    due = [folder for folder, since in retired.items() if at_once or now - since > GRACE_S]
    if not due:
        return
    waiting = filter(None, (read_version(area, folder) for folder in retired.keys() - set(due)))
    needed = current.paths_in_area().union(*(version.paths_in_area() for version in waiting))
    for folder in due:
        version = read_version(area, folder)
        own = version.paths_in_area() - needed if version else set()
        own |= {f"{folder}/{name}" for name in files_under(area / folder) if is_temporary(name)}
        each(remove, [area / path for path in own])
        remove(area / folder / MANIFEST)  # after the files, so that a sweep that is killed can go on
        each(prune, {area / home for home in (folder, *(version.kept.values() if version else ()))})
        remove(area / f"{folder}{RETIRED}")


def vacuum_temporaries(folder: Location) -> None:
    each(remove, [folder / name for name in children(folder) if is_temporary(name)])
