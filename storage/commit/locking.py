"""One run at a time on an output."""

import fcntl
import logging
import random
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from citytide.conf.errors import CitytideError
from citytide.storage.locations import Location, attempting, children, put, remove

BEAT_S = 5.0
EXPIRY_S = 30.0
_BEAT_NAME = re.compile(r"[0-9a-f]{32}-\d+")
log = logging.getLogger(__name__)


@contextmanager
def file_lock(root: Path) -> Iterator[None]:
    """The system frees it when its holder dies, however it dies."""
    with attempting("write", root):
        root.mkdir(parents=True, exist_ok=True)
        file = (root / ".lock").open("a")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(root) from None
        yield


def _busy(root: Location) -> CitytideError:
    return CitytideError(f"Another run is writing to {root}. Wait for it to end.")


class Lease:
    """A lock made of files alone, for stores that list a file as soon as it is written.

    The holder writes a new file at each beat, and only then checks that its last one is still there. A rival writes
    its own, deletes those that have expired, and only then checks that it is alone. Whatever the order, at least one
    of the two sees the other.
    """

    def __init__(self, root: Location) -> None:
        self._root, self._folder = root, root / ".leases"
        self._id, self._beat, self._lost = uuid.uuid4().hex, 0, False
        self._renewing, self._ended = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._keep_alive, daemon=True)

    def __enter__(self) -> Lease:
        first = rivals = self._claim()
        if rivals:
            log.info(f"Waiting up to {EXPIRY_S:.0f} s to see whether another run on {self._root} is alive")
        while rivals:
            if any(not name.endswith("-0") for name in rivals - first):
                raise _busy(self._root)
            time.sleep(random.uniform(0.1, 0.3) * BEAT_S)  # two that came at once both stand back
            rivals = self._claim()
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._heart.join()
        with suppress(CitytideError):  # it expires anyway
            self._withdraw()

    def renew(self) -> None:
        with self._renewing:
            if not self._lost:
                last, following = (f"{self._id}-{beat}" for beat in (self._beat, self._beat + 1))
                put(self._folder / following, b"")
                self._lost = last not in self._beats()
                self._beat += 1
                remove(self._folder / (following if self._lost else last))
            if self._lost:
                raise CitytideError(
                    f"Another run took over {self._root} while this one was silent for {EXPIRY_S:.0f} s or more. "
                    "This one commits nothing further."
                )

    def _claim(self) -> set[str]:
        """Returns the files that stand in the way."""
        own = f"{self._id}-0"
        put(self._folder / own, b"")
        beats = self._beats()
        if expired := [name for name, written in beats.items() if beats.get(own, 0) - written > EXPIRY_S]:
            for name in expired:
                remove(self._folder / name)
            beats = self._beats()
        if rivals := beats.keys() - {own}:
            self._withdraw()
        return rivals

    def _beats(self) -> dict[str, float]:
        return {name: written for name, written in children(self._folder).items() if _BEAT_NAME.fullmatch(name)}

    def _withdraw(self) -> None:
        for name in self._beats():
            if name.startswith(self._id):
                remove(self._folder / name)

    def _keep_alive(self) -> None:
        while not self._ended.wait(BEAT_S):
            with suppress(CitytideError):  # the next commit asks again, and reports
                self.renew()
