"""Trains the methods that are stale, in a process apart from Spark's."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from citytide.conf.base import unknown_name
from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.settings import Config
from citytide.plan import fingerprint, is_current, needs, recipe
from citytide.progress import log, progress
from citytide.storage.key import KEY_VARIABLE
from citytide.storage.store import Store
from citytide.training import METHODS, pinned

Launch = Callable[[Config, dict[str, str]], str | None]  # trains these methods, by fingerprint; says what went wrong


def train(config: ConfigLike, *methods: str, overrides: Iterable[str] = ()) -> Path | str:
    """Train from the tables as they lie, and write the report; by default, each method whose tables are there.

    It needs no Java, raw input, pseudonym key or `private/`. Under torchrun, call it on every rank.
    Returns the output folder.
    """
    config = load_config(config, overrides)
    store = Store(config.output)
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        _train_and_report(config, store, methods, None)
        return store.root
    from citytide.training import loop, ranks

    with ranks.joined() as rank:
        if rank:
            loop.follow()
        else:
            _train_and_report(config, store, methods, _in_this_process)
    return store.root


def _train_and_report(config: Config, store: Store, asked: Sequence[str], launch: Launch | None) -> None:
    from citytide.report import write_report

    methods, config = _possible(config, store, asked), pinned(config)
    with progress(), store.locked():
        fault = train_stale(config, store, methods, launch)
        log.info(f"Report: {write_report(config)}")  # also after a fault, for the methods that did train
    if fault:
        raise CitytideError(fault)


def _possible(config: Config, store: Store, asked: Sequence[str]) -> list[str]:
    for method in asked:
        if method not in METHODS:
            raise CitytideError(unknown_name("method", method, list(METHODS)))
        if reason := METHODS[method].missing(config):
            raise CitytideError(f"Cannot train {method}: {reason} among the `inputs`.")
        for table in needs(config, method):
            store.committed(table)
    methods = list(dict.fromkeys(asked)) or [
        name for name in METHODS if not METHODS[name].missing(config) and all(map(store.manifest, needs(config, name)))
    ]
    if not methods:
        raise CitytideError(
            f"{store.root} holds the tables of no method. Set `output` to the folder that `citytide run` or "
            "spark-submit wrote, or to one with a copy of its features/."
        )
    return methods


def train_stale(config: Config, store: Store, methods: list[str], launch: Launch | None = None) -> str | None:
    """Returns what went wrong, if anything."""
    stale = {}
    for method in methods:
        made_from = recipe(config, store, method)
        required = [table for table in needs(config, method) if table not in METHODS[method].may_be_empty]
        if is_current(store, method, made_from):
            log.info(f"{method}: current")
        elif empty := [table for table in required if not store.committed(table).rows]:
            log.info(f"{method}: not trained, because {empty[0]} is empty")
        else:
            stale[method] = fingerprint(made_from)
    if not stale:
        return None
    log.info(f"{', '.join(stale)}: training")
    return (launch or _in_a_new_process)(config, stale)


def _in_this_process(config: Config, stale: dict[str, str]) -> str | None:
    from citytide.training.publish import run_methods

    return "\n".join(run_methods(config, stale)) or None


def _in_a_new_process(config: Config, stale: dict[str, str]) -> str | None:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "citytide.training", *(word for pair in stale.items() for word in pair)],
        input=config.model_dump_json().encode(),
        stdout=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if name != KEY_VARIABLE},
        check=False,
    )
    if done.returncode == 2:
        return done.stdout.decode(errors="replace").strip()
    return f"Training ended with status {done.returncode}. The tables are kept." if done.returncode else None
