"""What is published about each type: how its people travel, its POIs, and the flows between types."""

import numpy as np
import pandas as pd
from scipy import sparse

from citytide.storage.privacy.suppression import withhold
from citytide.training.embedding.dataset import Graph


def travel(graph: Graph, group: np.ndarray, groups: int, min_count: int) -> pd.DataFrame:
    """Trips and their means for each group of edges, NaN where too few stand behind one. Group -1 is left out."""
    edges, group = graph.edges, np.where(group < 0, groups, group)

    def figure(weight: str, value: str | None = None) -> np.ndarray:
        amount = edges[weight].to_numpy(float)
        total = np.bincount(group, amount, groups + 1)
        behind = np.bincount(group, edges["weight"] * amount / edges["count"], groups + 1)
        total[(behind < min_count) | (total < min_count)] = np.nan
        if value is None:
            return withhold(total, min_count)[:groups]
        return (np.bincount(group, amount * edges[value].fillna(0), groups + 1) / total)[:groups].round(2)

    return pd.DataFrame(
        {
            "trips": figure("count"),
            "minutes": figure("timed", "minutes"),
            "km": figure("count", "km"),
            "dwell_minutes": figure("dwelt", "dwell_minutes"),
        }
    )


def by_type(
    graph: Graph, kind: np.ndarray, names: np.ndarray, km2: np.ndarray, pois: sparse.csr_array, min_count: int
) -> pd.DataFrame:
    """`kind` indexes `names`, or is -1. Travel is that of the trips that leave the type's nodes."""
    member = (kind == np.arange(len(names))[:, None]).astype(float)
    sizes = {"label": names, "nodes": member.sum(axis=1).astype(int), "km2": member @ km2}
    sizes["pois_per_km2"] = member @ pois.sum(axis=1) / sizes["km2"]
    return pd.DataFrame(sizes).join(travel(graph, kind[graph.edges["origin"]], len(names), min_count))


def poi_mix(
    kind: np.ndarray, names: np.ndarray, km2: np.ndarray, pois: sparse.csr_array, categories: list[str]
) -> pd.DataFrame:
    member = (kind == np.arange(len(names))[:, None]).astype(float)
    counts = member @ pois
    own, category = np.nonzero(counts)
    return pd.DataFrame(
        {
            "label": names[own],
            "category": np.array(categories, object)[category],
            "share": counts[own, category] / counts.sum(axis=1)[own],
            "per_km2": counts[own, category] / (member @ km2)[own],
        }
    )


def flows(graph: Graph, kind: np.ndarray, names: np.ndarray, min_count: int) -> pd.DataFrame:
    origin, destination, types = kind[graph.edges["origin"]], kind[graph.edges["destination"]], len(names)
    pair = np.where((origin < 0) | (destination < 0), -1, origin * types + destination)
    ends = pd.DataFrame({"origin": np.repeat(names, types), "destination": np.tile(names, types)})
    return ends.join(travel(graph, pair, types**2, min_count))
