"""Settings of `dpmm`."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from citytide.conf.methods.declaration import UNSUPERVISED, Method, MethodSettings

if TYPE_CHECKING:
    from citytide.conf.settings import Config

_Grid = Annotated[tuple[Annotated[float, Field(gt=0, le=1000)], ...], Field(min_length=1)]


def net_flows_table(config: Config) -> str:
    return "people_present" if config.curves_table == "people_present" else "flows"


class Dpmm(MethodSettings):
    method = Method(
        "Activity types, from net flows and without labels.",
        lambda config: ["regions", net_flows_table(config), "support"],
        UNSUPERVISED,
        needs_net_flows=True,
    )

    # Every pair is tried, and the most probable is kept. The paper's is 0.01 and 0.01.
    alpha: _Grid = (0.001, 0.01, 0.1)
    beta: _Grid = (0.01, 1, 10)
    multiplier: Annotated[PositiveFloat, Field(le=10_000)] | None = None  # by default fitted, site by site
    # 0 is Monday. By default the working days, or every day where the data has no such morning.
    weekdays: Annotated[tuple[Annotated[int, Field(ge=0, le=6)], ...], Field(min_length=1)] | None = None
    start_clusters: PositiveInt = 24
    chains: Annotated[int, Field(ge=2)] = 4
    sweeps: Annotated[int, Field(ge=8)] = 60  # per chain, of which the first half is burn-in

    @field_validator("alpha", "beta", "weekdays", mode="before")
    @classmethod
    def _accept_one_value(cls, values: Any) -> Any:
        return values if values is None or isinstance(values, list | tuple) else [values]
