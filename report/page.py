"""report.html, from the published results and withheld counts, so that it is safe to pass on."""

from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass
from html import escape
from typing import Any

import jinja2

from citytide.conf.errors import CitytideError
from citytide.conf.settings import METHODS, Config
from citytide.report.charts.figures import comparison, confusion_and_roc, quality_by_day
from citytide.report.colours import city_uses
from citytide.report.data import daily_counts, feed_notes, input_summaries, provenance
from citytide.report.map.explorer import explorer
from citytide.report.scores import ranked, score_cells, verdict
from citytide.storage.locations import Location, fetch, foreign
from citytide.storage.results import published_methods, read_summary
from citytide.storage.store import Store

_OWN_HEAD = b'<link rel="icon" href="data:,">\n<title>Functional zones: '  # tells the report from a user's file


@dataclass(frozen=True, repr=False)
class NotebookMap:
    page: str

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 760px; border: 0" title="Map"'
        return f'<iframe {frame} srcdoc="{escape(self.page)}"></iframe>'


def write_page(config: Config, store: Store) -> Location:
    path, min_count = store.root / "report.html", config.privacy.min_count
    if (earlier := fetch(path)) and _OWN_HEAD not in earlier:
        raise foreign(path)
    summaries, uses = {method: read_summary(store, method) or {} for method in _methods(store)}, city_uses(store)
    days, (sources, settings) = daily_counts(store, min_count), provenance(store, list(summaries.values()))
    page = _render(
        "page.html",
        config,
        explorer=explorer(config, store, list(summaries)),
        sections=[_section(store, method, summary, uses) for method, summary in summaries.items()],
        inputs=input_summaries(store, min_count),
        feed=feed_notes(store, min_count),
        quality=quality_by_day(days) if len(days) else None,
        sources=sources,
        settings=settings,
    )
    store.put(path, page.encode())
    return path


def notebook_map(config: Config) -> NotebookMap:
    store = Store(config.output)
    if not (shown := explorer(config, store, _methods(store))):
        raise CitytideError(f"{store.root} has nothing to map yet. Make it with: citytide run CITY.yaml")
    return NotebookMap(_render("frame.html", config, explorer=shown))


def _methods(store: Store) -> list[str]:
    published = published_methods(store)
    return [method for method in METHODS if method in published]


def _render(template: str, config: Config, **values: Any) -> str:
    loader, root = jinja2.PackageLoader("citytide.report", "assets"), Store(config.output).root
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    name = root.parent.name if root.name == "out" else root.name
    return environment.get_template(template).render(name=name, config=config, **values)


def _section(store: Store, method: str, summary: dict[str, Any], uses: Collection[str]) -> dict[str, Any]:
    runs = ranked(summary["runs"])
    return {
        "method": method,
        "notes": summary["notes"],
        "changed": [
            table
            for table, fingerprint in summary["tables"].items()
            if (manifest := store.manifest(table)) and manifest.content_hash != fingerprint
        ],
        "runs": [run | {"cells": score_cells(run["metrics"])} for run in runs],
        "verdict": verdict(runs),
        "comparison": comparison(runs),
        "errors": {
            run["name"]: confusion_and_roc(run["details"], uses) for run in runs[:2] if "confusion" in run["details"]
        },
        "charts": summary.get("charts", {}),
    }
