"""Committed tables under one output, a folder or a URI.

A table's files are written into a hidden version folder and never change. One step then commits them. On a disk, the
table's plain name is a link, and switches to that folder. Elsewhere it holds a manifest, which is written anew.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.errors import CitytideError
from citytide.conf.tables import SCHEMAS, TABLES, folder_of
from citytide.conf.tables.declaration import Metadata
from citytide.storage.commit import vacuum
from citytide.storage.commit.backend import Backend
from citytide.storage.commit.draft import Draft
from citytide.storage.commit.local import LocalBackend
from citytide.storage.commit.manifests import (
    DRAFT,
    METADATA,
    RETIRED,
    Manifest,
    Version,
    new_folder,
)
from citytide.storage.commit.remote import RemoteBackend
from citytide.storage.locations import (
    Location,
    each,
    fetch,
    files_under,
    foreign,
    locate,
    put,
    remove,
    replacing,
)

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

__all__ = ["Draft", "Location", "Manifest", "Store", "read_parts", "replacing"]


class Store:
    def __init__(self, output: str | Path, check_lock: Callable[[], None] | None = None) -> None:
        """`check_lock` is for a process that writes under another's lock. It raises if that has been lost."""
        self.root = locate(output)
        self.remote = not isinstance(self.root, Path)
        self.backend: Backend = RemoteBackend() if self.remote else LocalBackend()
        self._drafts: set[Location] = set()
        self._check_lock = check_lock

    def folder(self, table: str) -> Location:
        return self.root / folder_of(table)

    def _current(self, table: str) -> Version | None:
        return self.backend.current(self.folder(table))

    def version(self, table: str) -> Version:
        version = self._current(table)
        if version is None:
            raise CitytideError(f"{self.root} has no table '{table}'. Build it with: citytide run CITY.yaml {table}")
        return version

    def manifest(self, table: str) -> Manifest | None:
        version = self._current(table)
        return version.manifest if version else None

    def committed(self, table: str) -> Manifest:
        return self.version(table).manifest

    def metadata[M: Metadata](self, table: str, kind: type[M]) -> M:
        """`kind` is the table's own class, or one of its bases."""
        assert issubclass(TABLES[table].metadata, kind)
        return kind.model_validate(self.committed(table).metadata)

    def holds(self, table: str, fingerprint: str) -> bool:
        """Whether that version of the table is committed, and none of its files has been lost or damaged since."""
        version = self._current(table)
        return bool(version and version.manifest.fingerprint == fingerprint and version.is_whole())

    def located(self, table: str) -> dict[str, Location]:
        return self.version(table).located()

    def paths(self, table: str) -> list[Location]:
        return list(self.located(table).values())

    def read(self, table: str) -> pa.Table:
        return read_parts(table, self.paths(table))

    def read_geo(self, table: str) -> GeoDataFrame:
        import geopandas

        with reading_part(path := self.paths(table)[0]):
            return geopandas.read_parquet(_whole(path))

    def read_note(self, name: str) -> Any:
        """A small private record that outlives the tables' versions, or None."""
        return json.loads(fetch(self.root / "private" / f".{name}.json") or "null")

    def write_note(self, name: str, content: Any) -> None:
        self.put(self.private_folder() / f".{name}.json", json.dumps(content).encode())

    def put(self, path: Location, content: bytes) -> None:
        """Write a file under the output, unless this run has lost its lock."""
        self.require_lock_kept()
        put(path, content)

    def remove(self, path: Location) -> None:
        self.require_lock_kept()
        remove(path)

    def require_whole(self, table: str) -> None:
        if not self.version(table).is_whole():
            raise CitytideError(
                f"{self.folder(table)} has a file that is missing or cut short. "
                f"Copy the table again, or rebuild it with: citytide run CITY.yaml {table}"
            )

    def private_folder(self) -> Location:
        folder = self.root / "private"
        self.backend.create(folder, 0o700)
        return folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One run at a time. It begins by clearing what killed runs left, and the versions whose grace is over."""
        with self.backend.lock(self.root) as check:
            self._check_lock = check
            try:
                self._vacuum()
                yield
            finally:
                self._check_lock = None

    def require_lock_kept(self) -> None:
        if self._check_lock:
            self._check_lock()

    def _vacuum(self) -> None:
        areas = [self.root / "private", self.root / "features"]
        each(vacuum.vacuum_temporaries, [self.root, self.root / "results", *areas])
        for area in areas:
            for table, entries in vacuum.listing(area).items():
                if len(entries) > 1 or min(entries).endswith(DRAFT):
                    current = self._current(table)
                    vacuum.vacuum_drafts(area, entries, current, self._drafts)
                    if current:
                        vacuum.vacuum_versions(entries, current)

    def purge(self, table: str) -> None:
        """Delete the table's earlier versions and dead drafts now, whoever may be reading them."""
        self.require_lock_kept()
        area, current = self.folder(table).parent, self._current(table)
        entries = vacuum.listing(area).get(table, {})
        vacuum.vacuum_drafts(area, entries, current, self._drafts)
        vacuum.vacuum_versions(entries, current or Version(Manifest("", {}, {}), area, table), at_once=True)

    @contextmanager
    def drafting(self, table: str) -> Iterator[Draft]:
        """A draft to fill and commit. If the block ends without a commit, the draft is removed."""
        name = self.folder(table)
        self._require_own(table)
        if TABLES[table].is_private:
            self.private_folder()
        draft = Draft(table, name.parent / new_folder(self.backend.versions, table))
        put(_mark(draft.folder, DRAFT), b"")
        self._drafts.add(draft.folder)
        try:
            self.backend.create(draft.folder)
            yield draft
        finally:
            if draft.folder in self._drafts:
                self._drafts.remove(draft.folder)
                with suppress(CitytideError):  # the next run sweeps it, and the first fault is the one to report
                    vacuum.discard(draft.folder)

    def _require_own(self, table: str) -> None:
        name, current = self.folder(table), self._current(table)
        if self.backend.is_foreign(name, bool(current)):
            raise foreign(name)

    def commit(self, draft: Draft, manifest: Manifest) -> None:
        name, earlier = self.folder(draft.table), self._current(draft.table)
        area, written = name.parent, files_under(draft.folder)
        self.require_lock_kept()
        self._require_own(draft.table)
        if lost := sorted(manifest.files.keys() - written - draft.kept.keys()):
            raise CitytideError(
                f"{draft.folder / lost[0]} was written by a task, but the driver cannot see it. "
                "`output` must be a URI, or a folder that the driver and all executors mount."
            )
        vacuum.remove_parts(draft.table, draft.folder, written - manifest.files.keys() - {METADATA})
        kept = {file: draft.kept[file] for file in sorted(manifest.files.keys() - written)}
        version = Version(manifest, area, f"{draft.folder.parent.name}/{draft.folder.name}", kept)
        version = replace(version, sizes=version.sizes_now())
        self.backend.seal(version)
        aside = self._retire(earlier) if earlier else None
        self.require_lock_kept()
        self._drafts.discard(draft.folder)  # a write that reports a fault may still have happened
        self.backend.switch(name, version, earlier, aside)
        remove(_mark(draft.folder, DRAFT))
        vacuum.vacuum_versions(vacuum.listing(area).get(draft.table, {}), version)

    def _retire(self, version: Version) -> str:
        """Start its grace. Returns its folder, which is a new one for a table that was copied in under its name."""
        folder = version.folder
        if folder in SCHEMAS:
            folder = new_folder(self.backend.versions, folder)
            self.backend.set_aside(version, folder)
        put(_mark(version.area / folder, RETIRED), b"")
        return folder


def _mark(folder: Location, state: str) -> Location:
    return folder.parent / f"{folder.name}{state}"


def _whole(path: Location) -> pa.NativeFile:
    content = fetch(path)
    if content is None:
        raise CitytideError(f"{path} is gone: it was deleted, or its table was replaced long ago. Run or read again.")
    return pa.BufferReader(content)


@contextmanager
def reading_part(path: Location) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, PermissionError):
            raise
        raise CitytideError(
            f"{path} is missing or damaged. Restore it from a copy, "
            "or delete it and make its table again with `citytide run`."
        ) from None


def read_parts(
    table: str, paths: Sequence[Location], columns: Sequence[str] | None = None, coded: Sequence[str] = ()
) -> pa.Table:
    """The `coded` columns come as dictionaries, which spares spelling out millions of region ids."""

    def read(path: Location) -> pa.Table:  # a remote file in one request, not in one for each column
        with reading_part(path):
            source = path if isinstance(path, Path) else _whole(path)
            return pq.ParquetFile(source, read_dictionary=coded, pre_buffer=False).read(columns, use_threads=False)

    if not paths:
        return SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)
    return pa.concat_tables(map(read, paths) if isinstance(paths[0], Path) else each(read, paths))
