"""Tables as Petastorm datasets. Executors never import this module."""

import json
import pickle
import warnings
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.errors import CitytideError
from citytide.conf.tables import SCHEMAS
from citytide.storage.commit.manifests import METADATA
from citytide.storage.datasets.petastorm_shims import ROOT, Folder, import_petastorm
from citytide.storage.locations import Location, each, put
from citytide.storage.reading.formats.files import open_file
from citytide.storage.store import Draft, Store, reading_part

Batch = dict[str, np.ndarray]


def add_metadata(draft: Draft, files: dict[str, int], lengths: dict[str, int]) -> None:
    """Make the draft a Petastorm dataset. `lengths` gives the fixed length of each list column."""
    petastorm = import_petastorm()
    unischema, keys = petastorm.unischema, petastorm.etl.dataset_metadata
    schema = SCHEMAS[draft.table]
    fields = [
        unischema.UnischemaField(
            column.name, _numpy_type(column.type), (lengths[column.name],) if pa.types.is_list(column.type) else ()
        )
        for column in schema
    ]
    row_groups = dict(zip(files, each(_row_groups, draft.located(files).values()), strict=True))
    metadata = {
        keys.UNISCHEMA_KEY: pickle.dumps(unischema.Unischema(draft.table, fields), protocol=4),
        keys.ROW_GROUPS_PER_FILE_KEY: json.dumps(row_groups),
    }
    pq.write_metadata(schema.with_metadata(metadata), content := pa.BufferOutputStream())
    put(draft.folder / METADATA, content.getvalue(), durable=False)


def _row_groups(path: Location) -> int:
    """An empty file still has a row group, on which make_reader divides by zero."""
    with open_file(str(path)) as file:
        footer = pq.read_metadata(file)
    return footer.num_rows and footer.num_row_groups


def read_batches(store: Store, table: str, columns: list[str] | None = None) -> Iterator[Batch]:
    """One pass over a table, a row group at a time and always in the same order. List columns become matrices."""
    store.require_whole(table)
    version = store.version(table)
    manifest = version.manifest
    if not manifest.rows:
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Please use make_reader")  # it is slower, and no column needs a codec
        reader = import_petastorm().make_batch_reader(
            f"file://{ROOT}",
            filesystem=Folder(version),
            schema_fields=columns,
            workers_count=1,
            results_queue_size=2,
            shuffle_row_groups=False,
        )
    rows = 0
    with reading_part(store.folder(table)), reader:
        for batch in reader:
            rows += len(batch[0])
            yield batch._asdict()
    if rows != manifest.rows:
        raise CitytideError(
            f"{store.folder(table)} gave {rows:,} rows where its manifest lists {manifest.rows:,}. "
            "Delete it and run again to rebuild the table."
        )


def _numpy_type(kind: pa.DataType) -> type:
    if pa.types.is_list(kind):
        return _numpy_type(kind.value_type)
    if pa.types.is_string(kind):
        return np.str_
    return np.datetime64 if pa.types.is_temporal(kind) else kind.to_pandas_dtype()
