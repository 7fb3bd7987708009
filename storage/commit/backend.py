"""The steps of a commit that differ between a disk and other stores. `name` is a table's plain folder."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from citytide.storage.commit.draft import Draft
from citytide.storage.commit.manifests import Version
from citytide.storage.locations import Location


class Backend(Protocol):
    versions: str  # the folder of versions, beside the tables

    def lock(self, root: Location) -> AbstractContextManager[Callable[[], None]]:
        """Yields a function that raises if the lock has been lost."""

    def current(self, name: Location) -> Version | None: ...

    def is_foreign(self, name: Location, has_manifest: bool) -> bool:
        """Whether something lies there that citytide did not write."""

    def create(self, folder: Location, mode: int = 0o777) -> None: ...

    def keep(self, draft: Draft, version: Version, names: list[str]) -> None:
        """Make these files of the version part of the draft."""

    def seal(self, version: Version) -> None:
        """Make its files last, and write its manifest beside them."""

    def set_aside(self, version: Version, folder: str) -> None:
        """Give a folder of its own to a version that was copied in under the table's name."""

    def switch(self, name: Location, version: Version, earlier: Version | None, aside: str | None) -> None:
        """The one step that commits. `aside` is where the earlier version lies from then on."""
