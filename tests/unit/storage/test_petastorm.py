import datetime
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from citytide.conf.errors import CitytideError
from citytide.storage.datasets.petastorm_adapter import add_metadata, read_batches
from citytide.storage.store import Manifest, Store

X = np.arange(11 * 6, dtype=np.float32).reshape(11, 6)
MONDAY = datetime.date(2024, 3, 4)


def write(store, change=lambda manifest: manifest):
    rows = pa.table(
        {
            "region": pa.array([f"区{i}" for i in range(11)]).dictionary_encode(),
            "week": [MONDAY] * 11,
            "x": list(X),
            "covered": list(X[:, :3]),
            "support": np.arange(11.0),
            "weekend": [0b1100000] * 11,
        }
    )
    with store.drafting("region_weeks") as draft:
        files = draft.write(rows[:7], "a", 3) | draft.write(rows[:0], "b") | draft.write(rows[7:], "c", 3)
        add_metadata(draft, files, {"x": 6, "covered": 3})
        store.commit(draft, change(Manifest("f", {}, files)))
    return store


def test_every_row_comes_back_in_order_from_any_folder(tmp_path):
    batches = list(read_batches(write(Store(tmp_path / "城市 #1?")), "region_weeks"))
    assert [len(batch["x"]) for batch in batches] == [3, 3, 1, 3, 1]
    np.testing.assert_array_equal(np.concatenate([batch["x"] for batch in batches]), X)
    assert batches[3]["region"].tolist() == ["区7", "区8", "区9"]
    assert batches[0]["week"][0] == MONDAY


def test_only_the_columns_asked_for_are_read(tmp_path):
    batches = list(read_batches(write(Store(tmp_path)), "region_weeks", ["region", "support"]))
    assert set(batches[0]) == {"region", "support"}
    assert sum(batch["support"].sum() for batch in batches) == 55


def test_a_short_pass_is_an_error(tmp_path):
    store = write(Store(tmp_path), lambda manifest: replace(manifest, files=manifest.files | {"a.parquet": 8}))
    with pytest.raises(CitytideError, match="gave 11 rows where its manifest lists 12"):
        list(read_batches(store, "region_weeks"))


def test_the_table_stays_plain_parquet_and_pyarrow_stays_unpatched(tmp_path):
    store = write(Store(tmp_path))
    list(read_batches(store, "region_weeks"))
    assert pq.read_table(store.folder("region_weeks"))["x"].to_pylist() == X.tolist()
    assert pq.ParquetDataset.__module__.startswith("pyarrow")
    assert "pyarrow.hdfs" not in sys.modules
    assert not hasattr(np, "unicode_")
