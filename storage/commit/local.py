"""On a disk, a table's plain name is a relative link to its version, so any program opens it as a folder."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from citytide.storage.commit.draft import Draft
from citytide.storage.commit.locking import file_lock
from citytide.storage.commit.manifests import (
    MANIFEST,
    METADATA,
    VERSION_NAME,
    VERSIONS,
    Version,
    new_folder,
    read_version,
)
from citytide.storage.commit.vacuum import is_temporary
from citytide.storage.locations import Location, attempting, each, files_under, put, replacing, sync


class LocalBackend:
    versions = VERSIONS

    @contextmanager
    def lock(self, root: Location) -> Iterator[Callable[[], None]]:
        with file_lock(Path(root)):
            yield lambda: None  # it is never lost

    def current(self, name: Location) -> Version | None:
        return read_version(name.parent, _target(Path(name)))

    def is_foreign(self, name: Location, has_manifest: bool) -> bool:
        """A plain folder with a manifest is a table that was copied by a tool that follows links."""
        if Path(name).is_symlink():
            return not VERSION_NAME.fullmatch(_target(Path(name)).removeprefix(f"{VERSIONS}/"))
        return Path(name).exists() and not has_manifest

    def create(self, folder: Location, mode: int = 0o777) -> None:
        with attempting("write", folder):
            Path(folder).mkdir(mode, parents=True, exist_ok=True)

    def keep(self, draft: Draft, version: Version, names: list[str]) -> None:
        folder = Path(draft.folder)
        with attempting("write", folder):
            for subfolder in {name.rpartition("/")[0] for name in names}:
                (folder / subfolder).mkdir(exist_ok=True)
            for name in names:
                try:
                    (folder / name).hardlink_to(version.locate(name))
                except FileExistsError:  # what was written anew wins
                    pass
                except OSError:  # the file system has no hard links; any other fault stops the copy too
                    with replacing(folder / name) as copy:
                        shutil.copyfile(version.locate(name), copy)

    def seal(self, version: Version) -> None:
        """Sync the files, all at once, which costs far less than each task waiting for its own; then the manifest."""
        folder, names = Path(version.area / version.folder), list(version.sizes)
        with attempting("write", folder):
            each(sync, [path for name in names if (path := folder / name).stat().st_nlink == 1])  # the others were kept
            each(sync, {folder.parent, folder.parents[2], *(folder / name.rpartition("/")[0] for name in names)})
        put(folder / MANIFEST, version.to_json(with_places=False))  # so a copy of the folder is a table anywhere

    def set_aside(self, version: Version, folder: str) -> None:
        """`switch` moves it there, with its manifest."""

    def switch(self, name: Location, version: Version, earlier: Version | None, aside: str | None) -> None:
        name = Path(name)
        with attempting("write", name):
            with replacing(name) as link:
                link.symlink_to(version.folder)
                if name.is_dir() and not name.is_symlink():
                    copied = aside if earlier and earlier.folder == name.name else None
                    name.rename(name.parent / (copied or new_folder(VERSIONS, name.name)))
            sync(name.parent)
            if earlier and aside:
                _carry_over(name.parent / aside, name, {*earlier.manifest.files, MANIFEST, METADATA})


def _target(name: Path) -> str:
    """The folder that a table's name stands for, from the folder that holds the name."""
    if not name.is_symlink():
        return name.name
    folder = name.parent / name.readlink()
    is_version = folder.parent.resolve() == (name.parent / VERSIONS).resolve()
    return f"{VERSIONS}/{folder.name}" if is_version else str(folder)


def _carry_over(old: Path, new: Path, own: set[str]) -> None:
    """What a user put in the table's folder stays at its path, or else in the old version's folder."""
    for name in files_under(old) - own:
        if not is_temporary(name) and not os.path.lexists(new / name):
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (old / name).rename(new / name)
