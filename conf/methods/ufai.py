"""`ufai` and its settings."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from citytide.conf.methods.declaration import Method, MethodSettings


class Ufai(MethodSettings):
    method = Method(
        "Each region's use, from its weekly crowds.",
        lambda config: ["regions", "region_weeks", "support"],
        needs_labels=True,
    )

    filters: PositiveInt = 16
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    learning_rate: PositiveFloat = 0.003
    max_epochs: PositiveInt = 40
    patience: PositiveInt = 4
    max_samples: Annotated[int, Field(ge=100)] = 20_000  # region-weeks held in memory for training
