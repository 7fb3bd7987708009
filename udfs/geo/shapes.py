"""Where regions lie, and how large they are."""

import numpy as np
import shapely
from geopandas import GeoDataFrame

from citytide.udfs.geo.distance import METRES_PER_DEGREE


def measured(regions: GeoDataFrame) -> GeoDataFrame:
    """With each one's centre as `lon` and `lat`, and its area as `km2`."""
    shapes = np.asarray(regions.geometry.array)
    middle = shapely.centroid(shapes)
    lon, lat = shapely.get_x(middle), shapely.get_y(middle)
    km2 = shapely.area(shapes) * np.cos(np.radians(lat)) * (METRES_PER_DEGREE / 1000) ** 2
    return regions.assign(lon=lon, lat=lat, km2=km2)[["region", "lon", "lat", "km2", "geometry"]]
