import math

import numpy as np
import pytest

from citytide.udfs.geo.coordinates import from_wgs84, to_wgs84


def slow_gcj02(lon, lat):
    def waves(v, *terms):
        return sum(metres * math.sin(v * math.pi * frequency) for metres, frequency in terms) * 2 / 3

    x, y = lon - 105, lat - 35
    east = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * abs(x) ** 0.5
    east += waves(x, (20, 6), (20, 2), (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * abs(x) ** 0.5
    north += waves(x, (20, 6), (20, 2)) + waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    a, e2, phi = 6378245, 0.00669342162296594323, math.radians(lat)
    w = math.sqrt(1 - e2 * math.sin(phi) ** 2)
    return lon + math.degrees(east * w / a / math.cos(phi)), lat + math.degrees(north * w**3 / a / (1 - e2))


def in_china(count):
    rng = np.random.default_rng(0)
    return rng.uniform(75, 134, count), rng.uniform(18, 53, count)


def test_tiananmen_moves_to_its_well_known_positions():
    point = np.array([116.404]), np.array([39.915])
    assert np.ravel(from_wgs84(*point, "gcj02")) == pytest.approx([116.4102445, 39.9164043], abs=1e-7)
    as_baidu = from_wgs84(*to_wgs84(*point, "gcj02"), "bd09")
    assert np.ravel(as_baidu) == pytest.approx([116.4103695, 39.9213370], abs=1e-6)


def test_gcj02_agrees_with_its_slow_twin():
    lon, lat = in_china(300)
    expected = np.array([slow_gcj02(*point) for point in zip(lon, lat, strict=True)])
    assert np.abs(np.column_stack(from_wgs84(lon, lat, "gcj02")) - expected).max() < 1e-7


@pytest.mark.parametrize("crs", ["gcj02", "bd09", "EPSG:3857"])
def test_there_and_back_is_within_ten_centimetres(crs):
    lon, lat = in_china(20_000)
    assert np.abs(np.array(to_wgs84(*from_wgs84(lon, lat, crs), crs)) - [lon, lat]).max() < 9e-7


def test_gcj02_leaves_the_rest_of_the_world_alone():
    assert np.ravel(to_wgs84(np.array([-122.4]), np.array([37.8]), "gcj02")).tolist() == [-122.4, 37.8]


@pytest.mark.parametrize("crs", ["gcj02", "bd09", "EPSG:2227", "EPSG:4547"])
def test_placeholders_stay_placeholders(crs):
    lon, lat = to_wgs84(np.array([0.0, np.nan]), np.array([0.0, np.nan]), crs)
    assert (lon[0], lat[0]) == (0, 0)
    assert not np.isfinite(lon[1])


def test_east_comes_first_even_where_the_standard_puts_north_first():
    assert np.ravel(to_wgs84(np.array([500_000.0]), np.array([0.0]), "EPSG:4547")) == pytest.approx([114, 0])
