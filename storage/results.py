"""What each method publishes: `results/METHOD.parquet` and, written last, its summary `results/METHOD.json`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citytide.storage.store import Store, replacing

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame

UNKNOWN = "unknown"


def result_path(store: Store, method: str) -> Path:
    return store.root / "results" / f"{method}.parquet"


def write_result(
    store: Store,
    method: str,
    zones: "GeoDataFrame",
    summary: dict[str, Any],
    tables: "dict[str, DataFrame] | None" = None,
) -> None:
    """The old summary goes first, so that a crash cannot leave it vouching for a different map."""
    path = result_path(store, method)
    with replacing(path) as temporary:
        zones.to_parquet(temporary, index=False)
        path.with_suffix(".json").unlink(missing_ok=True)
    for name, rows in (tables or {}).items():
        with replacing(result_path(store, f"{method}_{name}")) as temporary:
            rows.to_parquet(temporary, index=False)
    with replacing(path.with_suffix(".json")) as temporary:
        temporary.write_text(json.dumps(summary, indent=1, ensure_ascii=False, allow_nan=False), encoding="utf-8")


def read_summary(store: Store, method: str) -> dict[str, Any] | None:
    """The summary of a complete result, or None."""
    path = result_path(store, method)
    summary = path.with_suffix(".json")
    return json.loads(summary.read_bytes()) if path.exists() and summary.exists() else None


def stored_fingerprint(store: Store, method: str) -> str | None:
    summary = read_summary(store, method)
    return summary["fingerprint"] if summary else None


def published_methods(store: Store) -> list[str]:
    names = sorted(path.stem for path in (store.root / "results").glob("[!.]*.json"))
    return [name for name in names if result_path(store, name).exists()]
