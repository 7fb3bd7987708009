"""The graph of trips for each day type, and the nodes' POIs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from citytide.conf.settings import Config
from citytide.conf.tables import DAY_TYPES
from citytide.storage.store import Store, read_parts
from citytide.udfs.columns import filled, positions_in
from citytide.udfs.edges import SUMS


@dataclass(frozen=True)
class Graph:
    edges: pd.DataFrame  # the columns of `od`, with nodes as numbers
    bits: np.ndarray  # edges × words; no words where the trips have no users

    def ends(self, nodes: int) -> np.ndarray:
        return np.add(*(np.bincount(self.edges[end], self.edges["count"], nodes) for end in ("origin", "destination")))

    def joined_bits(self, group: np.ndarray, groups: int) -> np.ndarray:
        """`group` numbers each edge's group."""
        joined = np.zeros((groups, self.bits.shape[1]), np.uint64)
        np.bitwise_or.at(joined, group, self.bits)
        return joined


def read_graphs(store: Store, names: pd.Series) -> dict[str, Graph]:
    """A file at a time, since ids take far more room as text than as numbers."""
    nodes, words = pa.array(names, pa.string()), store.committed("od").facts.get("words", 0)
    parts: dict[str, list[Graph]] = {day_type: [] for day_type in DAY_TYPES}
    for path in store.paths("od"):
        table = read_parts("od", [path])
        for day_type in table["day_type"].unique().to_pylist():
            rows = table.filter(pc.equal(table["day_type"], day_type))
            edges = {end: positions_in(rows[end], nodes) for end in ("origin", "destination")}
            edges |= {name: filled(rows[name], np.nan).astype(np.float32) for name in SUMS}
            bits = filled(pc.list_flatten(rows["people_bits"]), 0).reshape(len(rows), words)
            parts[day_type].append(Graph(pd.DataFrame(edges), bits))
    return {day_type: _joined(own) for day_type, own in parts.items() if own}


def _joined(parts: list[Graph]) -> Graph:
    """In one order, however the edges were dealt to files."""
    edges, bits = pd.concat([part.edges for part in parts]), np.concatenate([part.bits for part in parts])
    order = np.argsort(edges["origin"].to_numpy(np.int64) << 32 | edges["destination"].to_numpy(), kind="stable")
    return Graph(edges.take(order).reset_index(drop=True), bits[order])


def people(bits: np.ndarray) -> np.ndarray:
    """For each row of joined bits, a lower bound on its distinct people."""
    return np.bitwise_count(bits).sum(axis=1)


def well_observed(config: Config, graph: Graph, nodes: int) -> np.ndarray:
    """Whether each node has enough trip ends, and enough people where they are known."""
    ends = graph.ends(nodes)
    enough = (ends > 0) & (ends >= config.scoring.min_events)
    if graph.bits.size:
        leaving, arriving = (graph.joined_bits(graph.edges[end], nodes) for end in ("origin", "destination"))
        enough &= people(leaving | arriving) >= config.scoring.min_people
    return enough


def read_counts(store: Store, table: str, names: pd.Series) -> tuple[sparse.csr_array, list[str]]:
    """A table of region, category and count as a matrix, and its categories."""
    rows = store.read(table).to_pandas()
    column, categories = pd.factorize(rows["category"], sort=True)
    cells = (pd.Index(names).get_indexer(rows["region"]), column)
    return sparse.csr_array((rows["count"], cells), (len(names), len(categories))), list(categories)
