"""Settings of `embedding`, and of the nodes that it works on."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from citytide.conf.base import Settings
from citytide.conf.methods.declaration import UNSUPERVISED, Method, MethodSettings


class Nodes(Settings):
    by_stops: bool = True  # false keeps the configured regions, even where there are stops
    square_m: Annotated[int, Field(ge=50, le=1000)] = 100
    walk_m: Annotated[float, Field(ge=50, le=2000)] = 500  # a square farther from every stop is unreachable
    nearest_stops: Annotated[int, Field(ge=1, le=3)] | None = None  # 2, or 1 where trips begin at the stops themselves


_TABLES = ("od", "node_support", "nodes", "node_pois", "regions", "support")


class Embedding(MethodSettings):
    method = Method(
        "Types of place, from where people travel.",
        lambda config: [*_TABLES, *["attributes"] * bool(config.inputs.attributes)],
        UNSUPERVISED,
        no_reuse="its network reads each node's similarity to every other node of one city and period",
        shown_with={"flows": "flows"},
    )

    types: Annotated[int, Field(ge=2, le=30)] | None = None  # by default from the gap statistic and the silhouette
    min_types: Annotated[int, Field(ge=2, le=30)] = 3  # where types shade into each other, the silhouette favours 2
    max_types: Annotated[int, Field(ge=2, le=30)] = 10
    time_power: Annotated[float, Field(ge=0, le=4)] = 1  # attraction is inflow over travel time to this power
    rank: Annotated[int, Field(ge=2, le=256)] = 32  # of each similarity matrix
    hidden: list[Annotated[int, Field(ge=2, le=5000)]] = [256, 128]
    code_size: Annotated[int, Field(ge=2, le=256)] = 128
    learning_rate: Annotated[float, Field(gt=0, le=0.01)] = 5e-4
    epochs: PositiveInt = 8  # before the mixture joins in
    rounds: PositiveInt = 6  # of an epoch and an update of the mixture
    reconstruction_weight: NonNegativeFloat = 1
    pattern_weight: NonNegativeFloat = 0.02  # α
    mixture_weight: NonNegativeFloat = 0.0025  # β
    heterogeneity_weight: NonNegativeFloat = 0.1  # η
    combo_nodes: Annotated[int, Field(ge=100, le=5000)] = 500  # Combo needs a dense matrix, so it sees a sample
    ablations: bool = False
