import base64
import io
import re

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from small_city import squares

from citytide.conf.settings import Config
from citytide.report import write_report
from citytide.report.charts import colours
from citytide.report.scores import verdict
from citytide.storage.results import result_path, stored_fingerprint, write_result
from citytide.storage.store import Manifest, Store

ODD = "<script>夜市"


def run(name, role, f1):
    figures = {"regions": 8, "precision": 0.5, "recall": 0.5, "f1": 0.5, "auc": 0.5}
    return {
        "name": name,
        "role": role,
        "metrics": {"macro_f1": f1, "macro_f1_low": f1 - 0.05, "macro_f1_high": f1 + 0.05, "coverage": 0.9},
        "details": {"classes": [figures | {"label": name} for name in ("work", ODD)], "confusion": [[7, 1], [3, 5]]},
    }


@pytest.fixture
def config(tmp_path):
    zones = squares(16).assign(label=["work"] * 9 + ["unknown"] * 4 + [ODD] * 3, confidence=0.9)
    runs = [run("ufai", "method", 0.7), run("majority", "control", 0.2), run("knn", "baseline", 0.8)]
    write_result(
        Store(tmp_path), "ufai", zones, {"fingerprint": "f", "tables": {"regions": "1"}, "notes": [], "runs": runs}
    )
    return Config(timezone="UTC", output=str(tmp_path))


def test_the_report_stands_alone_and_shows_the_map_and_scores(config):
    page = write_report(config).read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "<script" not in page
    text = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    assert "work 9 56% unknown 4 25%" in text
    assert "ufai method 0.700 0.650-0.750 90% knn baseline 0.800" in text
    assert "work 7 1 &lt;script&gt;夜市 3 5" in text
    assert "ufai is 0.100 behind the baseline knn in macro-F1." in text
    assert "Out of date" not in text

    pixels = imread(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]*)', page)[1])))[..., :3]
    swatches = re.findall(r'background: (#\w{6})"></span>', page)
    areas = np.array([(abs(pixels - to_rgb(colour)).max(axis=2) < 0.01).sum() for colour in swatches])
    np.testing.assert_allclose(areas / areas.sum(), [3 / 16, 9 / 16, 4 / 16], atol=0.01)


def test_a_map_made_from_older_tables_says_so(config):
    store = Store(config.output)
    with store.drafting("regions") as draft:
        store.commit(draft, Manifest("2", {}, draft.write_geo(squares(4))))
    assert "Out of date: regions changed" in write_report(config).read_text(encoding="utf-8")


def test_without_its_map_a_result_is_not_current_and_the_report_says_that_nothing_ran(config):
    store = Store(config.output)
    assert stored_fingerprint(store, "ufai") == "f"
    result_path(store, "ufai").unlink()
    assert stored_fingerprint(store, "ufai") is None
    assert "No method has run" in write_report(config).read_text(encoding="utf-8")


def test_usual_uses_keep_their_colours_and_no_two_labels_share_one():
    few, many = colours(["work"]), colours(["airport", "work", "Residential", "居住区", *"abcdefghijkl"])
    assert few["work"] == many["work"]
    assert len(set(many.values())) == len(many) == 17


def test_a_lead_inside_the_interval_is_qualified():
    runs = [run("ufai", "method", 0.7), run("coordinates", "control", 0.68)]
    assert (
        verdict(runs) == "ufai is 0.020 ahead of the control coordinates in macro-F1, which lies within its interval."
    )
