"""Scratch folders hold people's traces, so those of killed runs are removed by the next run on that machine."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

_PREFIX = "citytide-"
_MARK = ".citytide-scratch"  # locked for as long as the folder's owner lives


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    """A folder that only this user can read, for the length of the block."""
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with (folder / "lock").open("w") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        (folder / "lock").rename(folder / _MARK)  # so that nobody finds it unlocked
        try:
            yield folder
        finally:
            _remove(folder)


def remove_abandoned(parent: str | None = None) -> None:
    """Those under `parent` and under the system's temporary folder."""
    patterns = (f"{_PREFIX}*/{_MARK}", f"{_PREFIX}*/{_PREFIX}*/{_MARK}")  # Spark's own folder may hold a job's
    for place, pattern in product({parent or tempfile.gettempdir(), tempfile.gettempdir()}, patterns):
        for path in list(Path(place).glob(pattern)):
            with suppress(OSError), path.open("r+") as mark:  # in use, or another user's
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(path.parent)


def _remove(folder: Path) -> None:
    """The mark goes last, so that a run killed while it clears up leaves a folder that is still known."""
    with suppress(OSError):
        for path in folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != _MARK:
                path.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
