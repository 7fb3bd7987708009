"""How the methods are scored, and how their registered models are named."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeFloat

from citytide.conf.base import Settings

MAX_FOLDS = 20
MODEL_URI = re.compile(r"models:/(?P<name>[^/]+)(?:/(?P<version>[0-9]+|latest)|@(?P<alias>[\w-]+))")


def _registered(uri: str) -> str:
    if not MODEL_URI.fullmatch(uri):
        raise ValueError("write models:/NAME/VERSION, models:/NAME/latest or models:/NAME@ALIAS")
    return uri


ModelUri = Annotated[str, AfterValidator(_registered)]


class Scoring(Settings):
    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] = 5  # where the labels bring none
    min_people: NonNegativeFloat = 10  # in a region's busiest week; below it the region is unknown
    min_events: NonNegativeFloat = 20  # trip ends over the whole period, where the input has no people
