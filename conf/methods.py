"""Settings of the methods and of how they are scored."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from citytide.conf.base import Settings

MAX_FOLDS = 20


class Scoring(Settings):
    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] = 5  # where the labels bring none
    min_people: NonNegativeFloat = 10  # in a region's busiest week; below it the region is unknown
    min_events: NonNegativeFloat = 20  # trip ends over the whole period, where the input has no people


class Ufai(Settings):
    filters: PositiveInt = 16
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    learning_rate: PositiveFloat = 0.003
    max_epochs: PositiveInt = 40
    patience: PositiveInt = 4
    max_samples: Annotated[int, Field(ge=100)] = 20_000  # region-weeks held in memory for training
