"""Outputs of earlier releases open whole, and are never replaced at the cost of a day."""

import json

import pandas as pd
import pytest
from cities import configure, dwell, records, spans

import citytide
from citytide.conf.errors import CitytideError

pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture
def first_format(tmp_path):
    """A city whose `stays` and `anchors` lie as release 0.1 wrote them: plain part names, and few facts."""
    (raw := tmp_path / "raw").mkdir()
    records({"a": dwell(1, 9, 0)}).to_parquet(raw / "monday.parquet")
    records({"a": dwell(37, 44, 5000)}).to_parquet(raw / "tuesday.parquet")
    config = configure(tmp_path, signalling=raw)
    output = citytide.run(config, "stays")
    for folder in (output / "private" / "stays", output / "private" / "anchors"):
        now, files = json.loads((folder / "_manifest.json").read_text()), {}
        for name, rows in now["files"].items():
            path = (folder / name).rename((folder / name).with_name(name[name.index("part-") :]))
            files[str(path.relative_to(folder))] = rows
        lineage = {name: value for name, value in now["recipe"].items() if name != "forgotten"} | {"format_version": 1}
        facts = {"inputs": {"signalling": {"span": [0, 1], "outages": []}}, "centre": [116.5, 39.5], "regions": []}
        then = {"fingerprint": "earlier", "recipe": lineage, "files": files, "facts": facts, "format_version": 1}
        (folder / "_manifest.json").write_text(json.dumps(then))
    return config, output, raw


def test_format_1_is_read_and_then_made_again(first_format):
    config, output, _ = first_format
    assert spans(output, "a") == [(1, 9), (37, 44)]
    before = citytide.read(output, "anchors")
    citytide.run(config, "trips")
    assert json.loads((output / "private" / "stays" / "_manifest.json").read_text())["format_version"] == 2
    assert spans(output, "a") == [(1, 9), (37, 44)]
    pd.testing.assert_frame_equal(citytide.read(output, "anchors"), before)


def test_format_1_is_kept_where_a_raw_file_is_gone(first_format):
    config, output, raw = first_format
    (raw / "monday.parquet").unlink()
    with pytest.raises(CitytideError, match=r"is in format 1.*Restore"):
        citytide.run(config, "stays")
    assert spans(output, "a") == [(1, 9), (37, 44)]
