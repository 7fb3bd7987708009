"""Settings of `dpmm`."""

from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from citytide.conf.base import Settings

_Grid = Annotated[tuple[Annotated[float, Field(gt=0, le=1000)], ...], Field(min_length=1)]


class Dpmm(Settings):
    # Every pair is tried, and the best Calinski-Harabasz score wins. Ties go to the first, which is the paper's.
    alpha: _Grid = (0.01, 0.001, 0.1)
    beta: _Grid = (0.01, 0.1, 1)
    multiplier: Annotated[PositiveFloat, Field(le=10_000)] | None = None  # by default fitted, site by site
    weekdays: Annotated[tuple[Annotated[int, Field(ge=0, le=6)], ...], Field(min_length=1)] = (0, 1, 2, 3, 4, 5, 6)
    start_clusters: PositiveInt = 24
    chains: Annotated[int, Field(ge=2)] = 4
    sweeps: Annotated[int, Field(ge=8)] = 60  # per chain, of which the first half is burn-in

    @field_validator("alpha", "beta", "weekdays", mode="before")
    @classmethod
    def _accept_one_value(cls, values: Any) -> Any:
        return values if isinstance(values, list | tuple) else [values]
