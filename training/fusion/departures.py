"""Plan against use: the regions whose use departs from their label, and the area of each planned and observed use."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.spatial import KDTree

from citytide.conf.methods.fusion import EMPTY
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.folds import Labelled, on_sphere, one_to_a_core
from citytide.training.fusion.evidence import Evidence
from citytide.training.fusion.families import Classifier
from citytide.training.fusion.model import City
from citytide.training.fusion.pretrained import is_mixed
from citytide.udfs.geo.shapes import measured

_ROUNDS, _MOST_LABELS = 3, 3000
_DOUBTFUL, _DEPARTS = 0.4, 0.05  # chances of the planned use, pooled with like-planned neighbours
_OWN_WEIGHT = 1.5
_NEXT_TO_NOBODY, _NEAREST = 0.1, 8  # of the activity for its area: of its class, and of the nearest regions with data
NO_OTHER_USES = pd.DataFrame({"observed": pd.Series(dtype="str"), "confidence": pd.Series(dtype=float)})
_COLUMNS = ["rank", "region", "planned", "observed", "confidence", "km2", "reasons", "geometry"]


def plan_against_use(
    store: Store, evidence: Evidence, found: pd.DataFrame, others: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """`found` is the map, and `others` the rows of `other_uses`."""
    regions = evidence.regions.assign(planned=found["given_label"], activity=evidence.activity, enough=evidence.enough)
    unused = store.read_geo("unused_labels")
    if len(unused):  # from here on, nothing tells a square that a few people use from one that nobody does
        regions = pd.concat(
            [regions, measured(unused).assign(planned=unused["label"], activity=evidence.least, enough=False)],
            ignore_index=True,
        )
    plan = regions[regions["planned"].notna()]
    agrees = found["label"][others.index] == others["observed"]
    others = others.assign(reasons=found["reasons"].where(agrees, "seen once the plan's doubtful labels are left out"))
    empty = _empty(regions, plan, "people" if evidence.week and evidence.week.counts_people else "trips")
    plan = plan.join(pd.concat([empty, others.drop(empty.index, errors="ignore")]))

    departures = plan.dropna(subset="observed").sort_values(
        ["confidence", "km2", "region"], ascending=[False, False, True]
    )
    departures = departures.assign(rank=np.arange(1, len(departures) + 1)).round({"confidence": 3, "km2": 4})
    observed = plan["observed"].fillna(plan["planned"].where(plan["enough"], UNKNOWN))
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
    near, planned = city.neighbours.near["next door"][labelled.rows][:, labelled.rows], np.eye(len(classes))[y]
    allows_any = np.array([*map(is_mixed, classes)])[y]
    start, order = city.space.start(city.pretrained, classes), np.random.default_rng(seed).permutation(each)
    chances, trusted = np.zeros(planned.shape), np.ones(len(y), bool)

    def pooled(values: np.ndarray) -> np.ndarray:
        sums, weights = (near @ (planned * values[:, None]))[each, y], (near @ planned)[each, y]
        return (sums + (_OWN_WEIGHT - 1) * values) / (weights + _OWN_WEIGHT - 1)

    def predict(fold: int) -> None:
        rows, out = order[(trusted & (labelled.fold != fold))[order]][:_MOST_LABELS], labelled.fold == fold
        chances[out] = np.exp(Classifier.fit("linear", x[rows], y[rows], len(classes), seed, start).logs(x[out]))

    for _ in range(_ROUNDS):
        one_to_a_core(predict, labelled.folds)
        trusted = allows_any | (pooled(chances[each, y]) > _DOUBTFUL)
    as_planned, observed = np.exp(pooled(np.log(chances[each, y]))), chances.argmax(axis=1)
    rows = pd.DataFrame({"observed": np.array(classes)[observed], "confidence": 1 - as_planned}, labelled.rows)
    return rows[(as_planned < _DEPARTS) & (observed != y) & ~allows_any]


def _empty(regions: GeoDataFrame, plan: GeoDataFrame, unit: str) -> pd.DataFrame:
    """Where the data ends or thins out, so do a region's neighbours, or it has none all round."""
    known, ratio = regions[regions["enough"]], pd.Series(np.inf, plan.index)
    if len(known) > _NEAREST and len(plan):
        density = known["activity"] / known["km2"]
        points, own = (on_sphere(rows[["lon", "lat"]].to_numpy()) for rows in (known, plan))
        nearest = np.median(density.to_numpy()[KDTree(points).query(own, _NEAREST + 1)[1]], axis=1)
        usual = np.minimum(plan["planned"].map(density.groupby(known["planned"]).median()), nearest)
        is_inside = plan.intersects(shapely.multipoints(known[["lon", "lat"]].to_numpy()).convex_hull)
        ratio = (plan["activity"] / plan["km2"] / usual).where(is_inside, np.inf)
    reasons = f"under a tenth of the {unit}, for its area, of places like it and of its neighbours"
    rows = pd.DataFrame({"observed": EMPTY, "confidence": 1.0, "reasons": reasons}, plan.index)
    return rows[ratio < _NEXT_TO_NOBODY]
