"""Settings of `tp2e`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from citytide.conf.methods.declaration import UNSUPERVISED, Method, MethodSettings

Fraction = Annotated[float, Field(gt=0, lt=1)]


class Tp2e(MethodSettings):
    method = Method(
        "What people come for, hour by hour.",
        lambda config: ["visits", "pois", "regions", "support", *["trip_support"] * bool(config.inputs.flows)],
        UNSUPERVISED,
    )

    weekdays: Annotated[list[Annotated[int, Field(ge=0, le=6)]], Field(min_length=1)] = [0, 1, 2, 3, 4, 5, 6]
    rings: Annotated[int, Field(ge=0, le=2)] = 1
    code_size: Annotated[int, Field(ge=2, le=128)] = 16
    activation: Fraction = 0.05  # the mean that the sparsity penalty asks of each unit
    sparsity_weight: NonNegativeFloat = 0.1
    max_epochs: PositiveInt = 60
    time_threshold: Fraction = 0.05  # Jensen-Shannon divergence, in bits
    space_threshold: Fraction | None = None  # 1 − cosine; by default from the minimum-distance rule
    leftover_share: Annotated[float, Field(ge=0, lt=0.5)] = 0.05  # γ, as a share of each cluster
    mixed_ratio: Fraction = 0.4
