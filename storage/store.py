"""Committed tables under one output folder.

A table's files are written into a hidden version folder and never change. Once the manifest is there, the
table's plain name, a relative link, switches to that folder in one rename: readers see the old table or the new.
"""

import fcntl
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.errors import CitytideError
from citytide.conf.tables import FORMAT_VERSION, PRIVATE, SCHEMAS, folder_of

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MANIFEST = "_manifest.json"
_VERSIONS = ".versions"
Location = Path  # of a table's file; a task hands it to `read_parts`


@dataclass(frozen=True)
class Manifest:
    fingerprint: str
    recipe: dict[str, Any]  # the inputs, settings, upstream tables and key fingerprint that the fingerprint digests
    files: dict[str, int]  # rows per file, by path under the table's folder
    facts: dict[str, Any] = field(default_factory=dict)  # what later steps need to know, such as the dates covered
    format_version: int = FORMAT_VERSION
    content: str = ""  # a digest of the rows, where a table has one

    @property
    def edition(self) -> str:
        """What later tables and methods depend on. It stays the same where a rebuild changes no row."""
        return self.content or self.fingerprint

    @property
    def rows(self) -> int:
        return sum(self.files.values())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@dataclass(frozen=True)
class Draft:
    """An uncommitted version of a table. Tasks get a copy and write their parts into it."""

    table: str
    folder: Path

    def write(self, rows: pa.Table, part: str, row_group_size: int | None = None) -> dict[str, int]:
        """Write one file. A task that runs twice replaces its own file, so nothing doubles."""
        schema = SCHEMAS[self.table]
        name = f"{part}.parquet"
        # Dictionary columns are written as they are, which spares spelling out millions of region ids.
        columns = [
            rows[column.name] if pa.types.is_dictionary(rows[column.name].type) else rows[column.name].cast(column.type)
            for column in schema
        ]
        with replacing(self.folder / name) as path:
            pq.write_table(
                pa.table(columns, names=schema.names),
                path,
                row_group_size=row_group_size,
                use_dictionary=[column.name for column in schema if column.type == pa.string()],
                write_statistics=False,
                store_schema=False,
            )
        return {name: rows.num_rows}

    def keep(self, store: "Store", names: Iterable[str]) -> None:
        """Take these files over from the committed version, without copying them."""
        located = store.located(self.table)
        for name in names:
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).hardlink_to(located[name])

    def located(self, names: Iterable[str]) -> dict[str, Location]:
        """Where the files lie that were written or kept."""
        return {name: self.folder / name for name in names}

    def write_empty(self) -> dict[str, int]:
        """A table with no rows still needs one file, for its columns."""
        return self.write(SCHEMAS[self.table].empty_table(), "empty")

    def write_geo(self, frame: "GeoDataFrame") -> dict[str, int]:
        with replacing(self.folder / "part-0.parquet") as path:
            frame.to_parquet(path, index=False)
        return {"part-0.parquet": len(frame)}


class Store:
    def __init__(self, output: str | Path) -> None:
        self.remote = "://" in str(output)
        self.root = Path(output).absolute()

    def folder(self, table: str) -> Path:
        return self.root / folder_of(table)

    def manifest(self, table: str) -> Manifest | None:
        path = self.folder(table) / MANIFEST
        if not path.exists():
            return None
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise CitytideError(f"{path.parent} was written by a newer citytide. Upgrade to read it.")
        return Manifest(**stored)

    def committed(self, table: str) -> Manifest:
        manifest = self.manifest(table)
        if manifest is None:
            raise CitytideError(f"{self.root} has no table '{table}'. Build it with: citytide run CITY.yaml {table}")
        return manifest

    def holds(self, table: str, fingerprint: str) -> bool:
        """Whether that version of the table is committed, and none of its files has been deleted since."""
        manifest = self.manifest(table)
        return bool(manifest and manifest.fingerprint == fingerprint and all(map(Path.exists, self.paths(table))))

    def located(self, table: str) -> dict[str, Location]:
        folder = self.folder(table).resolve()
        return {name: folder / name for name in sorted(self.committed(table).files)}

    def paths(self, table: str) -> list[Location]:
        return list(self.located(table).values())

    def purge(self, table: str) -> None:
        """Delete the table's earlier versions now, whoever may be reading them."""
        link = self.folder(table)
        for version in (link.parent / _VERSIONS).glob(f"{table}-*"):
            if version.resolve() != link.resolve():
                shutil.rmtree(version)

    def read_note(self, name: str) -> Any:
        """A small private record that outlives the tables' versions, or None."""
        path = self.root / "private" / f".{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def write_note(self, name: str, content: Any) -> None:
        with replacing(self.private_folder() / f".{name}.json") as path:
            path.write_text(json.dumps(content))

    def read(self, table: str) -> pa.Table:
        return read_parts(table, self.paths(table))

    def read_geo(self, table: str) -> "GeoDataFrame":
        import geopandas

        return geopandas.read_parquet(self.paths(table)[0])

    def private_folder(self) -> Path:
        self.root.mkdir(parents=True, exist_ok=True)
        folder = self.root / "private"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One run at a time. The system frees the lock when its holder dies, however it dies."""
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CitytideError(f"Another run is writing to {self.root}. Wait for it to end.") from None
            yield

    @contextmanager
    def drafting(self, table: str) -> Iterator[Draft]:
        """A draft to fill and commit. If the block ends without a commit, the draft is removed."""
        link = self.folder(table)
        if link.exists() and not link.is_symlink() and self.manifest(table) is None:
            raise CitytideError(f"{link} exists and citytide did not write it. Move it, or choose another `output`.")
        if table in PRIVATE:
            self.private_folder()
        draft = Draft(table, link.parent / _VERSIONS / f"{table}-{uuid.uuid4().hex}")
        draft.folder.mkdir(parents=True)
        try:
            yield draft
        finally:
            if link.resolve() != draft.folder.resolve():
                shutil.rmtree(draft.folder, ignore_errors=True)

    def commit(self, draft: Draft, manifest: Manifest) -> None:
        (draft.folder / MANIFEST).write_text(json.dumps(asdict(manifest), default=str))
        link = self.folder(draft.table)
        if link.is_dir() and not link.is_symlink():  # an output copied by a tool that follows links
            link.rename(draft.folder.with_name(f"{draft.table}-{uuid.uuid4().hex}"))
        with replacing(link) as new_link:
            new_link.symlink_to(draft.folder.relative_to(link.parent))
        self.purge(draft.table)


def read_parts(table: str, paths: list[Location]) -> pa.Table:
    parts = [pq.ParquetFile(path).read(use_threads=False) for path in paths]
    return pa.concat_tables(parts) if parts else SCHEMAS[table].empty_table()
