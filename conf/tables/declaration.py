"""How a table is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from citytide.conf.roles import DATED

if TYPE_CHECKING:
    from citytide.conf.settings import Config

INSTANT, REAL, TEXT = pa.timestamp("ms", tz="UTC"), pa.float64(), pa.string()


class Metadata(BaseModel):
    """What later steps need to know of a table. It is stored in the manifest, so a field's name or alias stays."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)
    bookkeeping: ClassVar[tuple[str, ...]] = ()  # fields that may change though no row does

    def content(self) -> dict[str, Any]:
        def own(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: own(entry) for key, entry in value.items()}
            return value.content() if isinstance(value, Metadata) else value

        return {name: own(value) for name, value in self if name not in self.bookkeeping}


class Partitioned(Metadata):
    stamps: dict[str, str] = {}  # by partition, a digest of all that it was made from


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, pa.DataType]
    metadata: type[Metadata] = Metadata
    is_private: bool = False  # it holds pseudonyms

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.columns)


@dataclass(frozen=True)
class Step:
    """Built by `build(job, a draft for each table)` in `citytide.jobs.tables`, in the module of its first table.

    A change to any table, input or setting that is named here makes it stale, and no other change does.
    """

    tables: tuple[Table, ...]
    missing: Callable[[Config], str | None] = lambda config: None  # the input that it lacks
    needs: Callable[[Config], list[str]] = lambda config: []  # tables
    inputs: Callable[[Config], list[str]] = lambda config: []
    settings: tuple[str, ...] = ()  # groups, or single ones such as stays.radius_m
    needs_times: Callable[[Config], bool] = lambda config: False  # of the trips
    version: int = 1  # rises when the same inputs would give other rows
    built_by: str | None = None  # another step's module

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(table.name for table in self.tables)

    @property
    def module(self) -> str:
        return f"citytide.jobs.tables.{self.built_by or self.names[0]}"

    @property
    def is_private(self) -> bool:
        return any(table.is_private for table in self.tables)

    def dated_inputs(self, config: Config) -> list[str]:
        """Those that it takes in day by day, and whose days it keeps once the files are gone."""
        return [name for name in self.inputs(config) if name in DATED and config.input(name)]


CALENDAR = ("timezone", "holidays", "weekend")
OF_TRIPS = (*CALENDAR, "trips.source")


def place_inputs(config: Config) -> list[str]:
    return ["regions", "boundary", "exclude", *["towers"] * config.regions.towers]


def of_trips(config: Config) -> list[str]:
    """The trips that feed the aggregates, and where their towers were out."""
    return ["trips", *["coverage"] * (config.trip_sources[:1] == ["signalling"])]


def no_activity(config: Config) -> str | None:
    return None if config.tables_reading_inputs else "signalling, taxis, trips, flows or presence"
