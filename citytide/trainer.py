"""Trains the methods that are stale, in a process apart from Spark's."""

import logging
import os
import subprocess
import sys

from citytide.conf.settings import Config
from citytide.plan import fingerprint, is_current, needs, recipe
from citytide.storage.key import KEY_VARIABLE
from citytide.storage.store import Store

log = logging.getLogger("citytide")


def train_stale(config: Config, store: Store, methods: list[str]) -> str | None:
    """Returns what went wrong, if anything."""
    stale = {}
    for method in methods:
        made_from = recipe(config, store, method)
        if is_current(store, method, made_from):
            log.info(f"{method}: current")
        elif empty := [table for table in needs(config, method) if not store.committed(table).rows]:
            log.info(f"{method}: not trained, because {empty[0]} is empty")
        else:
            stale[method] = fingerprint(made_from)
    if not stale:
        return None
    log.info(f"{', '.join(stale)}: training")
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
