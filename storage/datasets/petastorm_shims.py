"""What Petastorm 0.12.1 misses in today's pyarrow and numpy.

Only Petastorm's own modules see these stand-ins: pyarrow and numpy stay as they are for everyone else.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from citytide.storage.commit.manifests import METADATA, Version
from citytide.storage.reading.formats.files import open_file

ROOT = "/dataset"


@dataclass(frozen=True)
class Folder:
    """The files of one version of a table, as a file system that holds them under `ROOT`.

    Petastorm cuts a URL at `#` or `?`, so the real path never goes into one.
    """

    version: Version

    def open(self, name: str) -> pa.NativeFile:
        return open_file(str(self.version.locate(name.removeprefix(f"{ROOT}/"))))


@dataclass(frozen=True)
class _Piece:
    path: str
    open_file_func: Any = None
    row_group: int | None = None
    partition_keys: tuple[()] = ()

    def read(self, columns: Iterable[str], partitions: None) -> pa.Table:
        with self.open_file_func(self.path) as file:
            return pq.ParquetFile(file).read_row_group(self.row_group, sorted(columns))


class _Dataset:
    metadata = partitions = None

    def __init__(self, paths: str, filesystem: Folder, **_: Any) -> None:
        self.paths, self.fs = paths, filesystem
        self.pieces = [_Piece(f"{ROOT}/{name}") for name in filesystem.version.manifest.files]
        with filesystem.open(METADATA) as file:
            self.common_metadata = pq.read_metadata(file)


@cache
def import_petastorm() -> ModuleType:
    gone = {
        "pyarrow.filesystem": SimpleNamespace(LocalFileSystem=Folder),
        "pyarrow.hdfs": SimpleNamespace(HadoopFileSystem=type("HadoopFileSystem", (), {})),
    }
    sys.modules.update(gone)  # type: ignore[arg-type]
    try:
        import petastorm
    finally:
        for name in gone:
            del sys.modules[name]
    parquet = SimpleNamespace(ParquetDataset=_Dataset, ParquetDatasetPiece=_Piece)
    for module in (petastorm.reader, petastorm.arrow_reader_worker, petastorm.etl.dataset_metadata):
        module.pq = parquet
    petastorm.arrow_reader_worker.np = SimpleNamespace(unicode_=np.str_, vstack=np.vstack, random=np.random)
    return petastorm
