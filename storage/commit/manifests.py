"""A version of a table: its manifest, and where its files lie."""

import json
import re
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from citytide.conf.errors import CitytideError
from citytide.conf.tables import FORMAT_VERSION
from citytide.storage.locations import Location, attempting, each, fetch, sizes_under
from citytide.storage.reading.formats.files import open_file

MANIFEST = "_manifest.json"
METADATA = "_common_metadata"  # Petastorm's
VERSIONS, REMOTE_VERSIONS = ".versions", "_versions"  # SeaweedFS keeps the first name for itself
VERSION_NAME = re.compile(r"(?P<table>\w+)-[0-9a-f]{32}")
DRAFT, RETIRED = ".draft", ".retired"  # empty files beside a version's folder: not yet committed, and since replaced
_STORED_AS = {"lineage": "recipe"}


@dataclass(frozen=True)
class Manifest:
    fingerprint: str
    lineage: dict[str, Any]  # the inputs, settings, upstream tables and key fingerprint that the fingerprint digests
    files: dict[str, int]  # rows per file, by path under the table's folder
    facts: dict[str, Any] = field(default_factory=dict)  # what later steps need to know, such as the dates covered
    format_version: int = FORMAT_VERSION
    content: str = ""  # a digest of the rows, where a table has one

    @property
    def content_hash(self) -> str:
        """What later tables and methods depend on. It stays the same where a rebuild changes no row."""
        return self.content or self.fingerprint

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

    def to_json(self) -> bytes:
        """On a disk the files lie beside the manifest, so a copy of the folder is a table wherever it goes."""
        places = {} if isinstance(self.area, Path) else {"folder": self.folder, "kept": self.kept}
        return json.dumps(
            {_STORED_AS.get(name, name): value for name, value in vars(self.manifest).items()}
            | places
            | {"sizes": self.sizes},
            default=str,
        ).encode()


def _ends_as_parquet(path: Location) -> bool:
    with attempting("read", path), open_file(str(path)) as file:
        return file.size() >= 12 and file.read_at(4, file.size() - 4) == b"PAR1"


def new_folder(area: Location, table: str) -> str:
    return f"{VERSIONS if isinstance(area, Path) else REMOTE_VERSIONS}/{table}-{uuid.uuid4().hex}"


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
    except (ValueError, KeyError, TypeError):
        raise CitytideError(
            f"{area / folder / MANIFEST} is damaged, or citytide did not write it. Move it, or choose another `output`."
        ) from None
