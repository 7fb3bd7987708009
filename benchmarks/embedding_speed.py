"""The embedding's time and memory, on simulated cities with planted types.

Usage: python benchmarks/embedding_speed.py full|dense [FOLDER] [--types N]
full:  the paper's 18,108 nodes and 10 million trips. Times `citytide run`: both day types, the baselines and MLflow.
dense: 1,000 nodes on weekdays, beside the literal form, with N × N matrices and layers of N, 5000, 2000 and 128.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from embedding_city import write_city
from measure import BIN, measure
from sklearn.metrics import adjusted_rand_score

import citytide
from citytide.storage.store import Store
from citytide.training.clustering import given_labels
from citytide.training.embedding import dataset, similarity
from citytide.training.embedding.network import embed
from citytide.training.embedding.train import matrices

SEED = 200
TABLES = ("od", "node_pois", "labels")


def full(folder):
    city, path = write_city(folder, 18_108, 552, SEED), folder / "CITY.yaml"
    path.write_text(yaml.safe_dump(city))
    print(f"Tables:   {measure(BIN / 'citytide', 'run', path, *TABLES)}", flush=True)
    before = children_cpu()
    trained = measure(BIN / "citytide", "run", path, "embedding")
    print(f"Training: {trained}, {children_cpu() - before:.0f} s of CPU\n{trained.output}")
    print(measure(BIN / "citytide", "compare", path).output)


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def literal(graph, pois, known, settings):
    """The same similarities, loss and epochs, with no factors. It takes one pass an epoch, so fewer steps than ours."""
    profiles = similarity.pattern_profiles(graph.edges, len(known), settings.time_power).toarray()
    timing, attributes = similarity.timing_factor(graph.edges, known), similarity.attribute_factor(pois, pois.shape[1])
    patterns = torch.as_tensor((profiles @ profiles.T + timing @ timing.T) / 2)
    mean = (attributes @ attributes.T + patterns.numpy()) / 2
    rows = similarity.standardised(mean - mean.mean(axis=1, keepdims=True)).astype(np.float32)
    return embed(rows, lambda nodes: patterns[nodes][:, nodes], settings, SEED, min_steps=1)


def dense(folder, types):
    config = citytide.load_config(write_city(folder, 1000, 300, SEED) | {"embedding": {"types": types}})
    store, settings = Store(citytide.run(config, *TABLES)), config.embedding
    names = store.read_geo("nodes")["region"]
    graph, pois = dataset.read_graphs(store, names)["weekday"], dataset.read_counts(store, "node_pois", names)[0]
    known, planted = np.ones(len(names), bool), given_labels(config, store, names)
    wide = settings.model_copy(update={"hidden": [5000, 2000]})
    forms = {
        "factored": lambda: matrices(graph, pois, known, settings).embedded(settings, SEED),
        "dense, our layers": lambda: literal(graph, pois, known, settings),
        "dense, the paper's layers": lambda: literal(graph, pois, known, wide),
    }
    for name, form in forms.items():
        wall, cpu = time.perf_counter(), time.process_time()
        kind = form().kind
        took = f"{time.perf_counter() - wall:6.1f} s, {time.process_time() - cpu:6.1f} s of CPU"
        print(f"{name:26} {took}, {kind.max() + 1} types, ARI {adjusted_rand_score(planted, kind):.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["full", "dense"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/embedding-speed"))
    parser.add_argument("--types", type=int, help="for dense: give the number of types instead of choosing it")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve() / arguments.part
    full(folder) if arguments.part == "full" else dense(folder, arguments.types)
