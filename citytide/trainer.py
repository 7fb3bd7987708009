"""Trains the methods that are stale, in a process apart from Spark's."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from citytide.conf.base import unknown_name
from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.settings import Config
from citytide.planning.plan import needs
from citytide.planning.staleness import fingerprint, is_current, lineage
from citytide.progress import log, progress
from citytide.storage.key import KEY_VARIABLE
from citytide.storage.store import Store
from citytide.training import METHODS, pinned

Launch = Callable[[Config, Store, dict[str, str]], list[str]]  # trains these methods, by fingerprint; returns faults


def train(config: ConfigLike, *methods: str, overrides: Iterable[str] = (), force: bool = False) -> Path | str:
    """Train from the tables as they lie, and write the report; by default, each method whose tables are there.

    It needs no Java, raw input, pseudonym key or `private/`. Under torchrun, call it on every rank.
    Returns the output folder.
    """
    config = load_config(config, overrides)
    store = Store(config.output)
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        _train_and_report(config, store, methods, None, force)
        return store.root
    from citytide.training import distributed, loop

    with distributed.joined() as rank:
        if rank:
            loop.follow()
        else:
            _train_and_report(config, store, methods, _in_this_process, force)
    return store.root


def _train_and_report(config: Config, store: Store, asked: Sequence[str], launch: Launch | None, force: bool) -> None:
    from citytide.report import write_report

    methods, config = _possible(config, store, asked), pinned(config)
    with progress(), store.locked():
        fault = train_stale(config, store, methods, launch, methods * force)
        log.info(f"Report: {write_report(config, store)}")  # also after a fault, for the methods that did train
    if fault:
        raise CitytideError(fault)


def _possible(config: Config, store: Store, asked: Sequence[str]) -> list[str]:
    for method in asked:
        if method not in METHODS:
            raise CitytideError(unknown_name("method", method, list(METHODS)))
        for table in needs(config, method):
            store.committed(table)
        if _lacks_labels(config, method):
            raise CitytideError(f"Cannot train {method}: it needs labels among the `inputs`.")
    methods = list(dict.fromkeys(asked)) or [
        name for name in METHODS if all(map(store.manifest, needs(config, name))) and not _lacks_labels(config, name)
    ]
    if not methods:
        raise CitytideError(
            f"{store.root} holds the tables of no method. Set `output` to the folder that `citytide run` or "
            "spark-submit wrote, or to one with a copy of its features/."
        )
    return methods


def _lacks_labels(config: Config, method: str) -> bool:
    return "labels" in needs(config, method) and not config.inputs.labels


def train_stale(
    config: Config, store: Store, methods: list[str], launch: Launch | None = None, forced: Collection[str] = ()
) -> str | None:
    """Returns what went wrong, if anything."""
    stale = {}
    for method in methods:
        made_from = lineage(config, store, method)
        required = [table for table in needs(config, method) if table not in METHODS[method].may_be_empty]
        if method not in forced and is_current(config, store, method, made_from):
            log.info(f"{method}: current")
        elif empty := [table for table in required if not store.committed(table).rows]:
            log.info(f"{method}: not trained, because {empty[0]} is empty")
        else:
            stale[method] = fingerprint(made_from)
    if not stale:
        return None
    log.info(f"{', '.join(stale)}: training")
    for table in dict.fromkeys(table for method in stale for table in needs(config, method)):
        store.require_whole(table)
    return "\n".join((launch or _in_a_new_process)(config, store, stale)) or None


def _in_this_process(config: Config, store: Store, stale: dict[str, str]) -> list[str]:
    from citytide.training.publish import run_methods

    return run_methods(config, store, stale)


def _in_a_new_process(config: Config, store: Store, stale: dict[str, str]) -> list[str]:
    """See `citytide.training.__main__`. It writes nothing unless this process is alive and holds the lock."""
    ours, theirs = multiprocessing.Pipe()
    command = [sys.executable, "-P", "-m", "citytide.training", str(os.getpid()), str(theirs.fileno())]
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    with theirs:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, pass_fds=[theirs.fileno()], env=environment)
    with process, ours:
        try:
            ours.send((config.model_dump_json(), stale))
            while (faults := ours.recv()) is None:
                store.require_lock_kept()
                ours.send(None)
            return faults
        except EOFError, ConnectionError:
            return [f"Training ended with status {process.wait()}. The tables are kept."]
        except BaseException:
            process.kill()
            raise
