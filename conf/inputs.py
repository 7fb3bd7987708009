"""Where each input lies and how its columns map to roles."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from citytide.conf.base import Location, Settings


class Input(Settings):
    path: Location
    columns: dict[str, str | list[str]] = {}
    header: list[str] | None = None
    crs: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str | Path) else values


class Inputs(Settings):
    signalling: Input | None = None
    towers: Input | None = None
    taxis: Input | None = None
    trips: Input | None = None
    flows: Input | None = None
    transfers: Input | None = None
    pois: Input | None = None
    stops: Input | None = None
    labels: Input | None = None
    attributes: Input | None = None
