"""Settings of the methods and of how they are scored."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from citytide.conf.base import Settings

MAX_FOLDS = 20
MODEL_URI = re.compile(r"models:/(?P<name>[^/]+)(?:/(?P<version>[0-9]+|latest)|@(?P<alias>[\w-]+))")


def _registered(uri: str) -> str:
    if not MODEL_URI.fullmatch(uri):
        raise ValueError("write models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS")
    return uri


ModelUri = Annotated[str, AfterValidator(_registered)]


class Models(Settings):
    """A method that is given a registered model labels with it, and doesn't train."""

    fusion: ModelUri | None = None
    ufai: ModelUri | None = None
    dpmm: ModelUri | None = None
    tp2e: ModelUri | None = None
    attstfn: ModelUri | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_the_embedding(cls, values: Any) -> Any:
        if isinstance(values, dict) and "embedding" in values:
            raise ValueError(
                "the embedding has no model to reuse: its network reads each node's similarity to every other node "
                "of one city and period. Leave `embedding` out, and it trains, which needs no labels"
            )
        return values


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
