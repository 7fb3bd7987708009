"""Run a method, log its runs and publish its result."""

import json
import multiprocessing
import os
import pickle
import threading
import uuid
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import Any

from citytide.conf.settings import Config
from citytide.storage.results import write_result
from citytide.storage.store import Store
from citytide.training import METHODS
from citytide.training.outcome import Outcome, Run, Training, progress


def run_method(config: Config, method: str, fingerprint: str) -> None:
    store = Store(config.output)
    tables = {table: store.committed(table).fingerprint for table in METHODS[method].tables(config)}
    training = Training(uuid.uuid4().hex, method, fingerprint, {"seed": config.seed, **dict(config.scoring)}, tables)
    # Importing MLflow and creating its database take about as long as training, so a second process does it meanwhile.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent) as logger:
        opened = logger.submit(_tracking, "open_experiment", config)
        train = import_module(f"citytide.training.{method}.train").train
        if opened.done():
            opened.result()  # a store that can't be reached should not wait for a long training to say so
        outcome: Outcome = train(config, store)
        opened.result()
        progress(f"{method}: logging {len(outcome.runs)} runs to MLflow")
        logged = [
            logger.submit(
                _tracking,
                "log_run",
                training,
                replace(run, model=None),
                run.model and pickle.dumps(run.model),
                _files(run),
            )
            for run in outcome.runs
        ]
        runs = [
            {"name": run.name, "role": run.role, **place.result(), "metrics": run.metrics, "details": run.details}
            for run, place in zip(outcome.runs, logged, strict=True)
        ]
    summary = {"fingerprint": fingerprint, "tables": tables, "notes": outcome.notes, "runs": runs}
    write_result(store, method, outcome.zones, summary)


def _files(run: Run) -> dict[str, str]:
    from citytide.report.charts import confusion_and_roc

    files = {"scores.json": json.dumps(run.metrics | run.details)}
    if "confusion" in run.details:
        files["confusion_and_roc.svg"] = confusion_and_roc(run.details)
    return files


def _tracking(function: str, *arguments: Any) -> Any:
    """Called by name, so that only the logging process imports MLflow."""
    return getattr(import_module("citytide.training.tracking"), function)(*arguments)


def _end_with_parent() -> None:
    """A pool's worker would otherwise wait for ever once its parent is killed."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
