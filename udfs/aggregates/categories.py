"""From the names in a POI file to themes."""

import unicodedata
from collections.abc import Mapping

import pyarrow as pa


def themes(names: pa.Array, level: int | None, separator: str, table: Mapping[str, str]) -> pa.Array:
    """The table's entry for the longest leading part of each name, or else the name cut at `level`. Blanks are null."""

    def levels(name: str) -> tuple[str, ...]:
        if separator == ";":
            # Chinese files also use the full-width mark, and Amap lists a POI's further categories after a bar.
            name = name.replace(unicodedata.lookup("FULLWIDTH SEMICOLON"), ";").partition("|")[0]
        return tuple(filter(None, map(str.strip, name.split(separator))))

    known = {levels(name): theme for name, theme in table.items()}

    def theme(name: str) -> str | None:
        parts = levels(name)
        mapped = (known[parts[:depth]] for depth in range(len(parts), 0, -1) if parts[:depth] in known)
        return next(mapped, separator.join(parts[:level]) or None)

    encoded = names.cast(pa.string()).dictionary_encode()
    return pa.array(map(theme, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
