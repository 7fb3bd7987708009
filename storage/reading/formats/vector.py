"""Shapefiles, GeoPackages, GeoJSON and their like, through GDAL. These are small inputs, and are read whole."""

import shutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.storage.reading.formats.compression import encoding_of, members, open_stream
from citytide.storage.reading.formats.files import Chunk, Span, open_file, reading
from citytide.storage.reading.listing import list_files, write_ahead_log

SHAPEFILE, GEOJSON = "shapefile", "GeoJSON"
SUFFIXES = {".shp": SHAPEFILE, ".gpkg": "GeoPackage", ".geojson": GEOJSON, ".fgb": "FlatGeobuf", ".kml": "KML"}
_DBF_HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class VectorFile:
    path: str
    format: str
    timezone: str  # tells the code page
    packing: str | None = None
    member: str | None = None
    encoding: str | None = None
    layer: str | None = None
    names: tuple[str, ...] = ()
    crs: str | None = None

    @property
    def details(self) -> dict[str, str]:
        details = {"format": self.format + (f" ({self.packing})" if self.packing else "")}
        return details | {name: text for name, text in (("layer", self.layer), ("encoding", self.encoding)) if text}

    def chunks(self, span: Span, columns: list[str], hints: dict[str, pa.DataType], brief: bool) -> Iterator[Chunk]:
        import pyogrio

        with self.local() as path:
            wanted = [name for name in columns if name != "geometry"]
            meta, table = pyogrio.read_arrow(
                path, layer=self.layer, encoding=None if self.format == GEOJSON else self.encoding, columns=wanted
            )
        shape = meta["geometry_name"] or "wkb_geometry"
        table = table.rename_columns(["geometry" if name == shape else name for name in table.column_names])
        for rows in table.combine_chunks().to_batches():
            yield Chunk(rows, lambda index: f"feature {index + 1}")

    @contextmanager
    def local(self) -> Iterator[Path]:
        """A plain local copy for GDAL, unless the file is one already."""
        from pyogrio.errors import DataLayerError, DataSourceError

        with reading(self.path), TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of measures dropped and rings closed
            try:
                yield self._unpack(Path(folder))
            except (DataSourceError, DataLayerError) as error:
                raise CitytideError(
                    f"{self.path} cannot be read as {self.format}: it is truncated, corrupt or in another format "
                    f"({str(error).split('; It might help')[0]}). Export it again."
                ) from None

    def _unpack(self, folder: Path) -> Path:
        if self.format != GEOJSON and not self.packing and "://" not in self.path:
            return Path(self.path)
        target = folder / f"layer{next(suffix for suffix, name in SUFFIXES.items() if name == self.format)}"
        if self.format == GEOJSON:  # GDAL takes only UTF-8
            with open_stream(self.path, self.packing, self.member) as stream:
                data = stream.read()
            target.write_bytes(
                data.decode(self.encoding or encoding_of(data, self.timezone) or "utf-8", "replace").encode()
            )
            return target
        parts = {target: (self.path, self.member)}
        if self.format == SHAPEFILE and self.member:
            with open_file(self.path) as source, zipfile.ZipFile(source) as archive:
                names = [name for name in members(archive) if name[:-4] == self.member[:-4]]
            parts = {target.with_suffix(name[-4:].lower()): (self.path, name) for name in names}
        elif self.format == SHAPEFILE:
            parts = {target.with_suffix(Path(f.path).suffix.lower()): (f.path, None) for f in list_files(self.path)}
        for log in write_ahead_log(self.path):
            parts[target.with_name(f"{target.name}-wal")] = log.path, None
        for copy, (path, member) in parts.items():
            with open_stream(path, self.packing, member) as stream, copy.open("wb") as sink:
                shutil.copyfileobj(stream, sink)
        return target


def open_vector(file: VectorFile, has_crs: bool) -> tuple[VectorFile, list[Span]]:
    """Fill in the layer, encoding, columns and coordinate system of `file`."""
    import pyogrio

    with file.local() as path:
        encoding = _shapefile_encoding(file, path) if file.format == SHAPEFILE else None
        layer = None
        if file.format not in (SHAPEFILE, GEOJSON):
            layers = pyogrio.list_layers(path)
            spatial = [name for name, kind in layers if kind or name == file.layer]
            layer = choose(file.path, "layer", spatial or [name for name, _ in layers], file.layer)
        info = pyogrio.read_info(path, layer=layer, encoding=encoding, force_feature_count=True)
    if file.format == SHAPEFILE and not info["crs"] and not has_crs:
        raise CitytideError(
            f"{file.path} has no .prj file beside it, so its coordinate system is unknown. "
            "Restore that file, or state it: `crs: EPSG:4326` for longitudes and latitudes."
        )
    names = (*(name for name in info["fields"] if name != "geometry"), *(["geometry"] if info["geometry_type"] else []))
    crs = None if "Undefined" in (info["crs"] or "") else info["crs"]
    spans = [Span(0, None, info["features"])] if info["features"] else []
    return replace(
        file,
        encoding=encoding or (file.encoding if file.format == GEOJSON else None),
        layer=layer,
        names=names,
        crs=crs,
    ), spans


def choose(path: str, kind: str, names: list[str], wanted: str | None) -> str:
    """The one layer, sheet or zipped file to read."""
    chosen = [name for name in names if wanted in (None, name, PurePosixPath(name).stem, PurePosixPath(name).name)]
    if len(chosen) == 1:
        return chosen[0]
    if not names:
        raise CitytideError(f"{path} holds no {kind} with data.")
    fault = f"no {kind} '{wanted}'" if wanted and not chosen else f"more than one {kind}"
    raise CitytideError(f"{path} has {fault}: it holds {', '.join(names[:20])}. Choose one with `layer: {names[0]}`.")


def _shapefile_encoding(file: VectorFile, path: Path) -> str | None:
    beside = {Path(found.path).suffix.lower(): Path(found.path) for found in list_files(str(path))}
    for suffix in (".shx", ".dbf"):
        if suffix not in beside:
            raise CitytideError(f"{file.path} has no {suffix} file beside it. Copy all the files of the shapefile.")
    with path.open("rb") as shapes, beside[".dbf"].open("rb") as table:
        stated_bytes, head = 2 * int.from_bytes(shapes.read(28)[24:], "big"), table.read(_DBF_HEAD_BYTES)
    rows, start, width = (int.from_bytes(head[a:b], "little") for a, b in ((4, 8), (8, 10), (10, 12)))
    if path.stat().st_size < stated_bytes or beside[".dbf"].stat().st_size < start + rows * width:
        raise CitytideError(f"{file.path} or its .dbf is truncated. Copy the shapefile again.")  # GDAL would read on
    if file.encoding or ".cpg" in beside:
        return file.encoding
    names = [head[at : at + 11].partition(b"\0")[0] for at in range(32, start - 1, 32)]
    return encoding_of(b"\n".join([*names, *head[start:].replace(b"\0", b" ").split()[:-1], b""]), file.timezone)
