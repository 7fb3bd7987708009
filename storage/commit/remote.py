"""On an object store or HDFS, a table's plain name holds only a manifest, which says where its files lie."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from citytide.storage.commit.draft import Draft
from citytide.storage.commit.locking import Lease
from citytide.storage.commit.manifests import MANIFEST, REMOTE_VERSIONS, Version, parse_version
from citytide.storage.locations import Location, fetch, files_under, put


class RemoteBackend:
    versions = REMOTE_VERSIONS

    def __init__(self) -> None:
        self._manifests: dict[Location, bytes | None] | None = None  # under the lock, each is fetched once

    @contextmanager
    def lock(self, root: Location) -> Iterator[Callable[[], None]]:
        with Lease(root) as lease:
            self._manifests = {}
            try:
                yield lease.renew
            finally:
                self._manifests = None

    def current(self, name: Location) -> Version | None:
        known = {} if self._manifests is None else self._manifests
        if name not in known:
            known[name] = fetch(name / MANIFEST)
        return parse_version(name.parent, name.name, known[name])

    def is_foreign(self, name: Location, has_manifest: bool) -> bool:
        return not has_manifest and bool(files_under(name))

    def create(self, folder: Location, mode: int = 0o777) -> None:
        """A folder comes into being with its first file."""

    def keep(self, draft: Draft, version: Version, names: list[str]) -> None:
        draft.kept.update({name: version.home(name) for name in names})

    def seal(self, version: Version) -> None:
        put(version.area / version.folder / MANIFEST, version.to_json(with_places=True))

    def set_aside(self, version: Version, folder: str) -> None:
        put(version.area / folder / MANIFEST, version.to_json(with_places=True))

    def switch(self, name: Location, version: Version, earlier: Version | None, aside: str | None) -> None:
        (self._manifests or {}).pop(name, None)
        put(name / MANIFEST, version.to_json(with_places=True))
