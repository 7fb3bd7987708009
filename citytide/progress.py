"""What a run tells its user."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("citytide")


@contextmanager
def progress() -> Iterator[None]:
    """Show progress on stderr, unless the caller has set a level for the `citytide` logger."""
    if log.level != logging.NOTSET:
        yield
        return
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True
