"""report.html, from the published results and withheld counts, so that it is safe to pass on."""

from base64 import b64encode
from importlib.resources import files
from typing import Any

import geopandas
import jinja2
import pandas as pd

from citytide.conf.settings import Config
from citytide.report.charts import colours, zone_map
from citytide.report.data import input_summaries
from citytide.report.scores import ranked, score_cells, verdict
from citytide.storage.locations import Location, fetch, foreign, put
from citytide.storage.results import published_methods, read_result, read_summary
from citytide.storage.store import Store

_OWN_HEAD = b'<link rel="icon" href="data:,">\n<title>Functional zones: '  # tells the report from a user's file


def write_page(config: Config) -> Location:
    store = Store(config.output)
    path, min_count = store.root / "report.html", config.privacy.min_count
    if (earlier := fetch(path)) is not None and _OWN_HEAD not in earlier:
        raise foreign(path)
    order = {name: place for place, name in enumerate(Config.model_fields)}  # as the methods' settings are listed
    sections = [_section(store, method) for method in sorted(published_methods(store), key=lambda m: order.get(m, 0))]
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(
        files("citytide.report").joinpath("page.html").read_text(encoding="utf-8")
    )
    name = store.root.parent.name if store.root.name == "out" else store.root.name
    data = {"simulated": config.simulated, "inputs": input_summaries(store, min_count), "min_count": min_count}
    put(path, template.render(name=name, sections=sections, **data).encode())
    return path


def _section(store: Store, method: str) -> dict[str, Any]:
    zones: geopandas.GeoDataFrame = read_result(store, method)
    palette = colours(zones["label"].unique())  # as in the method's own charts
    summary = read_summary(store, method) or {}
    runs = ranked(summary["runs"])
    views = _views(zones)
    sizes = pd.concat([view["label"] for view in views.values()]).value_counts() / len(views)
    changed = [
        table
        for table, fingerprint in summary["tables"].items()
        if (manifest := store.manifest(table)) and manifest.edition != fingerprint
    ]
    return {
        "method": method,
        "maps": {title: b64encode(zone_map(view, palette)).decode() for title, view in views.items()},
        "charts": {title: b64encode(svg.encode()).decode() for title, svg in summary.get("charts", {}).items()},
        "legend": [(label, colour, sizes[label]) for label, colour in palette.items() if label in sizes],
        "regions": zones["region"].nunique(),
        "notes": summary["notes"],
        "changed": changed,
        "runs": [run | {"cells": score_cells(run["metrics"])} for run in runs],
        "verdict": verdict(runs),
        "intervals": "macro_f1" in runs[0]["metrics"],
    }


def _views(zones: geopandas.GeoDataFrame) -> dict[str, geopandas.GeoDataFrame]:
    """One map, or one for each kind of day or for a few hours, by caption."""
    if "from_hour" in zones:
        return {
            f"{hour}:00": zones[(zones["from_hour"] <= hour) & (hour < zones["to_hour"])] for hour in (8, 12, 18, 22)
        }
    return dict(list(zones.groupby("day_type"))) if "day_type" in zones else {"": zones}
