"""What may be chosen about a simulated city."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from citytide.conf.base import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]

_CLOCKWORK = {
    "interval_minutes": 30,
    "ping_pong": 0.13,
    "min_trip_m": 1000,
    "sectors": False,
    "machines": 0,
    "id_days": 0,
    "outage_days": (),
    "renumbered_share": 0,
    "share_spread": 0,
    "plan_errors": 0,
    "holidays": "",
}


class Simulation(Settings):
    """The defaults are those of an operator's feed. `feed: clockwork` has easier ones."""

    users: PositiveInt
    days: PositiveInt
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    feed: Literal["operator", "clockwork"] = "operator"
    position: Literal["tower", "lonlat"] = "tower"
    regions: Literal["grid", "parcels"] = "grid"
    truth: bool = True
    start: date = date(2019, 3, 4)
    holidays: str = "CN"
    side_km: Annotated[float, Field(ge=4, le=50)] | None = None
    tower_spacing: Annotated[float, Field(ge=0.5, le=4)] = 1
    sectors: bool = True
    interval_minutes: Annotated[float, Field(ge=0.25, le=240)] = 17
    ping_pong: Annotated[float, Field(ge=0, le=0.3)] = 0.1
    drift: Fraction = 0.007
    off_at_night: Fraction = 0.15
    machines: Fraction = 0.03
    id_days: NonNegativeInt = 7
    id_change_hour: NonNegativeInt = 0
    id_staggered: bool = False
    outage_days: tuple[NonNegativeInt, ...] = (9,)
    outage_share: Fraction = 0.05
    renumber_day: NonNegativeInt = 3
    renumbered_share: Fraction = 0.03
    share_spread: Annotated[float, Field(ge=0, le=1)] = 0.3
    min_trip_m: Annotated[float, Field(ge=0, le=2000)] = 200
    speed: Annotated[float, Field(ge=0.5, le=3)] = 1
    plan_errors: Fraction = 0.05
    taxis: Annotated[int, Field(ge=0, le=10_000)] | None = None
    change_day: PositiveInt | None = None
    changed_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_feed(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _CLOCKWORK | values if values.get("feed") == "clockwork" else values

    @field_validator("outage_days", mode="before")
    @classmethod
    def _accept_commas(cls, days: Any) -> Any:
        return days.replace(",", " ").split() if isinstance(days, str) else days

    @model_validator(mode="after")
    def _starts_on_a_monday(self) -> Self:
        if self.start.weekday():
            raise ValueError(f"start must be a Monday, and {self.start} is a {self.start:%A}")
        return self

    @property
    def side_m(self) -> float:
        """From 400 squares of 250 m for the smallest towns to 18,000 at a million users: large cities are denser."""
        squares = min(max(18_000 * (self.users / 1e6) ** 0.75, 400), 18_000)
        return 1000 * self.side_km if self.side_km else 250 * squares**0.5

    @property
    def fleet(self) -> int:
        return min(max(self.users // 100, 30), 2000) if self.taxis is None else self.taxis

    @property
    def sims(self) -> int:
        """People's, and then machines'."""
        return self.users + round(self.machines * self.users)
