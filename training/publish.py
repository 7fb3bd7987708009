"""Run methods, log their runs and publish their results."""

import multiprocessing
import os
import threading
import time
import uuid
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.features.untimed import tables_read
from citytide.storage.results import read_summary, write_result, write_summary
from citytide.storage.store import Store
from citytide.training.outcome import Outcome, Run, Training, progress
from citytide.training.tracking import model_files
from citytide.training.tracking.artifacts import run_files
from citytide.training.tracking.stores import require_tracking


def run_methods(config: Config, store: Store, fingerprints: dict[str, str]) -> list[str]:
    """Train each method, or label with its model, in turn, so that they share imports. Returns why any failed."""
    require_tracking(config)
    faults, logged = [], dict[str, Future]()
    # Importing MLflow and logging to it take about as long as training, so a second process does it meanwhile.
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent) as logger,
        ThreadPoolExecutor(1) as sender,
    ):
        last = logger.submit(_call, "runs", "open_experiment", config)
        for method, fingerprint in fingerprints.items():
            started = time.monotonic()
            tables = {table: store.committed(table).content_hash for table in tables_read(config, method)}
            params = {"seed": config.seed, **dict(config.scoring)}
            module = import_module(f"citytide.training.{method}.train")
            try:
                if not config.models.get(method):
                    model, outcome = None, module.train(config, store)
                else:
                    model, stored = logger.submit(_call, "registry", "fetch", config, method).result()
                    outcome = _label(module, config, store, method, model, model_files.loads(stored))
            except CitytideError as error:
                faults.append(str(error))
                continue
            name = f"{config.mlflow.model_prefix}-{method}"
            training = Training(uuid.uuid4().hex, method, fingerprint, params, tables, name, model)
            _write(config, store, training, outcome)  # first, so that no fault of MLflow's can cost the map
            done = f"labelled by {model}" if model else "trained"
            progress(f"{method}: {done} in {time.monotonic() - started:.1f} s; logging to MLflow")
            files = run_files(config, store, outcome.runs)  # here, since matplotlib is not thread-safe
            last = logged[method] = sender.submit(_log, last, store, logger, training, outcome.runs, files)
        try:
            last.result()
        except CitytideError as error:
            lacking = [method for method, own in logged.items() if own.exception()]
            kept = f" The results of {', '.join(lacking)} are written, and the next run makes their runs again."
            faults.append(f"{error}{kept if lacking else ''}")
    return faults


def _label(module: ModuleType, config: Config, store: Store, method: str, model: str, fitted: Any) -> Outcome:
    try:
        outcome: Outcome = module.label(config, store, fitted)
    except CitytideError as error:
        raise CitytideError(f"{method} cannot label this city with {model}. {error}") from None
    own, *others = outcome.runs
    return replace(
        outcome,
        runs=[replace(own, params=own.params | {"model": model}), *others],
        notes=[f"Labelled by the registered model {model}, without training.", *outcome.notes],
    )


def _write(config: Config, store: Store, training: Training, outcome: Outcome) -> None:
    runs = [
        {"name": run.name, "role": run.role, "metrics": run.metrics, "details": run.details}
        for run in outcome.runs
        if run.role != "trial"
    ]
    summary: dict[str, Any] = {"fingerprint": training.fingerprint, "tables": training.tables}
    summary |= {"notes": outcome.notes, "runs": runs, "model": training.model, "charts": outcome.runs[0].charts}
    summary["settings"] = config.values_of(name for name in config.settings_of(training.method) if "mlflow" not in name)
    write_result(store, training.method, outcome.zones, summary, outcome.tables, outcome.worksheets)


def _log(
    before: Future, store: Store, logger: Executor, training: Training, runs: list[Run], files: list[dict[str, str]]
) -> None:
    """Then enter in the summary where each run went. A store that has failed `before` is not waited for again."""
    before.result()
    places: list[dict[str, Any]] = []
    for run, texts in zip(runs, files, strict=True):
        parent = places[0]["run_id"] if run.role == "trial" else None
        model = run.model and (model_files.dumps(run.model), getattr(run.model, "signature"))  # noqa: B009
        logged = logger.submit(_call, "runs", "log_run", training, replace(run, model=None), model, texts, parent)
        place = logged.result()
        places += [] if parent else [place]
    if summary := read_summary(store, training.method):
        summary["runs"] = [run | place for run, place in zip(summary["runs"], places, strict=True)]
        write_summary(store, training.method, summary)


def _call(module: str, function: str, *arguments: Any) -> Any:
    """Called by name, so that only the logging process imports MLflow."""
    return getattr(import_module(f"citytide.training.tracking.{module}"), function)(*arguments)


def _end_with_parent() -> None:
    """A pool's worker would otherwise wait for ever once its parent is killed."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
