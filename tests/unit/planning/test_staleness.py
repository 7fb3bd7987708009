"""A setting makes stale the steps that use it, and no others."""

import pytest

from citytide import load_config
from citytide.conf.settings import METHODS
from citytide.conf.tables import STEPS
from citytide.planning.staleness import lineage
from citytide.storage.store import Store


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ("scoring.folds=3", {"fusion", "ufai", "attstfn"}),
        ("dpmm.chains=3", {"dpmm"}),
        ("trips.max_hours=3", {"trips"}),
        ("stays.min_minutes=45", {"stays", "anchors", "tower_hours"}),
        ("privacy.min_count=20", {"support", "trip_support", "od", "node_support", *METHODS}),
        ("simulated=true", set()),
    ],
)
def test_a_setting_enters_the_lineage_of_just_its_steps(tmp_path, change, stale):
    (records := tmp_path / "records.csv").write_text("user,time,lon,lat\n")
    city = {"timezone": "UTC", "output": tmp_path / "out", "inputs": {"signalling": records}}
    before, after, store = load_config(city), load_config(city, [change]), Store(tmp_path / "out")
    assert {name for name in (*STEPS, *METHODS) if lineage(before, store, name) != lineage(after, store, name)} == stale
