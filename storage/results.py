"""What each method publishes: `results/METHOD.parquet` and, written last, its summary `results/METHOD.json`.

Each Parquet file is stamped with its summary's fingerprint. That tells it from a user's file of the same name, and
keeps an old summary from vouching for a new map after a crash.
"""

import io
import json
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from citytide.conf.tables import FORMAT_VERSION
from citytide.storage.locations import Location, attempting, children, fetch, foreign
from citytide.storage.reading.formats.files import open_file
from citytide.storage.spreadsheets import as_csv
from citytide.storage.store import Store, reading_part

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame

UNKNOWN = "unknown"
_STAMP = b"citytide"


def result_path(store: Store, method: str) -> Location:
    return store.root / "results" / f"{method}.parquet"


def _summary_path(store: Store, method: str) -> Location:
    return store.root / "results" / f"{method}.json"


def write_result(
    store: Store,
    method: str,
    zones: GeoDataFrame,
    summary: dict[str, Any],
    tables: dict[str, DataFrame] | None = None,
    worksheets: dict[str, DataFrame] | None = None,
) -> None:
    frames = {method: zones} | {f"{method}_{name}": rows for name, rows in (tables or {}).items()}
    present, earlier = children(store.root / "results"), _own_summary(store, method)
    if (
        f"{method}.json" in present
        and earlier is None
        and not _is_cut_short(_summary_path(store, method), b'{\n "fing')
    ):
        raise foreign(_summary_path(store, method))
    for path in (result_path(store, name) for name in frames):
        is_damaged = (
            f"{method}.json" in present
            and path.name in present
            and _stamp_of(path) == {}
            and _is_cut_short(path, b"PAR1")
        )
        if path.name in present and not (_stamp_of(path) or is_damaged):
            raise foreign(path)
    stamp = {"format_version": FORMAT_VERSION, "fingerprint": summary["fingerprint"]}
    for name, frame in frames.items():
        store.put(result_path(store, name), _stamped(frame, stamp))
    for name in set((earlier or {}).get("results", ())) - frames.keys():  # this training has nothing for it
        if _stamp_of(result_path(store, name)):
            store.remove(result_path(store, name))
    untouched = (earlier or {}).get("worksheets", {})
    written = dict(
        _put_worksheet(store, f"{method}_{name}", rows, untouched) for name, rows in (worksheets or {}).items()
    )
    write_summary(store, method, stamp | summary | {"worksheets": written, "results": list(frames)})


def write_summary(store: Store, method: str, summary: dict[str, Any]) -> None:
    first = {"fingerprint": summary["fingerprint"]}  # by which one that is cut short is known
    text = json.dumps(first | summary, indent=1, ensure_ascii=False, allow_nan=False)
    store.put(_summary_path(store, method), text.encode())


def _is_cut_short(path: Location, beginning: bytes) -> bool:
    """Whether it begins as one of ours does, and doesn't end so."""
    content = fetch(path) or b""
    return beginning.startswith(content[: len(beginning)]) and not content[len(beginning) :].endswith((b"PAR1", b"\n}"))


def _put_worksheet(store: Store, stem: str, rows: DataFrame, untouched: dict[str, str]) -> tuple[str, str]:
    """Its name and digest. A file that a user has edited stays, and the new one takes the next number."""
    content, name, number = as_csv(rows), f"{stem}.csv", 1
    while (there := fetch(store.root / "results" / name)) not in (None, content):
        if sha256(there or b"").hexdigest() == untouched.get(name):
            break
        number += 1
        name = f"{stem}_{number}.csv"
    store.put(store.root / "results" / name, content)
    return name, sha256(content).hexdigest()


def _stamped(frame: DataFrame, stamp: dict[str, Any]) -> bytes:
    frame.to_parquet(plain := io.BytesIO(), index=False)
    rows, stamped = pq.ParquetFile(plain).read(), io.BytesIO()
    pq.write_table(rows.replace_schema_metadata(rows.schema.metadata | {_STAMP: json.dumps(stamp)}), stamped)
    return stamped.getvalue()


def _stamp_of(path: Location) -> dict[str, Any] | None:
    """Empty for a file without one, and None where there is no file."""
    with attempting("read", path):
        try:
            with open_file(str(path)) as file:
                return json.loads((pq.read_metadata(file).metadata or {}).get(_STAMP, "{}"))
        except FileNotFoundError:
            return None
        except pa.ArrowInvalid:
            return {}


def _own_summary(store: Store, method: str) -> dict[str, Any] | None:
    try:
        summary = json.loads(fetch(_summary_path(store, method)) or "null")
    except ValueError:
        return None
    return summary if isinstance(summary, dict) and {"fingerprint", "tables", "runs"} <= summary.keys() else None


def read_summary(store: Store, method: str) -> dict[str, Any] | None:
    """The summary of a complete result, or None."""
    summary = _own_summary(store, method)
    if summary is None or (stamp := _stamp_of(result_path(store, method))) is None:
        return None
    return summary if stamp.get("fingerprint") == summary["fingerprint"] else None


def read_result(store: Store, name: str) -> DataFrame | None:
    """A GeoPandas frame where it has shapes."""
    import geopandas
    import pandas as pd

    content = fetch(result_path(store, name))
    if content is None:
        return None
    with reading_part(result_path(store, name)):
        library = geopandas if "geometry" in pq.read_schema(pa.BufferReader(content)).names else pd
        return library.read_parquet(io.BytesIO(content))


def stored_fingerprint(store: Store, method: str) -> str | None:
    """Of a result none of whose files is missing or damaged."""
    if not (summary := read_summary(store, method)):
        return None
    stamps = (_stamp_of(result_path(store, name)) or {} for name in summary.get("results", ()))
    is_whole = all(stamp.get("fingerprint") == summary["fingerprint"] for stamp in stamps)
    has_worksheets = summary.get("worksheets", {}).keys() <= children(store.root / "results").keys()
    return summary["fingerprint"] if is_whole and has_worksheets else None


def published_methods(store: Store) -> list[str]:
    names = sorted(children(store.root / "results"))
    methods = [name.removesuffix(".json") for name in names if name.endswith(".json") and not name.startswith(".")]
    return [method for method in methods if f"{method}.parquet" in names and read_summary(store, method)]
