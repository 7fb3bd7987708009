"""The small files that describe a simulated city's land: towers, plan, parcels, census, POIs, stops and the truth."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from citytide.jobs.simulation.city import KINDS, USES, City
from citytide.jobs.simulation.frame import degrees, lon_lat
from citytide.jobs.simulation.options import Simulation
from citytide.udfs.simulation.lives import RESIDENT_SHARE, SHOPS_OPEN, VENUES_OPEN
from citytide.udfs.simulation.places import DWELLING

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
_BLOCK_M, _ROAD_M, _SMALLEST_PARCEL_M2 = 240, 24, 2000


def write_maps(folder: Path, city: City, options: Simulation) -> None:
    rng = np.random.default_rng([options.seed, 1])
    pd.DataFrame(city.towers.listed(options)).to_csv(folder / "towers.csv", index=False)
    _pois(rng, city).to_csv(folder / "pois.csv", index=False)
    _stops(rng, city).to_csv(folder / "stops.csv", index=False)
    districts = _districts(city)
    districts["planned"] = _planned(rng, districts["label"], options.plan_errors)
    shapes = {
        "labels": districts[["planned", "geometry"]].dropna().rename(columns={"planned": "label"}),
        "census": districts[["district", "geometry"]].assign(residents=_residents(city, options.users)),
        "parcels": _parcels(city),
    }
    for name, rows in shapes.items():
        (folder / f"{name}.geojson").write_text(rows.to_json(drop_id=True))
    if options.truth:
        (folder / "truth").mkdir(exist_ok=True)
        districts.to_parquet(folder / "truth" / "districts.parquet")
        pd.DataFrame(city.towers.faults(options)).to_parquet(folder / "truth" / "outages.parquet")


def _planned(rng: np.random.Generator, label: pd.Series, error_share: float) -> pd.Series:
    labelled, names = label.dropna(), list(_LABELS)
    wrong = labelled.iloc[rng.permutation(len(labelled))[: int(np.ceil(error_share * len(labelled)))]]
    others = (wrong.map(names.index).to_numpy(int) + rng.integers(1, len(names), len(wrong))) % len(names)
    return pd.Series(np.array(names)[others], wrong.index, object).combine_first(label)


def _residents(city: City, users: int) -> np.ndarray:
    """Subscribers of any operator."""
    subscribers = RESIDENT_SHARE * users * np.diff(city.places.district_odds[DWELLING, -1], prepend=0)
    return np.rint(subscribers / city.operator_share).astype(int)


def _areas(city: City) -> np.ndarray:
    half = city.places.half_side_m
    edge = shapely.box(-half, -half, half, half)
    areas = shapely.voronoi_polygons(shapely.multipoints(city.centres), extend_to=edge, ordered=True)
    return shapely.intersection(shapely.get_parts(areas), edge)


def _parcels(city: City) -> gpd.GeoDataFrame:
    """Roads run along a grid, and round each district."""
    areas, half = _areas(city), city.places.half_side_m
    west, south = np.mgrid[-half:half:_BLOCK_M, -half:half:_BLOCK_M].reshape(2, -1)
    blocks = shapely.box(west, south, west + _BLOCK_M, south + _BLOCK_M)
    district, block = shapely.STRtree(blocks).query(areas, "intersects")
    parcels = shapely.buffer(shapely.intersection(areas[district], blocks[block]), -_ROAD_M / 2, join_style="mitre")
    kept = shapely.area(parcels) >= _SMALLEST_PARCEL_M2
    columns = {"id": [f"P{number:05}" for number in range(kept.sum())], "district": district[kept]}
    shapes = shapely.transform(parcels[kept], lambda xy: degrees(xy).round(6))
    return gpd.GeoDataFrame(columns, geometry=shapes, crs="EPSG:4326")


def _districts(city: City) -> gpd.GeoDataFrame:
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
            "operator_share": city.operator_share,
            "change_hours": [[SHOPS_OPEN, VENUES_OPEN] if name == "night life" else None for name in kinds["name"]],
            "changed": city.successor != np.arange(len(kinds)),
            "kind_after": kinds["name"].to_numpy()[city.successor],
            "label_after": label.to_numpy()[city.successor],
        },
        geometry=shapely.transform(_areas(city), degrees),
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
    to_masts = KDTree(city.towers.network.mast_xy).query(buildings, 4)[0][:, -1]
    count = round((2 * city.places.half_side_m / _STOP_SPACING_M) ** 2)
    xy = rng.choice(buildings, count, replace=False, p=(1 / to_masts) / (1 / to_masts).sum())
    return pd.DataFrame({"stop": [f"S{index:05}" for index in range(count)], **lon_lat(xy)})
