"""report.html, from the published results and withheld counts, so that it is safe to pass on."""

from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from typing import Any

import geopandas
import jinja2

from citytide.conf.settings import Config
from citytide.report.charts import colours, zone_map
from citytide.report.data import input_summaries
from citytide.report.scores import ranked, score_cells, verdict
from citytide.storage.results import published_methods, read_summary, result_path
from citytide.storage.store import Store, replacing


def write_page(config: Config) -> Path:
    store = Store(config.output)
    zones = {method: geopandas.read_parquet(result_path(store, method)) for method in published_methods(store)}
    palette = colours(label for frame in zones.values() for label in frame["label"].unique())
    sections = [_section(store, method, frame, palette) for method, frame in zones.items()]
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).from_string(
        files("citytide.report").joinpath("page.html").read_text(encoding="utf-8")
    )
    path, min_count = store.root / "report.html", config.privacy.min_count
    name = store.root.parent.name if store.root.name == "out" else store.root.name
    data = {"simulated": config.simulated, "inputs": input_summaries(store, min_count), "min_count": min_count}
    with replacing(path) as temporary:
        temporary.write_text(template.render(name=name, sections=sections, **data), encoding="utf-8")
    return path


def _section(store: Store, method: str, zones: geopandas.GeoDataFrame, palette: dict[str, str]) -> dict[str, Any]:
    summary = read_summary(store, method) or {}
    runs = ranked(summary["runs"])
    sizes = zones["label"].value_counts()
    changed = [
        table
        for table, fingerprint in summary["tables"].items()
        if (manifest := store.manifest(table)) and manifest.fingerprint != fingerprint
    ]
    return {
        "method": method,
        "map": b64encode(zone_map(zones, palette)).decode(),
        "legend": [(label, colour, sizes[label]) for label, colour in palette.items() if label in sizes],
        "regions": len(zones),
        "notes": summary["notes"],
        "changed": changed,
        "runs": [run | {"cells": score_cells(run["metrics"])} for run in runs],
        "verdict": verdict(runs),
    }
