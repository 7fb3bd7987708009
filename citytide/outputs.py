"""Reading what a run wrote."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from citytide.conf.base import unknown_name
from citytide.conf.errors import CitytideError
from citytide.conf.load import ConfigLike, load_config
from citytide.conf.tables import SCHEMAS
from citytide.storage.key import load_key
from citytide.storage.results import read_result
from citytide.storage.store import Store
from citytide.training import METHODS
from citytide.udfs.columns import in_one_piece


def read(output: str | Path, name: str) -> pd.DataFrame:
    """A table, or a method's result, as a pandas frame; a GeoPandas one where it has shapes."""
    store, name = Store(output), Path(name).stem
    if name in SCHEMAS:
        return store.read_geo(name) if "geometry" in SCHEMAS[name].names else store.read(name).to_pandas()
    if (result := read_result(store, name)) is not None:
        return result
    if name in METHODS:
        raise CitytideError(f"{store.root} has no result of {name}. Make it with: citytide run CITY.yaml {name}")
    raise CitytideError(unknown_name("table or method", name, [*SCHEMAS, *METHODS]))


def show(config: ConfigLike, *, overrides: Iterable[str] = ()) -> Any:
    """The report's map, which a notebook displays."""
    from citytide.report.page import notebook_map

    return notebook_map(load_config(config, overrides))


def export(
    config: ConfigLike,
    result: str,
    path: str | Path,
    *,
    crs: str | int = "wgs84",
    at: str | int | None = None,
    replace: bool = False,
    overrides: Iterable[str] = (),
) -> Path:
    """Write a result, such as `fusion` or `fusion_zones`, as .gpkg, .geojson, .shp, .csv, .png or .svg.

    `crs` is wgs84, gcj02 or an EPSG code. `at` picks an hour of tp2e, or a day type of the embedding.
    """
    from citytide.report.export import export_result

    when = None if at is None else str(at)
    return export_result(load_config(config, overrides), result, Path(path).absolute(), str(crs), when, replace)


def pseudonyms(output: str | Path, ids: Iterable[Any]) -> np.ndarray:
    """The `user` values of these raw ids, in order, for joining one's own attributes to the private tables."""
    from citytide.storage.reading.values.scalars import ids as clean_ids
    from citytide.udfs.records.pseudonyms import pseudonyms as hashed

    series = pd.Series(ids if isinstance(ids, pd.Series | np.ndarray) else list(ids))
    column = clean_ids(in_one_piece(series.astype("string") if series.dtype == object else series))
    if column.null_count:
        raise CitytideError(f"{column.null_count} of the ids are empty, or floats that have lost digits.")
    return hashed(column, load_key(Store(output)))
