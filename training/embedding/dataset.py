"""The graph of trips for each day type, and the nodes' POIs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from geopandas import GeoDataFrame
from scipy import sparse

from citytide.conf.settings import Config
from citytide.conf.tables.aggregates import DAY_TYPES, SupportMetadata
from citytide.conf.tables.places import NodesMetadata
from citytide.storage.privacy.support import listed_regions, require_usable
from citytide.storage.store import Store, read_parts
from citytide.udfs.aggregates.edges import SUMS
from citytide.udfs.columns import filled, in_one_piece, positions_in


@dataclass(frozen=True)
class Graph:
    edges: pd.DataFrame  # the columns of `od`, with nodes as numbers

    def ends(self, nodes: int) -> np.ndarray:
        return np.add(*(np.bincount(self.edges[end], self.edges["count"], nodes) for end in ("origin", "destination")))


def read_graphs(store: Store, names: pd.Series) -> dict[str, Graph]:
    """A file at a time, since ids take far more room as text than as numbers."""
    nodes = in_one_piece(names, pa.string())
    parts: dict[str, list[pd.DataFrame]] = {day_type: [] for day_type in DAY_TYPES}
    for path in store.paths("od"):
        table = read_parts("od", [path])
        for day_type in table["day_type"].unique().to_pylist():
            rows = table.filter(pc.equal(table["day_type"], day_type))
            edges = {end: positions_in(rows[end], nodes) for end in ("origin", "destination")}
            edges |= {name: filled(rows[name], np.nan).astype(np.float32) for name in SUMS}
            parts[day_type].append(pd.DataFrame(edges))
    return {day_type: _joined(own) for day_type, own in parts.items() if own}


def _joined(parts: list[pd.DataFrame]) -> Graph:
    """In one order, however the edges were dealt to files."""
    edges = pd.concat(parts)
    order = np.argsort(edges["origin"].to_numpy(np.int64) << 32 | edges["destination"].to_numpy(), kind="stable")
    return Graph(edges.take(order).reset_index(drop=True))


def well_observed(config: Config, store: Store, nodes: pd.Series, day_type: str, graph: Graph) -> np.ndarray:
    """Whether each node has enough trip ends, and enough people where they are known."""
    require_usable(config, store, "node_support")
    ends = graph.ends(len(nodes))
    enough = (ends > 0) & (ends >= config.scoring.min_events)
    rows = store.read("node_support").to_pandas()
    if store.metadata("node_support", SupportMetadata).has_ids:
        may_label = rows["is_backed"] & (rows["people"] >= config.min_people)
    else:
        may_label = rows["is_backed"] | rows["is_varied"]
    return enough & nodes.isin(rows["region"][may_label & (rows["day_type"] == day_type)]).to_numpy()


def listed_nodes(config: Config, store: Store, nodes: GeoDataFrame) -> np.ndarray:
    """Which get a row. Nodes reach as far as the regions in use, which may be as far as one person went."""
    regions = listed_regions(config, store)
    if not store.metadata("nodes", NodesMetadata).by_stops:
        return nodes["region"].isin(regions["region"]).to_numpy()
    support = store.read("node_support").to_pandas()
    crowded = nodes["region"].isin(support["region"][support["people"] >= config.privacy.min_count])
    return crowded.to_numpy() | np.isin(np.arange(len(nodes)), regions.sindex.query(nodes.geometry, "intersects")[0])


def read_counts(store: Store, table: str, names: pd.Series) -> tuple[sparse.csr_array, list[str]]:
    """A table of region, category and count as a matrix, and its categories."""
    rows = store.read(table).to_pandas()
    column, categories = pd.factorize(rows["category"], sort=True)
    cells = (pd.Index(names).get_indexer(rows["region"]), column)
    return sparse.csr_array((rows["count"], cells), (len(names), len(categories))), list(categories)
