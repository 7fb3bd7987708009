"""What may be chosen about a simulated city."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from citytide.conf.base import Settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class Simulation(Settings):
    users: PositiveInt
    days: PositiveInt
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    position: Literal["tower", "lonlat"] = "tower"
    truth: bool = True
    side_km: Annotated[float, Field(ge=4, le=50)] | None = None
    tower_spacing: Annotated[float, Field(ge=0.5, le=4)] = 1
    interval_minutes: Annotated[float, Field(ge=0.25, le=240)] = 30
    ping_pong: Annotated[float, Field(ge=0, le=0.3)] = 0.13
    drift: Fraction = 0.007
    off_at_night: Fraction = 0.15
    min_trip_m: Annotated[float, Field(ge=0, le=2000)] = 1000
    taxis: Annotated[int, Field(ge=0, le=10_000)] | None = None
    change_day: PositiveInt | None = None
    changed_share: Annotated[float, Field(gt=0, le=0.5)] = 0.15

    @property
    def side_m(self) -> float:
        """From 400 squares of 250 m for the smallest towns to 18,000 at a million users: large cities are denser."""
        squares = min(max(18_000 * (self.users / 1e6) ** 0.75, 400), 18_000)
        return 1000 * self.side_km if self.side_km else 250 * squares**0.5

    @property
    def fleet(self) -> int:
        return min(max(self.users // 100, 30), 2000) if self.taxis is None else self.taxis
