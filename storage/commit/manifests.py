"""A version of a table: its manifest, and where its files lie."""

import json
import re
import uuid
from dataclasses import dataclass, field
from typing import Any, TypedDict

from citytide.conf.errors import CitytideError
from citytide.conf.tables import FORMAT_VERSION
from citytide.storage.locations import Location, attempting, each, fetch, sizes_under
from citytide.storage.reading.formats.files import open_file

MANIFEST = "_manifest.json"
METADATA = "_common_metadata"  # Petastorm's
VERSIONS, REMOTE_VERSIONS = ".versions", "_versions"  # SeaweedFS keeps the first name for itself
VERSION_NAME = re.compile(r"(?P<table>\w+)-[0-9a-f]{32}")
DRAFT, RETIRED = ".draft", ".retired"  # empty files beside a version's folder: not yet committed, and since replaced
_STORED_AS = {"lineage": "recipe", "metadata": "facts"}


class InputLineage(TypedDict):
    settings: dict[str, Any]
    files: dict[str, list[int]]  # each one's size and time, by a digest of its path


class Lineage(TypedDict, total=False):
    """All that a table or result is made from. Its digest is the fingerprint."""

    format_version: int
    version: int  # of the step or method
    settings: dict[str, Any]
    inputs: dict[str, InputLineage]
    tables: dict[str, Any]  # each one's content hash
    key: str | None  # a digest of the pseudonym key
    forgotten: str
    model: str


@dataclass(frozen=True)
class Manifest:
    fingerprint: str
    lineage: Lineage
    files: dict[str, int]  # rows per file, by path under the table's folder
    metadata: dict[str, Any] = field(default_factory=dict)  # as JSON; `Store.metadata` gives it typed
    format_version: int = FORMAT_VERSION
    content: str = ""  # of a table with dated inputs: a digest of what its days were made from, which outlives files
    forced: str = ""  # drawn at each `--force`, which may change rows though nothing that they are made from seems to

    @property
    def content_hash(self) -> str:
        """What later tables and methods depend on. It changes whenever the rows may have."""
        return (self.content or self.fingerprint) + self.forced

    @property
    def rows(self) -> int:
        return sum(self.files.values())


@dataclass(frozen=True)
class Version:
    """All that a reader needs, from one read of the manifest, so that a commit meanwhile cannot mix two versions."""

    manifest: Manifest
    area: Location  # private/ or features/
    folder: str  # within the area
    kept: dict[str, str] = field(default_factory=dict)  # the folders of files that earlier versions wrote
    sizes: dict[str, int] = field(default_factory=dict)  # in bytes; release 0.2.0 recorded none

    def home(self, name: str) -> str:
        return self.kept.get(name, self.folder)

    def locate(self, name: str) -> Location:
        return self.area / f"{self.home(name)}/{name}"

    def located(self) -> dict[str, Location]:
        return {name: self.locate(name) for name in sorted(self.manifest.files)}

    def paths_in_area(self) -> set[str]:
        return {f"{self.home(name)}/{name}" for name in (*self.manifest.files, METADATA)}

    def sizes_now(self) -> dict[str, int]:
        """Of those of its files that are there."""
        homes = sorted({self.folder, *self.kept.values()})
        found = dict(zip(homes, each(sizes_under, [self.area / home for home in homes]), strict=True))
        names = (*self.manifest.files, METADATA)
        return {name: found[self.home(name)][name] for name in names if name in found[self.home(name)]}

    def is_whole(self) -> bool:
        """Whether no file has been deleted, cut short or replaced since the commit."""
        now = self.sizes_now()
        if self.sizes:
            return self.sizes.items() <= now.items()
        return self.manifest.files.keys() <= now.keys() and all(each(_ends_as_parquet, map(self.locate, now)))

    def to_json(self, with_places: bool) -> bytes:
        places = {"folder": self.folder, "kept": self.kept} if with_places else {}
        return json.dumps(
            {_STORED_AS.get(name, name): value for name, value in vars(self.manifest).items()}
            | places
            | {"sizes": self.sizes},
            default=str,
        ).encode()


def _ends_as_parquet(path: Location) -> bool:
    with attempting("read", path), open_file(str(path)) as file:
        return file.size() >= 12 and file.read_at(4, file.size() - 4) == b"PAR1"


def new_folder(versions: str, table: str) -> str:
    return f"{versions}/{table}-{uuid.uuid4().hex}"


def read_version(area: Location, folder: str) -> Version | None:
    return parse_version(area, folder, fetch(area / folder / MANIFEST))


def parse_version(area: Location, folder: str, text: bytes | None) -> Version | None:
    if text is None:
        return None
    try:
        stored = json.loads(text)
        if stored["format_version"] > FORMAT_VERSION:
            raise CitytideError(f"{area / folder} was written by a newer citytide. Upgrade to read it.")
        home, kept, sizes = stored.pop("folder", folder), stored.pop("kept", {}), stored.pop("sizes", {})
        for name, key in _STORED_AS.items():
            stored[name] = stored.pop(key)
        return Version(Manifest(**stored), area, home, kept, sizes)
    except ValueError, KeyError, TypeError:
        name = found["table"] if (found := VERSION_NAME.search(folder)) else folder
        raise CitytideError(
            f"{area / folder / MANIFEST} is damaged, or citytide did not write it. Restore it from a copy, or delete "
            f"{area / name} to make that table again from the raw files that are there."
        ) from None
