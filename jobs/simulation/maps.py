"""The small files that describe a simulated city's land: towers, plan, POIs, stops and the true districts."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from citytide.jobs.simulation.city import KINDS, USES, City
from citytide.jobs.simulation.frame import degrees, lon_lat
from citytide.jobs.simulation.options import Simulation
from citytide.jobs.simulation.records import towers
from citytide.udfs.simulation.lives import SHOPS_OPEN, VENUES_OPEN

_DOMINANT_SHARE = 0.7
_LABELS = {"residential": ["housing"], "work": ["office", "industry"], "other": ["shop", "venue"]}
# For each use: the mean number of POIs in a building, and their categories.
_POIS = {
    "housing": (0.5, {"residence;compound": 0.6, "service;laundry": 0.1, "education;school": 0.1,
                      "shopping;convenience": 0.12, "health;clinic": 0.08}),
    "office": (1.0, {"business;company": 0.62, "business;bank": 0.15, "government;agency": 0.11, "food;cafe": 0.12}),
    "industry": (0.4, {"industry;factory": 0.55, "industry;warehouse": 0.3, "business;company": 0.15}),
    "shop": (1.6, {"shopping;store": 0.4, "shopping;supermarket": 0.12, "food;restaurant": 0.28,
                   "leisure;cinema": 0.06, "leisure;gym": 0.07, "lodging;hotel": 0.07}),
    "venue": (1.2, {"nightlife;bar": 0.45, "nightlife;karaoke": 0.25, "nightlife;club": 0.15, "food;restaurant": 0.15}),
}  # fmt: skip
_STRAY_POIS = 0.15
_STOP_SPACING_M = 450


def write_maps(folder: Path, city: City, options: Simulation) -> None:
    rng = np.random.default_rng([options.seed, 1])
    pd.DataFrame(towers(city.network)).to_csv(folder / "towers.csv", index=False)
    _pois(rng, city).to_csv(folder / "pois.csv", index=False)
    _stops(rng, city).to_csv(folder / "stops.csv", index=False)
    districts = _districts(city)
    plan = districts.loc[districts["label"].notna(), ["label", "geometry"]]
    (folder / "labels.geojson").write_text(plan.to_json(drop_id=True))
    if options.truth:
        (folder / "truth").mkdir(exist_ok=True)
        districts.to_parquet(folder / "truth" / "districts.parquet")


def _districts(city: City) -> gpd.GeoDataFrame:
    half = city.places.half_side_m
    edge = shapely.box(-half, -half, half, half)
    areas = shapely.voronoi_polygons(shapely.multipoints(city.centres), extend_to=edge, ordered=True)
    buildings = np.zeros((len(city.centres), len(USES)))
    np.add.at(buildings, (city.places.district, city.places.use), 1)
    shares = pd.DataFrame(buildings / buildings.sum(axis=1, keepdims=True), columns=USES)
    classes = pd.DataFrame({label: shares[uses].sum(axis=1) for label, uses in _LABELS.items()})
    label = classes.idxmax(axis=1).where(classes.max(axis=1) >= _DOMINANT_SHARE, None)
    kinds = pd.DataFrame(KINDS).iloc[city.kind].reset_index()
    return gpd.GeoDataFrame(
        {
            "district": np.arange(len(kinds)),
            "kind": kinds["name"],
            "activity": kinds["activity"],
            **shares.add_prefix("share_"),
            "dominant": classes.idxmax(axis=1),
            "dominant_share": classes.max(axis=1),
            "label": label,
            "change_hours": [[SHOPS_OPEN, VENUES_OPEN] if name == "night life" else None for name in kinds["name"]],
            "changed": city.successor != np.arange(len(kinds)),
            "kind_after": kinds["name"].to_numpy()[city.successor],
            "label_after": label.to_numpy()[city.successor],
        },
        geometry=shapely.transform(shapely.intersection(shapely.get_parts(areas), edge), degrees),
        crs="EPSG:4326",
    )


def _pois(rng: np.random.Generator, city: City) -> pd.DataFrame:
    places = city.places
    building = np.arange(len(places.use)).repeat(rng.poisson(np.array([_POIS[use][0] for use in USES])[places.use]))
    stray = rng.random(len(building)) < _STRAY_POIS
    use = np.where(stray, rng.integers(len(USES), size=len(building)), places.use[building])
    category = np.empty(len(building), object)
    for index, name in enumerate(USES):
        odds = _POIS[name][1]
        category[use == index] = rng.choice(list(odds), (use == index).sum(), p=list(odds.values()))
    xy = places.xy[0, building] + rng.normal(0, 15, (len(building), 2))
    return pd.DataFrame({"category": category, **lon_lat(xy)})


def _stops(rng: np.random.Generator, city: City) -> pd.DataFrame:
    """Stops stand by buildings, and thin out with the masts where the city is quiet."""
    buildings = city.places.xy[0]
    to_masts = KDTree(city.network.mast_xy).query(buildings, 4)[0][:, -1]
    count = round((2 * city.places.half_side_m / _STOP_SPACING_M) ** 2)
    xy = rng.choice(buildings, count, replace=False, p=(1 / to_masts) / (1 / to_masts).sum())
    return pd.DataFrame({"stop": [f"S{index:05}" for index in range(count)], **lon_lat(xy)})
