"""Run methods, log their runs and publish their results."""

import multiprocessing
import os
import pickle
import threading
import time
import uuid
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.results import write_result
from citytide.storage.store import Store
from citytide.training import METHODS
from citytide.training.artifacts import run_files
from citytide.training.outcome import Outcome, Training, progress
from citytide.training.stores import require_tracking


def run_methods(config: Config, fingerprints: dict[str, str]) -> list[str]:
    """Train each method, or label with its model, in turn, so that they share imports. Returns why any failed."""
    require_tracking(config)
    store, faults, published = Store(config.output), [], []
    # Importing MLflow and logging to it take about as long as training, so a second process does it meanwhile.
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent) as logger,
        ThreadPoolExecutor(1) as publisher,
    ):
        opened = logger.submit(_call, "tracking", "open_experiment", config)
        for method, fingerprint in fingerprints.items():
            started = time.monotonic()
            tables = {table: store.committed(table).edition for table in METHODS[method].tables(config)}
            params = {"seed": config.seed, **dict(config.scoring)}
            module = import_module(f"citytide.training.{method}.train")
            if opened.done():
                opened.result()  # a store that can't be reached should not wait for a long training to say so
            try:
                if METHODS[method].trains(config):
                    model, outcome = None, module.train(config, store)
                else:
                    model, pickled = logger.submit(_call, "registry", "fetch", config, method).result()
                    outcome = _label(module, config, store, method, model, pickled)
            except CitytideError as error:
                faults.append(str(error))
                continue
            done = f"labelled by {model}" if model else "trained"
            progress(f"{method}: {done} in {time.monotonic() - started:.1f} s; logging to MLflow")
            files = run_files(config, store, outcome.runs)  # here, since matplotlib is not thread-safe
            name = f"{config.mlflow.model_prefix}-{method}"
            training = Training(uuid.uuid4().hex, method, fingerprint, params, tables, name, model)
            opened.result()
            published.append(publisher.submit(_publish, config, store, logger, training, outcome, files))
        for result in published:
            result.result()
    return faults


def _label(module: ModuleType, config: Config, store: Store, method: str, model: str, pickled: bytes) -> Outcome:
    try:
        outcome: Outcome = module.label(config, store, pickle.loads(pickled))
    except CitytideError as error:
        raise CitytideError(f"{method} cannot label this city with {model}. {error}") from None
    own, *others = outcome.runs
    return replace(
        outcome,
        runs=[replace(own, params=own.params | {"model": model}), *others],
        notes=[f"Labelled by the registered model {model}, without training.", *outcome.notes],
    )


def _publish(
    config: Config, store: Store, logger: Executor, training: Training, outcome: Outcome, files: list[dict[str, str]]
) -> None:
    runs: list[dict[str, Any]] = []
    for run, texts in zip(outcome.runs, files, strict=True):
        parent = runs[0]["run_id"] if run.role == "trial" else None
        model = run.model and pickle.dumps(run.model)
        logged = logger.submit(_call, "tracking", "log_run", training, replace(run, model=None), model, texts, parent)
        place = logged.result()
        if not parent:
            runs.append({"name": run.name, "role": run.role, **place, "metrics": run.metrics, "details": run.details})
    summary: dict[str, Any] = {"fingerprint": training.fingerprint, "tables": training.tables}
    summary |= {"notes": outcome.notes, "runs": runs}
    summary |= {"model": training.model, "charts": outcome.runs[0].charts}
    summary["settings"] = config.model_dump(mode="json", include=set(METHODS[training.method].settings) - {"mlflow"})
    write_result(store, training.method, outcome.zones, summary, outcome.tables, outcome.worksheets)


def _call(module: str, function: str, *arguments: Any) -> Any:
    """Called by name, so that only the logging process imports MLflow."""
    return getattr(import_module(f"citytide.training.{module}"), function)(*arguments)


def _end_with_parent() -> None:
    """A pool's worker would otherwise wait for ever once its parent is killed."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
