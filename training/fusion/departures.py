"""Plan against use: the regions whose use departs from their label, and the area of each planned and observed use."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from citytide.conf.methods.fusion import EMPTY
from citytide.conf.tables.places import UnusedMetadata
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.folds import Labelled, on_sphere, one_to_a_core
from citytide.training.fusion.evidence import Evidence
from citytide.training.fusion.families import Classifier
from citytide.training.fusion.model import City
from citytide.training.fusion.pretrained import is_mixed
from citytide.udfs.geo.shapes import measured

_ROUNDS, _MOST_LABELS = 3, 3000
# Chances of the planned use: its own, pooled with like-planned regions next door, and with a district's worth nearby.
_DOUBTFUL, _DEPARTS, _DISTRICT = 0.4, (0.01, 0.03, 0.15), 5
_OWN_WEIGHT, _ALONE = 1.5, 5  # a region whose own chance is so many times lower needs no neighbour to agree
_NEXT_TO_NOBODY, _NEAREST = 0.1, 8  # of the activity for its area: of its class, and of the nearest regions with data
NO_OTHER_USES = pd.DataFrame({"observed": pd.Series(dtype="str"), "confidence": pd.Series(dtype=float)})
NO_OTHER_USES["reasons"] = NO_OTHER_USES["observed"]
_COLUMNS = ["rank", "region", "planned", "observed", "confidence", "km2", "reasons", "geometry"]


def plan_against_use(
    store: Store, evidence: Evidence, found: pd.DataFrame, others: pd.DataFrame, tested: list[str]
) -> dict[str, pd.DataFrame]:
    """`found` is the map, and `others` the rows of `other_uses`, which has `tested` some classes."""
    regions = evidence.regions.assign(
        planned=found["given_label"], activity=evidence.activity, enough=evidence.enough, listed=evidence.listed
    )
    if len(unused := store.read_geo("unused_labels")):
        own = measured(unused).assign(planned=unused["label"], activity=evidence.least, enough=False, listed=False)
        regions = pd.concat([regions, own], ignore_index=True)
    # A square that a few people use may show only where those that nobody uses do, and nothing tells them apart.
    hull = shapely.MultiPoint(regions.loc[regions["enough"], ["lon", "lat"]].to_numpy()).convex_hull
    regions["is_inside"] = shapely.intersects_xy(hull, regions["lon"], regions["lat"])
    is_whole = store.metadata("unused_labels", UnusedMetadata).is_whole
    plan = regions[regions["planned"].notna() & (regions["listed"] | regions["is_inside"] & is_whole)]
    agrees = found["label"][others.index] == others["observed"]
    others = others.assign(reasons=others["reasons"] + ("; " + found["reasons"][others.index]).where(agrees, ""))
    empty = _empty(regions, plan, "people" if evidence.week and evidence.week.counts_people else "trips")
    plan = plan.join(pd.concat([empty, others.drop(empty.index, errors="ignore")]))

    departures = plan.dropna(subset="observed").sort_values(
        ["confidence", "km2", "region"], ascending=[False, False, True]
    )
    departures = departures.assign(rank=np.arange(1, len(departures) + 1)).round({"confidence": 3, "km2": 4})
    observed = plan["observed"].fillna(plan["planned"].where(plan["enough"] & plan["planned"].isin(tested), UNKNOWN))
    areas = (
        plan.assign(observed=observed)
        .groupby(["planned", "observed"], as_index=False)
        .agg(regions=("km2", "size"), km2=("km2", "sum"))
    )
    return {"departures": departures[_COLUMNS].reset_index(drop=True), "plan": pd.DataFrame(areas).round({"km2": 3})}


def other_uses(city: City, labelled: Labelled, seed: int) -> pd.DataFrame:
    """By row of the regions, the `observed` use of those that depart, and the `confidence` that it is not the planned.

    A model that learns from a plan's errors comes to repeat them, so each round leaves out the labels in doubt. A model
    errs at a district's edge and a plan over all of it, so neighbours with one label are judged together.
    """
    x, y, classes, each = city.x[labelled.rows], labelled.y, labelled.classes, np.arange(len(labelled.y))
    next_door, nearby = (
        city.neighbours.near[scale][labelled.rows][:, labelled.rows] for scale in ("next door", "nearby")
    )
    planned = np.eye(len(classes))[y]
    allows_any = np.array([*map(is_mixed, classes)])[y]
    start, order = city.space.start(city.pretrained, classes), np.random.default_rng(seed).permutation(each)
    chances, trusted = np.zeros(planned.shape), np.ones(len(y), bool)

    def pooled(values: np.ndarray, near: csr_array = next_door) -> np.ndarray:
        sums, weights = (near @ (planned * values[:, None]))[each, y], (near @ planned)[each, y]
        return (sums + (_OWN_WEIGHT - 1) * values) / (weights + _OWN_WEIGHT - 1)

    def predict(fold: int) -> None:
        rows, out = order[(trusted & (labelled.fold != fold))[order]][:_MOST_LABELS], labelled.fold == fold
        chances[out] = np.exp(Classifier.fit("linear", x[rows], y[rows], len(classes), seed, start).logs(x[out]))

    for _ in range(_ROUNDS):
        one_to_a_core(predict, labelled.folds)
        trusted = allows_any | (np.minimum(pooled(chances[each, y]), _ALONE * chances[each, y]) > _DOUBTFUL)
    own, is_district = chances[each, y], (nearby @ planned)[each, y] > _DISTRICT
    as_planned = [own, np.exp(pooled(np.log(own))), np.where(is_district, np.exp(pooled(np.log(own), nearby)), 1)]
    departs = (np.column_stack(as_planned) < _DEPARTS).any(axis=1)
    observed = chances.argmax(axis=1)
    rows = pd.DataFrame(
        {"observed": np.array(classes)[observed], "confidence": 1 - np.min(as_planned, axis=0)}, labelled.rows
    )
    percent = (
        pd.DataFrame(100 * np.column_stack([chances.max(axis=1), chances[each, y]]), rows.index)
        .round()
        .astype(int)
        .astype(str)
    )
    rows["reasons"] = (
        "it looks " + percent[0] + "% like " + rows["observed"] + ", and " + percent[1] + "% like its planned use"
    )
    return rows[departs & (observed != y) & ~allows_any]


def _empty(regions: GeoDataFrame, plan: GeoDataFrame, unit: str) -> pd.DataFrame:
    """Where the data ends or thins out, so do a region's neighbours, or it has none all round."""
    known, ratio = regions[regions["enough"]], pd.Series(np.inf, plan.index)
    if len(known) > _NEAREST and len(plan):
        density = known["activity"] / known["km2"]
        points, own = (on_sphere(rows[["lon", "lat"]].to_numpy()) for rows in (known, plan))
        nearest = np.median(density.to_numpy()[KDTree(points).query(own, _NEAREST + 1)[1]], axis=1)
        usual = np.minimum(plan["planned"].map(density.groupby(known["planned"]).median()), nearest)
        ratio = (plan["activity"] / plan["km2"] / usual).where(plan["is_inside"], np.inf)
    ratio = ratio[ratio < (_NEXT_TO_NOBODY if unit == "people" else _NEXT_TO_NOBODY / 3)]  # trips by one mode vary more
    reasons = f"under a tenth of the {unit}, for its area, of places like it and of its neighbours"
    return pd.DataFrame({"observed": EMPTY, "confidence": (1 - ratio).round(2), "reasons": reasons}, ratio.index)
