"""A simulated city of square nodes with five planted types, as trips and POIs.

A type has its own POI mix and density, trip length and preferred types of destination. Types lie in patches, and a
fifth of the nodes ignore theirs. Each node draws its own mix, size and range around its type's, and some have no POI.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

TYPES, CATEGORIES, SIDE_M = 5, 14, 250
_COLUMN, _ROW = 1700, 17_600  # of the first square in UTM zone 50N: Beijing
_MONDAY = pd.Timestamp("2019-03-04", tz="Asia/Shanghai")


def write_city(folder, nodes, trips_per_node, seed):
    """Returns the configuration. The planted types are its labels, which only score."""
    random, width = np.random.default_rng(seed), int(np.ceil(np.sqrt(nodes)))
    xy = np.column_stack(np.divmod(np.arange(nodes), width))
    names = [f"50N_{_COLUMN + x}_{_ROW + y}" for x, y in xy]
    patch = KDTree(random.uniform(0, width, (max(20, nodes // 30), 2))).query(xy)[1]
    kind = np.where(random.random(nodes) < 0.2, random.integers(TYPES, size=nodes), patch % TYPES)

    mixes = random.dirichlet(np.full(CATEGORIES, 0.5), TYPES)
    own = random.gamma(40 * mixes[kind] + 0.05)
    amount = random.uniform(15, 60, TYPES)[kind] * random.lognormal(0, 0.5, nodes) * (random.random(nodes) > 0.01)
    counts = random.poisson(amount[:, None] * own / own.sum(axis=1, keepdims=True))
    node, category = np.nonzero(counts)
    pois = {"region": np.take(names, node), "category": category.astype(str), "count": counts[node, category]}

    size = random.lognormal(0, 0.7, nodes)
    reach = random.uniform(6, 16, TYPES)[kind] * random.lognormal(0, 0.2, nodes)
    liking = random.uniform(0.1, 1, (2, TYPES, TYPES)) ** 2
    origin = np.repeat(np.arange(nodes), random.poisson(trips_per_node * size / size.mean()))
    day, destination = random.integers(7, size=len(origin)), np.empty_like(origin)
    pull, waiting = (size / np.quantile(size, 0.8)).clip(max=1), np.arange(len(origin))
    while len(waiting):  # a step at random, accepted by what it finds
        start = origin[waiting]
        step = random.exponential(reach[start]) * np.exp(2j * np.pi * random.random(len(start)))
        x, y = xy[start, 0] + step.real.round().astype(int), xy[start, 1] + step.imag.round().astype(int)
        inside = (x >= 0) & (y >= 0) & (y < width) & (x * width + y < nodes)
        end = np.where(inside, x * width + y, 0)
        taken = inside & (
            random.random(len(end)) < liking[day[waiting] // 5, kind[start], kind[end]] * pull[end] + 0.05
        )
        destination[waiting[taken]], waiting = end[taken], waiting[~taken]
    km = np.hypot(*(xy[origin] - xy[destination]).T) * SIDE_M / 1000
    leaves = day * 86_400 + random.triangular(5 * 3600, 15 * 3600, 23 * 3600, len(day)).astype(int)
    arrives = leaves + (60 * (4 + 3 * km) * random.lognormal(0, 0.25, len(km))).astype(int)
    trips = {
        "origin": pd.Categorical.from_codes(origin, names),
        "destination": pd.Categorical.from_codes(destination, names),
        "start": _MONDAY + pd.to_timedelta(leaves, "s"),
        "end": _MONDAY + pd.to_timedelta(arrives, "s"),
    }
    inputs = {"trips": trips, "pois": pois, "labels": {"region": names, "label": kind.astype(str)}}
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in inputs.items():
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet", index=False)
    return {
        "timezone": "Asia/Shanghai",
        "simulated": True,
        "output": str(folder / "out"),
        "regions": {"grid_m": SIDE_M},
        "inputs": {name: str(folder / f"{name}.parquet") for name in inputs},
    }
