"""An uncommitted version of a table. Tasks get a copy and write their parts into it."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.tables import SCHEMAS, TABLES
from citytide.storage.locations import Location, files_under, put

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from citytide.storage.store import Store


@dataclass(frozen=True)
class Draft:
    table: str
    folder: Location
    kept: dict[str, str] = field(default_factory=dict, compare=False)  # as in Version

    def write(self, rows: pa.Table, part: str, row_group_size: int | None = None) -> dict[str, int]:
        """Write one file. A task that runs twice replaces its own file, so nothing doubles."""
        schema, name, content = SCHEMAS[self.table], f"{part}.parquet", pa.BufferOutputStream()
        # Dictionary columns are written as they are, which spares spelling out millions of region ids.
        columns = [
            rows[column.name] if pa.types.is_dictionary(rows[column.name].type) else rows[column.name].cast(column.type)
            for column in schema
        ]
        pq.write_table(
            pa.table(columns, names=schema.names),
            content,
            row_group_size=row_group_size,
            use_dictionary=[column.name for column in schema if column.type == pa.string()],
            # Measured times and positions hardly shrink, and trying costs more than all else.
            compression={_leaf(column): "none" if _is_measured(self.table, column) else "snappy" for column in schema},
            write_statistics=False,
            store_schema=False,
        )
        put(self.folder / name, content.getvalue(), durable=False)
        return {name: rows.num_rows}

    def write_empty(self) -> dict[str, int]:
        """A table with no rows still needs one file, for its columns."""
        return self.write(SCHEMAS[self.table].empty_table(), "empty")

    def write_geo(self, frame: GeoDataFrame) -> dict[str, int]:
        frame.to_parquet(content := io.BytesIO(), index=False)
        put(self.folder / "part-0.parquet", content.getvalue(), durable=False)
        return {"part-0.parquet": len(frame)}

    def keep(self, store: Store, names: Iterable[str]) -> None:
        """Take these files over from the committed version: by hard link on a disk, and otherwise by reference."""
        if names := list(names):
            store.backend.keep(self, store.version(self.table), names)

    def located(self, names: Iterable[str]) -> dict[str, Location]:
        """Where the files lie that were written or kept."""
        area, elsewhere = self.folder.parent.parent, self.kept and self.kept.keys() - files_under(self.folder)
        return {name: (area / self.kept[name] if name in elsewhere else self.folder) / name for name in names}


def _leaf(column: pa.Field) -> str:
    return column.name + ".list.element" * pa.types.is_list(column.type)


def _is_measured(table: str, column: pa.Field) -> bool:
    return TABLES[table].is_private and (pa.types.is_timestamp(column.type) or pa.types.is_floating(column.type))
