"""The reference on San Francisco: its zones, and its forest."""

import geopandas
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier


def raw_trip_ends(data):
    """Each change of a taxi's meter, with no cleaning: its zone, and whether and when it picked up."""
    parts = []
    for path in sorted((data / "cabs").iterdir()):
        fixes = pd.read_csv(path, sep=" ", names=["lat", "lon", "occupied", "time"]).sort_values("time", kind="stable")
        parts.append(fixes[fixes["occupied"].diff().fillna(0) != 0])
    ends = pd.concat(parts, ignore_index=True)
    points = geopandas.GeoDataFrame(ends, geometry=geopandas.points_from_xy(ends["lon"], ends["lat"]), crs=4326)
    ends = points.sjoin(geopandas.read_file(data / "zones" / "zones.shp").to_crs(4326)[["TAZ", "geometry"]])
    local = pd.to_datetime(ends["time"], unit="s", utc=True).dt.tz_convert("America/Los_Angeles")
    return pd.DataFrame(
        {"TAZ": ends["TAZ"], "slot": ends["occupied"] * 48 + (local.dt.day_of_week >= 5) * 24 + local.dt.hour}
    )


def reference(data):
    """The labelled zones with 50 pick-ups and drop-offs, by id: `use3`, `fold` and the held-out `forest`."""
    ends = raw_trip_ends(data)
    counts = pd.crosstab(ends["TAZ"], ends["slot"])
    zones = pd.read_csv(data / "landuse.csv", index_col="TAZ")[["use3", "fold"]].dropna()
    zones = zones[counts.sum(axis=1).reindex(zones.index) >= 50]
    shares = counts.div(counts.sum(axis=1), axis=0).loc[zones.index]
    zones["forest"] = ""
    for fold in np.unique(zones["fold"]):
        out = zones["fold"] == fold
        forest = RandomForestClassifier(500, class_weight="balanced", min_samples_leaf=3, random_state=0, n_jobs=-1)
        zones.loc[out, "forest"] = forest.fit(shares[~out], zones["use3"][~out]).predict(shares[out])
    return zones.set_axis(zones.index.astype(str))
