"""The embedding and its baselines on one city, for each day type."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from geopandas import GeoDataFrame
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from citytide.conf.methods.embedding import Embedding
from citytide.conf.settings import Config
from citytide.conf.tables.places import NodesMetadata
from citytide.storage.results import UNKNOWN
from citytide.storage.store import Store
from citytide.training.embedding import baselines, dataset, figures, similarity
from citytide.training.embedding.charts import selection_chart, types_chart
from citytide.training.embedding.network import Embedded, embed
from citytide.training.embedding.scores import HeldOut
from citytide.training.embedding.selection import k_means, most_types
from citytide.training.outcome import Outcome, Run, progress

_TERMS = ("reconstruction", "pattern", "mixture", "heterogeneity")
_ROLES: dict[str, Literal["baseline", "control"]] = {
    "combo": "baseline",
    "graph_encoder": "baseline",
    "k_means": "baseline",
    "coordinates": "control",
}


@dataclass(frozen=True)
class Matrices:
    """Of the nodes that have enough trips."""

    patterns: np.ndarray  # the factor of the pattern matrix
    mean: np.ndarray  # the factor of the mean of the two
    rows: np.ndarray  # that mean's rows, with its rows and columns centred

    def embedded(self, settings: Embedding, seed: int) -> Embedded:
        patterns = torch.as_tensor(self.patterns)
        return embed(self.rows, lambda nodes: patterns[nodes] @ patterns[nodes].T, settings, seed)


def matrices(graph: dataset.Graph, pois: sparse.csr_array, known: np.ndarray, settings: Embedding) -> Matrices:
    patterns = similarity.pattern_factor(graph.edges, known, settings.time_power, settings.rank)
    mean = similarity.mean_factor(similarity.attribute_factor(pois[known], settings.rank), patterns)
    return Matrices(patterns, mean, similarity.standardised(similarity.row_coordinates(mean - mean.mean(axis=0))))


def train(config: Config, store: Store) -> Outcome:
    settings, seed, min_count = config.embedding, config.seed, config.privacy.min_count
    nodes = store.read_geo("nodes")
    graphs, km2 = dataset.read_graphs(store, nodes["region"]), nodes["km2"].to_numpy()
    pois, categories = dataset.read_counts(store, "node_pois", nodes["region"])
    held_out = HeldOut.read(config, store, nodes)
    notes = _notes(store, held_out)
    maps, charts, curves = [], {}, {}
    scores: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
    earlier, listed = None, dataset.listed_nodes(config, store, nodes)
    for day_type, graph in graphs.items():
        if not (graph.ends(len(nodes))[listed].sum() >= min_count):
            continue  # or one person's trips would add a day type
        known = listed & dataset.well_observed(config, store, nodes["region"], day_type, graph)
        zones = nodes[["region", "geometry"]].assign(label=UNKNOWN, confidence=0.0, day_type=day_type)
        maps.append(zones)
        own = matrices(graph, pois, known, settings) if known.sum() > 1 else None
        if own is None or most_types(own.mean) < 2:
            notes.append(f"Day type {day_type}: too few distinct nodes have enough trips to be told into types.")
            continue
        if unknown := (listed & ~known).sum():
            notes.append(f"Day type {day_type}: {unknown:,} of {listed.sum():,} nodes have too few trips or people.")
        result = own.embedded(settings, seed)
        progress(f"embedding, {day_type}: {len(result.means)} types of {known.sum():,} nodes; scoring the baselines")
        for name, found in _divisions(own, result, nodes[known], settings, seed).items():
            scores[name][day_type] = held_out.score(graph, own.rows, _spread(found, known), seed)
        scores["embedding"][day_type]["regions"] = float(known.sum())

        kind = _spread(result.kind, known)
        number = type_numbers(kind, earlier)
        earlier = np.append(number, -1)[kind]
        names = np.array([f"type {n + 1}" for n in number], object)
        zones.loc[known, "label"], zones.loc[known, "confidence"] = names[result.kind], result.confidence.astype(float)
        published = {
            "types": figures.by_type(graph, kind, names, km2, pois, min_count).iloc[number.argsort()],
            "pois": figures.poi_mix(kind, names, km2, pois, categories),
            "flows": figures.flows(graph, kind, names, min_count),
            "nodes": zones.loc[known, ["region", "label"]].assign(embedding=list(result.codes)),
            "communities": pd.DataFrame(
                {"label": names, "mean": list(result.means), "covariance": list(map(np.ravel, result.covariances))}
            ),
        }
        for name, rows in published.items():
            tables[name].append(rows.assign(day_type=day_type))
        charts[f"Types and their flows: {day_type}"] = types_chart(*(published[n] for n in ("types", "pois", "flows")))
        curves[f"training_loss/{day_type}"] = result.losses
        if chosen := result.selection:
            charts[f"The number of types: {day_type}"] = selection_chart(**vars(chosen))

    own_run = Run("embedding", "method", dict(settings), _pooled(scores.pop("embedding", {})), {}, curves, None, charts)
    others = [Run(name, _ROLES.get(name, "trial"), {}, _pooled(by_day)) for name, by_day in scores.items()]
    if not maps:
        maps.append(nodes.assign(label=UNKNOWN, confidence=0.0, day_type="all"))
    every = pd.concat([rows[listed] for rows in maps], ignore_index=True)[
        ["region", "label", "confidence", "day_type", "geometry"]
    ]
    return Outcome(
        every, [own_run, *others], notes, {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    )


def _divisions(
    own: Matrices, result: Embedded, nodes: GeoDataFrame, settings: Embedding, seed: int
) -> dict[str, np.ndarray]:
    """The method's types, and as many from each baseline."""
    types = len(result.means)
    places = np.column_stack((nodes["lon"] * np.cos(np.radians(nodes["lat"].mean())), nodes["lat"]))
    divisions = {
        "embedding": result.kind,
        **({"combo": baselines.combo(own.mean, types, settings.combo_nodes, seed)} if baselines.HAS_COMBO else {}),
        "graph_encoder": baselines.graph_encoder(own.mean, types, seed),
        "k_means": k_means(own.rows, types, seed).labels_,
        "coordinates": k_means(places, types, seed).labels_,
    }
    for term in _TERMS if settings.ablations else ():
        without = settings.model_copy(update={"types": types, f"{term}_weight": 0})
        divisions[f"without_{term}"] = own.embedded(without, seed).kind
    return divisions


def type_numbers(kind: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    """A number for each type: by size, or that of the `earlier` day's type with which it shares most nodes."""
    sizes = np.bincount(kind[kind >= 0])
    if earlier is None:
        return (-sizes).argsort(kind="stable").argsort()
    shared, both = np.zeros((len(sizes), max(len(sizes), earlier.max() + 1))), (kind >= 0) & (earlier >= 0)
    np.add.at(shared, (kind[both], earlier[both]), 1)
    return linear_sum_assignment(shared, maximize=True)[1]


def _spread(found: np.ndarray, known: np.ndarray) -> np.ndarray:
    kind = np.full(len(known), -1)
    kind[known] = found
    return kind


def _pooled(by_day: dict[str, dict[str, float]]) -> dict[str, float]:
    """The mean over the day types, and each one's own as `score/day_type`."""
    apart = {f"{name}/{day_type}": value for day_type, own in by_day.items() for name, value in own.items()}
    return pd.DataFrame(by_day).mean(axis=1).to_dict() | apart if by_day else {"clusters": 0}


def _notes(store: Store, held_out: HeldOut) -> list[str]:
    nodes = store.metadata("nodes", NodesMetadata)
    notes = [f"Scores are means over the day types. q is computed on {held_out.subject}; training never saw those."]
    if not baselines.HAS_COMBO:
        notes.append("The Combo baseline was left out. It needs: pip install 'citytide[combo]'")
    if nodes.by_stops:
        notes.append("The places on this map are groups of squares that share their nearest transit stops.")
    elif nodes.reason:
        notes.append(f"Places are not grouped by transit stops, since {nodes.reason}.")
    return notes
