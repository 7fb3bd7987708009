"""The MLflow runs side by side."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.report.scores import ranked, score_cells, verdict
from citytide.training.tracking.runs import connect, experiment_name
from citytide.training.tracking.stores import local_store

_EARLIER = 5


def compare(config: Config) -> str:
    """For each method, its latest training with every baseline, then the method alone in earlier trainings."""
    methods: dict[str, dict[str, list[Any]]] = {}
    for run in _finished_runs(config):
        tags = run.data.tags
        methods.setdefault(tags["citytide.method"], {}).setdefault(tags["citytide.training"], []).append(run)
    if not methods:
        raise CitytideError(f"No method has been trained for {config.output}. Train with: citytide run CITY.yaml")
    return "\n\n".join(_section(name, list(methods[name].values()), config) for name in sorted(methods))


def _finished_runs(config: Config) -> list[Any]:
    """Newest first."""
    path = local_store(config)
    if path and not path.exists():
        return []
    client = connect(config)
    if path:  # the file holds this city alone, in several experiments if the output was ever moved
        experiments = list(client.search_experiments())
    else:
        experiments = list(filter(None, [client.get_experiment_by_name(experiment_name(config))]))
    ours = "attributes.status = 'FINISHED' and tags.`citytide.method` != '' and tags.`citytide.role` != 'trial'"
    return (
        list(client.search_runs([experiment.experiment_id for experiment in experiments], ours)) if experiments else []
    )


def _section(method: str, trainings: list[list[Any]], config: Config) -> str:
    def when(run: Any) -> str:
        return f"{datetime.fromtimestamp(run.info.start_time / 1000, ZoneInfo(config.timezone)):%Y-%m-%d %H:%M}"

    latest = ranked(
        [
            {"name": run.info.run_name, "role": run.data.tags["citytide.role"], "metrics": run.data.metrics}
            for run in trainings[0]
        ]
    )
    rows = [{"model": run["name"], "role": run["role"], **score_cells(run["metrics"])} for run in latest]
    lines = [f"{method}, {_origin(trainings[0][-1])} {when(trainings[0][-1])}", _table(rows), verdict(latest)]
    own = [run for runs in trainings for run in runs if run.data.tags["citytide.role"] == "method"]
    if earlier := own[1 : 1 + _EARLIER]:
        rows = [
            {"earlier": when(run), **score_cells(run.data.metrics), "with": _changes(run, own[0])} for run in earlier
        ]
        lines += ["", _table(rows)]
    return "\n".join(lines).rstrip()


def _origin(run: Any) -> str:
    return f"labelled by {model}" if (model := run.data.tags.get("citytide.model")) else "trained"


def _changes(run: Any, latest: Any) -> str:
    changes = [f"{name}={value}" for name, value in run.data.params.items() if latest.data.params.get(name) != value]
    if _origin(run) != _origin(latest):
        changes = [_origin(run)]
    then, now = ({used.dataset.digest for used in each.inputs.dataset_inputs} for each in (run, latest))
    return ", ".join(sorted(changes) + (["other data"] if then != now else [])) or "the same"


def _table(rows: list[dict[str, str]]) -> str:
    return pd.DataFrame(rows).fillna("").to_string(index=False, col_space=9)
