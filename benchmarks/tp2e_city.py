"""A city of planted zones, as trips and POIs. Each zone has one to three themes a day, and its own change hours.

Zones are Voronoi patches of about 36 squares. Neighbouring zones differ in theme for at least six hours.
POIs stand in complexes of one category; 15% of them are of a random one, and a tenth are missing from the file.
70% of trip ends go to a POI of their zone's theme of the hour, 25% to any POI of the square and 5% anywhere in it.
Positions are off by 40 m and times by 15 minutes. Squares' volumes are log-normal (σ 0.6), and nights are quiet.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyproj import Proj
from scipy.spatial import KDTree

THEMES = np.array(["home", "office", "food", "shopping", "nightlife", "school", "leisure", "industry"])
RHYTHM = np.array([3, 2, 1, 1, 1, 2, 5, 9, 12, 9, 7, 7, 8, 7, 7, 7, 8, 11, 12, 9, 8, 7, 6, 4])
MONDAY = pd.Timestamp("2019-03-04", tz="Asia/Shanghai")
CORNER_M = (420_000, 4_390_000)
SQUARES_PER_ZONE, COMPLEXES = 36, 10


@dataclass
class City:
    pois: pd.DataFrame
    trips: pd.DataFrame
    zone: pd.Series  # by region id
    schedule: np.ndarray  # zone × hour: the theme


def plant(side, seed, square_m=500, pois_per_square=100, trips_per_square=600, days=14):
    random, squares = np.random.default_rng(seed), side * side
    place = np.stack(np.divmod(np.arange(squares), side), axis=1)
    zone = KDTree(random.uniform(0, side, (max(2, squares // SQUARES_PER_ZONE), 2))).query(place + 0.5)[1]
    schedule = _schedules(random, zone, place)

    # A square's first three complexes hold its zone's themes of night, noon and evening, and three more repeat them.
    kind = random.integers(len(THEMES), size=(squares, COMPLEXES))
    kind[:, :6] = schedule[zone][:, [0, 13, 23] * 2]
    centre = (place[:, None] + random.uniform(0.05, 0.95, (squares, COMPLEXES, 2))) * square_m
    each = round(pois_per_square / 0.9 / COMPLEXES)
    poi = centre[:, :, None] + random.normal(0, 20, (squares, COMPLEXES, each, 2))
    stray = random.random(poi.shape[:3]) < 0.15
    category = np.where(stray, random.integers(len(THEMES), size=stray.shape), kind[:, :, None])
    listed = random.random(stray.shape) < 0.9
    names = np.char.add(np.char.add(THEMES[category[listed]], ";kind "), random.choice(list("abc"), listed.sum()))
    pois = pd.DataFrame({"category": names, **_degrees(poi[listed])})

    count = squares * trips_per_square
    hour = random.choice(24, count, p=RHYTHM / RHYTHM.sum())
    seconds = (random.integers(days, size=count) * 24 + hour + random.random(count)) * 3600
    seconds = (seconds + random.normal(0, 900, count)) % (days * 86_400)
    trips = {"start": MONDAY + pd.to_timedelta(seconds.astype(int), "s")}
    volume = random.lognormal(0, 0.6, squares)
    for end in ("origin", "destination"):
        square, draw = random.choice(squares, count, p=volume / volume.sum()), random.random(count)
        slot = (schedule[:, :, None] == schedule[:, None, [0, 13, 23]]).argmax(axis=2)[zone[square], hour]
        complex_ = np.where(draw < 0.7, slot + 3 * random.integers(2, size=count), random.integers(10, size=count))
        xy = poi[square, complex_, random.integers(each, size=count)] + random.normal(0, 40, (count, 2))
        anywhere = draw > 0.95
        xy[anywhere] = (place[square[anywhere]] + random.random((anywhere.sum(), 2))) * square_m
        trips |= _degrees(xy.clip(1, side * square_m - 1), f"{end}_")
    ids = [f"50N_{column}_{row}" for column, row in place + np.array(CORNER_M) // square_m]
    return City(pois, pd.DataFrame(trips), pd.Series(zone, ids), schedule)


def _schedules(random, zone, place):
    pairs = zone[KDTree(place).query_pairs(1.5, output_type="ndarray")]
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    schedule = np.zeros((zone.max() + 1, 24), int)
    for own in range(len(schedule)):
        earlier = schedule[pairs[pairs[:, 1] == own, 0]]
        while True:
            changes = np.sort(
                random.permutation([random.integers(7, 13), random.integers(16, 22)])[: random.integers(3)]
            )
            schedule[own] = random.permutation(len(THEMES))[np.searchsorted(changes, np.arange(24), side="right")]
            if ((earlier != schedule[own]).sum(axis=1) >= 6).all():
                break
    return schedule


def _degrees(xy, prefix=""):
    lon, lat = Proj(proj="utm", zone=50, ellps="WGS84")(*(xy + CORNER_M).T, inverse=True)
    return {f"{prefix}lon": lon, f"{prefix}lat": lat}


def write(city, folder, square_m=500):
    """Returns the configuration."""
    folder.mkdir(parents=True, exist_ok=True)
    city.pois.to_csv(folder / "pois.csv", index=False, float_format="%.6f")
    city.trips.to_parquet(folder / "trips.parquet", index=False, row_group_size=500_000, coerce_timestamps="us")
    return {
        "timezone": "Asia/Shanghai",
        "simulated": True,
        "output": str(folder / "out"),
        "regions": {"grid_m": square_m},
        "inputs": {"trips": str(folder / "trips.parquet"), "pois": str(folder / "pois.csv")},
    }
