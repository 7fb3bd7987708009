"""A result as a file for GIS, a spreadsheet or print."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS
from pyproj.exceptions import CRSError

from citytide.conf.base import unknown_name
from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.storage.locations import attempting, children, put
from citytide.storage.results import published_methods, read_result
from citytide.storage.spreadsheets import as_csv
from citytide.storage.store import Store
from citytide.udfs.geo.coordinates import BD09, GCJ02, WGS84, from_wgs84

_SUFFIXES = (".gpkg", ".geojson", ".shp", ".csv", ".png", ".svg")
_SHAPEFILE_NAME_BYTES = 10


def export_result(config: Config, result: str, path: Path, crs: str, at: str | None, replace: bool) -> Path:
    store, suffix = Store(config.output), path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise CitytideError(f"Cannot tell what to write from the name {path.name}. End it in {', '.join(_SUFFIXES)}.")
    system, rows = _system(crs), _result(store, result)
    if suffix != ".csv" and not len(rows):
        raise CitytideError(f"{result} has no rows to map. Its notes in the report say why.")
    if suffix != ".csv" and not isinstance(rows, GeoDataFrame):
        raise CitytideError(f"{result} has no shapes to map. Export it as .csv.")
    rows = _frame(result, rows, at, suffix in (".png", ".svg"))
    if suffix in (".png", ".svg"):
        from citytide.report.charts.picture import picture

        title = ", ".join(filter(None, (result, at, "simulated" * config.simulated)))
        contents = {path: picture(*_coloured(store, result, rows), title, suffix == ".png")}
    else:
        rows = _projected(rows, system, crs) if isinstance(rows, GeoDataFrame) else rows
        contents = {path: as_csv(_flat(rows))} if suffix == ".csv" else _gis_files(rows, path)
    if not replace and (taken := [file for file in contents if file.exists()]):
        raise CitytideError(f"{taken[0]} exists. Choose another name, or add --replace.")
    for file, content in contents.items():
        put(file, content)
    return path


def _result(store: Store, name: str) -> pd.DataFrame:
    """Only what is safe to publish."""
    methods = published_methods(store)
    files = sorted(Path(file) for file in children(store.root / "results"))
    known = [file.stem for file in files if file.suffix == ".parquet" and file.stem.partition("_")[0] in methods]
    if not known:
        raise CitytideError(f"{store.root} has no results. Make them with: citytide run CITY.yaml")
    if name not in known:
        raise CitytideError(unknown_name("result", name, known))
    return read_result(store, name)


def _frame(result: str, rows: pd.DataFrame, at: str | None, just_one: bool) -> pd.DataFrame:
    from citytide.report.map.layers import frames_of

    frames = frames_of(rows)
    if at is None and not (just_one and len(frames) > 1):
        return rows
    hour = str(at).removesuffix(":00")
    if (title := f"{int(hour):02}:00" if hour.isdecimal() else str(at)) in frames:
        return frames[title]
    if "" in frames:
        raise CitytideError(f"{result} is the same at all times. Leave --at out.")
    raise CitytideError(
        f"Say when, with --at: {'an hour from 0 to 23' if 'from_hour' in rows else ' or '.join(frames)}."
    )


def _coloured(store: Store, result: str, rows: GeoDataFrame) -> tuple[GeoDataFrame, dict[str, str]]:
    """As in the report."""
    from citytide.report.colours import city_uses, colours
    from citytide.report.map.layers import further_maps

    method, _, own = result.partition("_")
    for declared, shown in further_maps(store, method):
        if declared.result == own:
            return shown, declared.colours
    if "label" not in rows:
        raise CitytideError(f"{result} has no labels to colour a picture by. Export it as .gpkg or .csv.")
    return rows, colours(rows["label"], city_uses(store))


def _system(crs: str) -> str | CRS:
    if (name := crs.lower().replace("-", "").replace(" ", "")) in (WGS84, GCJ02, BD09):
        return name
    try:
        return CRS.from_user_input(crs)
    except CRSError:
        raise CitytideError(
            f"'{crs}' is no coordinate system. Give wgs84, gcj02, or a code such as EPSG:4547."
        ) from None


def _projected(rows: GeoDataFrame, system: str | CRS, asked: str) -> GeoDataFrame:
    """GCJ-02 has no code of its own, so such files say WGS84, as China's base maps do."""
    if isinstance(system, str):
        shapes = shapely.transform(rows.geometry.array, lambda *xy: from_wgs84(xy[0], xy[1], system), interleaved=False)
        return rows.set_geometry(shapes, crs=4326)
    rows = rows.to_crs(system)
    if len(rows) and not abs(rows.total_bounds).max() < 1e12:
        raise CitytideError(f"The city lies outside what {asked} can show. Choose a system for its part of the world.")
    return rows


def _flat(rows: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(rows, GeoDataFrame):
        return rows
    (x, y), digits = (("lon", "lat"), 7) if rows.crs.is_geographic else (("x", "y"), 2)
    inside = rows.geometry.representative_point()
    places = {
        x: inside.x.round(digits),
        y: inside.y.round(digits),
        "WKT": rows.geometry.to_wkt(rounding_precision=digits),
    }
    return pd.DataFrame(rows.drop(columns="geometry")).assign(**places)


def _gis_files(rows: GeoDataFrame, path: Path) -> dict[Path, bytes]:
    """A shapefile is several."""
    limit, names = _SHAPEFILE_NAME_BYTES if path.suffix.lower() == ".shp" else 255, dict[str, str]()
    for column in rows:
        name, number = column.encode()[:limit].decode(errors="ignore"), 1
        while name.lower() in map(str.lower, names.values()):  # GIS formats ignore case
            number += 1
            name = f"{column.encode()[: limit - 1 - len(str(number))].decode(errors='ignore')}_{number}"
        names[column] = name
    with TemporaryDirectory() as folder, attempting("write", path):
        rows.rename(columns=names).to_file(
            Path(folder) / f"layer{path.suffix.lower()}", layer=None if limit < 255 else path.stem
        )
        files = {file.suffix: file.read_bytes() for file in Path(folder).iterdir()}
    return {path if suffix == path.suffix.lower() else path.with_suffix(suffix): data for suffix, data in files.items()}
