"""Results written by hand, on sixteen squares, with labels that must stay text."""

import base64
import gzip
import json
import re

import numpy as np
import pandas as pd
from small_city import squares

from citytide.conf.settings import Config
from citytide.storage.results import write_result
from citytide.storage.store import Store

FORMULA = "=1+1"
ODD = "<script>夜市"


def run(name, role, f1):
    figures = {"regions": 8, "precision": 0.5, "recall": 0.5, "f1": 0.5, "auc": 0.5, "roc": [0.5, 1]}
    return {
        "name": name,
        "role": role,
        "metrics": {"macro_f1": f1, "macro_f1_low": f1 - 0.05, "macro_f1_high": f1 + 0.05, "coverage": 0.9},
        "details": {"classes": [figures | {"label": name} for name in ("work", ODD)], "confusion": [[7, 1], [3, 5]]},
    }


def write_results(folder):
    store, regions = Store(folder), squares(16)
    summary = {"fingerprint": "f", "tables": {"regions": "1"}, "notes": []}
    labels = ["work"] * 8 + [FORMULA] + ["unknown"] * 4 + [ODD] * 3
    runs = [run("ufai", "method", 0.7), run("majority", "control", 0.2), run("knn", "baseline", 0.8)]
    write_result(store, "ufai", regions.assign(label=labels, confidence=[0.2] + [1.0] * 15), summary | {"runs": runs})

    def publish(method, parts, tables=None):
        own = [{"name": method, "role": "method", "metrics": {}, "details": {}}]
        write_result(store, method, pd.concat(parts).assign(confidence=1.0), summary | {"runs": own}, tables)

    publish(
        "tp2e",
        [
            regions.assign(label="food", from_hour=0, to_hour=20),
            regions[:3].assign(label="bars", from_hour=20, to_hour=24),
        ],
    )
    flows = pd.DataFrame(
        [
            ("type 1", "type 2", 1500.0, "weekday"),
            ("type 2", "type 1", None, "weekday"),
            ("type 1", "type 1", 45, "weekend"),
        ],
        columns=["origin", "destination", "trips", "day_type"],
    )
    weekday = regions.assign(label=["type 1"] * 10 + ["type 2"] * 6, day_type="weekday")
    publish("embedding", [weekday, regions.assign(label="type 1", day_type="weekend")], {"flows": flows})
    return Config(timezone="UTC", output=str(folder))


def report_data(output):
    """What the report's map is drawn from, or None where it has no map."""
    found = re.search(r'<script id="data"[^>]*>([^<]*)', (output / "report.html").read_text("utf-8"))
    return found and json.loads(gzip.decompress(base64.b64decode(found[1])))


def curves_of(output, name):
    """The report's `net` or `curves` by region, as days × hours, with NaN for what is withheld."""
    data = report_data(output)
    ids = [data["outlines"]["ids"][shape] for shape in data["places"]["shapes"]]
    values = np.array(data["places"][name], float).reshape(len(ids), -1, 24)
    return dict(zip(ids, np.where((values < 0) & (name == "curves"), np.nan, values), strict=True))
