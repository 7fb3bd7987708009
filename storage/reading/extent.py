"""Where and when an input lies, from a sample that takes seconds to read."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from citytide.conf.errors import CitytideError
from citytide.storage.reading.source import Source

_WHOLE_ROWS = 3_000_000
_PIECES, _ROWS_PER_PIECE = 12, 100_000
_TRIMMED = 0.001  # of the rows at each end, so that a wild fix or a stray date doesn't set the extent

Box = tuple[float, float, float, float]  # west, south, east, north


@dataclass(frozen=True)
class Extent:
    rows: int
    whole: bool
    box: Box | None
    times: tuple[int, int] | None
    fault: str | None

    def lines(self, timezone: str) -> list[str]:
        lines = []
        if self.box:
            lines.append("extent: longitude {0:.3f} to {2:.3f}, latitude {1:.3f} to {3:.3f}".format(*self.box))
        if self.times:
            first, last = (datetime.fromtimestamp(time, ZoneInfo(timezone)) for time in self.times)
            lines.append(f"dates: {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}, {timezone} time")
        if lines and not self.whole:
            lines[-1] += f" (in a sample of {self.rows:,} rows)"
        return lines + ([f"will be set aside: {self.fault}"] if self.fault else [])


def sample_of(source: Source) -> tuple[list[pa.RecordBatch], bool, str | None]:
    """Some rows, whether they are all, and their first fault."""
    whole = sum(piece.rows for piece in source.pieces) <= _WHOLE_ROWS
    count = len(source.pieces)
    chosen = range(count) if whole else np.unique(np.linspace(0, count - 1, _PIECES).round().astype(int))
    batches, fault = [], None
    for index in chosen:
        piece, rows = source.pieces[index], 0
        for chunk, raw in piece.raw():
            batches.append(piece.parser(raw))
            fault = fault or source.fault(piece, chunk, raw, batches[-1])
            rows += len(raw)
            if not whole and rows >= (_WHOLE_ROWS if index == count - 1 else _ROWS_PER_PIECE):
                break
    return batches, whole, fault


def extent_of(source: Source) -> Extent:
    batches, whole, fault = sample_of(source)

    def values(*roles: str) -> np.ndarray:
        columns = [batch[role] for batch in batches for role in roles if role in source.roles]
        return np.concatenate([[], *(column.cast(pa.float64()).to_numpy(zero_copy_only=False) for column in columns)])

    lon, lat = values("lon", "origin_lon", "destination_lon"), values("lat", "origin_lat", "destination_lat")
    if "geometry" in source.roles and batches:
        import shapely

        shapes = shapely.from_wkb(np.concatenate([b["geometry"].to_numpy(zero_copy_only=False) for b in batches]))
        lon, lat = shapely.bounds(shapes).reshape(-1, 2).T
    placed = np.isfinite(lon + lat) & ((lon != 0) | (lat != 0))
    box = None
    if placed.any():
        (west, east), (south, north) = _range(lon[placed]), _range(lat[placed])
        box = west, south, east, north
    time = values("time", "start")
    first, last = _range(time[np.isfinite(time)]) if np.isfinite(time).any() else (None, None)
    times = (int(first), int(last)) if first is not None and last is not None else None
    return Extent(sum(map(len, batches)), whole, box, times, fault)


def _range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [_TRIMMED, 1 - _TRIMMED], method="nearest")
    return float(low), float(high)


def require_overlap(path: str, box: Box, other_path: str, other: Box) -> None:
    """Two inputs of one city must lie within about 10 km of each other."""

    def meets(a: Box, b: Box) -> bool:
        return a[0] <= b[2] + 0.1 and b[0] <= a[2] + 0.1 and a[1] <= b[3] + 0.1 and b[1] <= a[3] + 0.1

    if meets(box, other):
        return
    swapped = meets((box[1], box[0], box[3], box[2]), other)
    cause = "One of them has lon and lat swapped: map them under `columns`." if swapped else "Check the `crs` of each."
    here, there = (f"{(b[0] + b[2]) / 2:.2f}°E {(b[1] + b[3]) / 2:.2f}°N" for b in (box, other))
    raise CitytideError(f"{path} (around {here}) does not overlap {other_path} (around {there}). {cause}")
