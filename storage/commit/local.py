"""On a disk, a table's plain name is a relative link to its version, so any program opens it as a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from citytide.storage.commit.manifests import MANIFEST, METADATA, VERSION_NAME, VERSIONS, Version, new_folder
from citytide.storage.commit.vacuum import is_temporary
from citytide.storage.locations import attempting, each, files_under, replacing, sync


def target(name: Path) -> str:
    """The folder that a table's name stands for, from the folder that holds the name."""
    if not name.is_symlink():
        return name.name
    folder = name.parent / name.readlink()
    is_version = folder.parent.resolve() == (name.parent / VERSIONS).resolve()
    return f"{VERSIONS}/{folder.name}" if is_version else str(folder)


def is_foreign(name: Path, has_manifest: bool) -> bool:
    """A plain folder with a manifest is a table that was copied by a tool that follows links."""
    if name.is_symlink():
        return not VERSION_NAME.fullmatch(target(name).removeprefix(f"{VERSIONS}/"))
    return name.exists() and not has_manifest


def make_durable(folder: Path, names: Collection[str]) -> None:
    """All at once and at the end, which costs far less than each task waiting for its own files."""
    with attempting("write", folder):
        fresh = [path for name in names if (path := folder / name).stat().st_nlink == 1]  # a kept file is there already
        each(sync, fresh)
        each(sync, {folder.parent, folder.parent.parent.parent, *(folder / name.rpartition("/")[0] for name in names)})


def switch(name: Path, version: Version, earlier: Version | None, aside: str | None) -> None:
    """Point the name at the version in one rename. `aside` is where the earlier one lies from then on."""
    with attempting("write", name):
        with replacing(name) as link:
            link.symlink_to(version.folder)
            if name.is_dir() and not name.is_symlink():
                copied = aside if earlier and earlier.folder == name.name else None
                name.rename(name.parent / (copied or new_folder(name.parent, name.name)))
        sync(name.parent)
        if earlier and aside:
            _carry_over(name.parent / aside, name, {*earlier.manifest.files, MANIFEST, METADATA})


def _carry_over(old: Path, new: Path, own: set[str]) -> None:
    """What a user put in the table's folder stays at its path, or else in the old version's folder."""
    for name in files_under(old) - own:
        if not is_temporary(name) and not os.path.lexists(new / name):
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (old / name).rename(new / name)
