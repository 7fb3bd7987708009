"""The distinct shapes of all layers, in Web Mercator and made small."""

from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame

from citytide.udfs.geo.coordinates import from_wgs84

_DETAIL = 100  # a usual region is drawn to this part of its width


class Outlines:
    def __init__(self) -> None:
        self._numbers: dict[tuple[str, bytes], int] = {}

    def add(self, regions: GeoDataFrame) -> list[int]:
        """Each region's number. An older result may give an id another shape, which then gets another number."""
        keys = zip(regions["region"], regions.geometry.to_wkb(), strict=True)
        return [self._numbers.setdefault(key, len(self._numbers)) for key in keys]

    def packed(self) -> dict[str, Any]:
        """Steps from point to point in whole `unit`s, and where each ring, polygon and shape begins."""
        shapes = shapely.from_wkb([shape for _, shape in self._numbers])
        shapes = shapely.transform(shapes, lambda lon, lat: from_wgs84(lon, lat, "EPSG:3857"), interleaved=False)
        unit = max(float(np.sqrt(np.median(shapely.area(shapes)))) / _DETAIL / 2, 0.01)
        parts, shape = shapely.get_parts(shapely.simplify(shapes, 2 * unit), return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        steps = np.diff(np.rint(points / unit).astype(np.int64), axis=0, prepend=0)
        starts = {"rings": (ring, rings), "parts": (part, parts), "shapes": (shape, shapes)}
        return {
            "ids": [name for name, _ in self._numbers],
            "unit": unit,
            "x": steps[:, 0].tolist(),
            "y": steps[:, 1].tolist(),
        } | {
            name: np.searchsorted(owner, np.arange(len(owners) + 1)).tolist()
            for name, (owner, owners) in starts.items()
        }
