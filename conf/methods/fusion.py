"""Settings of `fusion`, and of its search for change."""

from datetime import date
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from citytide.conf.base import Settings

Family = Literal["ordered", "linear", "trees", "boosting"]  # the simplest first


class Fusion(Settings):
    share_towers: bool = True
    families: Annotated[list[Family], Field(min_length=1)] = list(get_args(Family))
    suggestions: Annotated[int, Field(ge=1, le=2000)] = 50
    ablations: bool = False


class Change(Settings):
    """Each period is a first and a last local date. By default, they are the two halves of the weeks."""

    before: tuple[date, date] | None = None
    after: tuple[date, date] | None = None
    false_discovery_rate: Annotated[float, Field(gt=0, lt=1)] = 0.05

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if (self.before is None) != (self.after is None):
            raise ValueError("give both `before` and `after`, or neither")
        if self.before and self.after and not self.before[0] <= self.before[1] < self.after[0] <= self.after[1]:
            raise ValueError("write each period as [FIRST, LAST], and let `before` end before `after` begins")
        return self
