"""The files that are logged with each run: its scores, and the charts that the report shows."""

import json
import re

from citytide.conf.settings import Config
from citytide.report.charts.figures import comparison, confusion_and_roc, quality_by_day
from citytide.report.colours import city_uses
from citytide.report.data import daily_counts
from citytide.report.scores import ranked
from citytide.storage.store import Store
from citytide.training.outcome import Run


def run_files(config: Config, store: Store, runs: list[Run]) -> list[dict[str, str]]:
    """For each run, text by file name. The first is the method's, and gets the charts about all of them."""
    uses, files = city_uses(store), []
    for run in runs:
        own = {re.sub(r"\W+", "_", title.lower()).strip("_") + ".svg": svg for title, svg in run.charts.items()}
        if run.role != "trial":
            own["scores.json"] = json.dumps(run.metrics | run.details)
        if "confusion" in run.details:
            own["confusion_and_roc.svg"] = confusion_and_roc(run.details, uses)
        files.append(own)
    if chart := comparison(ranked([vars(run) for run in runs if run.role != "trial"])):
        files[0]["comparison.svg"] = chart
    if len(days := daily_counts(store, config.privacy.min_count)):
        files[0]["data_quality.svg"] = quality_by_day(days)
    return files
