"""Scores of a division of the nodes, against variables that training never saw."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from geopandas import GeoDataFrame
from sklearn.preprocessing import normalize

from citytide.conf.settings import Config
from citytide.conf.tables.places import NodesMetadata
from citytide.storage.store import Store
from citytide.training.clustering import agreement, given_labels, score_clusters
from citytide.training.embedding.dataset import Graph, read_counts
from citytide.training.embedding.network import geodetector_q


@dataclass(frozen=True)
class HeldOut:
    """Labels and attributes belong to regions, and a region takes the type of the node that holds its middle."""

    node: np.ndarray  # of each region, or -1
    labels: np.ndarray
    shares: np.ndarray | None  # regions × categories; zeros where a region has none
    subject: str  # what q is computed on

    @classmethod
    def read(cls, config: Config, store: Store, nodes: GeoDataFrame) -> Self:
        regions = store.read_geo("regions")
        node = np.arange(len(regions))
        if store.metadata("nodes", NodesMetadata).by_stops:
            node[:] = -1
            region, holder = nodes.sindex.query(regions.representative_point(), "intersects", sort=True)
            node[region] = holder
        labels = given_labels(config, store, regions["region"])
        if config.inputs.attributes:
            counts = read_counts(store, "attributes", regions["region"])[0]
            return cls(node, labels, normalize(counts, "l1").toarray(), "the shares of the `attributes`")
        if config.inputs.labels:
            return cls(node, labels, pd.get_dummies(labels).to_numpy(float), "the labels")
        return cls(node, labels, None, "the nodes' mean dwell, where trips have users")

    def score(self, graph: Graph, space: np.ndarray, kind: np.ndarray, seed: int) -> dict[str, float]:
        """`kind` is -1 for an unknown node, and `space` has a row for each of the others."""
        scores = score_clusters(space, kind[kind >= 0], None, seed)
        of_region = np.append(kind, -1)[self.node]
        typed = of_region >= 0
        scores |= agreement(self.labels[typed], of_region[typed])
        values, group = (_mean_dwell(graph, len(kind)), kind) if self.shares is None else (self.shares, of_region)
        usable = (group >= 0) & values.any(axis=1)
        if usable.any() and np.ptp(values[usable], axis=0).any():
            membership = np.eye(kind.max() + 1)[group[usable]]
            scores["q"] = geodetector_q(torch.as_tensor(values[usable]), torch.as_tensor(membership)).item()
        return scores


def _mean_dwell(graph: Graph, nodes: int) -> np.ndarray:
    origin, dwelt = graph.edges["origin"], graph.edges["dwelt"]
    minutes = np.bincount(origin, dwelt * graph.edges["dwell_minutes"].fillna(0), nodes)
    return (minutes / np.bincount(origin, dwelt, nodes).clip(1e-12))[:, None]
