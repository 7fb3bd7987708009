"""A city's configuration."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from citytide.conf.base import Location, Settings, unknown_name
from citytide.conf.inputs import Input, Inputs
from citytide.conf.methods.attstfn import Attstfn, Transfers
from citytide.conf.methods.declaration import Method, MethodSettings
from citytide.conf.methods.dpmm import Dpmm
from citytide.conf.methods.embedding import Embedding, Nodes
from citytide.conf.methods.fusion import Change, Fusion
from citytide.conf.methods.scoring import ModelUri, Scoring
from citytide.conf.methods.tp2e import Tp2e
from citytide.conf.methods.ufai import Ufai

Hour = Annotated[float, Field(ge=0, le=24, multiple_of=0.5)]
Weekday = Annotated[int, Field(ge=0, le=6)]  # 0 is Monday
TripSource = Literal["signalling", "trips", "taxis"]


def _accept_codes_listed_by_class(mapping: Any) -> Any:
    if not isinstance(mapping, dict):
        return mapping
    classes: dict[Any, Any] = {}
    for key, value in mapping.items():
        for code, label in [(code, key) for code in value] if isinstance(value, list) else [(key, value)]:
            if classes.setdefault(str(code), label) != label:
                raise ValueError(f"'{code}' is in both {classes[str(code)]} and {label}; keep it in one")
    return classes


Grouping = Annotated[dict[str, str], BeforeValidator(_accept_codes_listed_by_class)]


class Regions(Settings):
    grid_m: Annotated[int, Field(ge=10, le=100_000)] | None = None
    h3: Annotated[int, Field(ge=3, le=12)] | None = None
    towers: bool = False
    path: Location | None = None
    id: str | None = None
    crs: str | None = None
    header: list[str] | None = None
    layer: str | None = None
    encoding: str | None = None
    reach_m: Annotated[float, Field(ge=0, le=1000)] = 60  # from a road to the polygon beside it

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.grid_m, self.h3, self.towers, self.path))) != 1:
            raise ValueError("give exactly one of grid_m, h3, towers and path")
        return self


class Stays(Settings):
    radius_m: PositiveFloat = 500
    min_minutes: PositiveFloat = 30
    ping_pong_m: Annotated[float, Field(ge=0)] = 2000
    max_speed_kmh: PositiveFloat = 500
    max_gap_hours: PositiveFloat = 4
    max_night_gap_hours: PositiveFloat = 12
    max_records_per_day: PositiveInt = 100_000


class Anchors(Settings):
    period_days: PositiveInt = 28
    home_hours: tuple[Hour, Hour] = (21, 7)
    work_hours: tuple[Hour, Hour] = (9, 17)
    local_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    machine_days: Annotated[int, Field(ge=3)] | None = 7  # without moving, after which an id is no person's


class Trips(Settings):
    max_hours: PositiveFloat = 6
    source: TripSource | None = None


class Crowds(Settings):
    long_hours: PositiveFloat = 2


class Categories(Settings):
    """Of POIs."""

    level: PositiveInt | None = 1  # at which nested names are cut; None keeps them whole
    separator: Annotated[str, Field(min_length=1)] = ";"
    map: Grouping = {}  # from a name, or its first levels, to a theme


class Visits(Settings):
    radius_m: Annotated[float, Field(ge=20, le=5000)] = 200
    max_categories: Annotated[int, Field(ge=2, le=100)] = 24


class Quality(Settings):
    max_unreadable_share: Annotated[float, Field(ge=0, le=1)] = 0.05
    check_rhythm: bool = True


class Privacy(Settings):
    min_count: PositiveInt = 15


class Tracking(Settings):
    uri: str | None = None
    experiment: str | None = None
    model_prefix: Annotated[str, Field(pattern=r"^[^/:@%]+$")] = "citytide"  # a training registers PREFIX-METHOD
    registry_uri: Location | None = None  # where `models` are looked up: a URI, or another city's output


class Report(Settings):
    """The base map, which is fetched only when a reader ticks its box."""

    base_map: Annotated[str, Field(pattern=r"^https?://[^@]+$")] = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
    base_map_credit: str = "© OpenStreetMap contributors"


class Spark(Settings):
    sedona_jar: Location | None = None
    properties: dict[str, str | bool] = {}


class Config(Settings):
    timezone: str
    output: Location = Field("out", validate_default=True)
    regions: Regions = Regions(grid_m=250)
    boundary: Input | None = None
    exclude: Input | None = None
    inputs: Inputs = Inputs()
    label_map: Grouping = {}
    holidays: str | Literal[False] | None = None
    weekend: Annotated[tuple[Weekday, ...], Field(min_length=1, max_length=3)] | None = None  # else the country's
    simulated: bool = False  # the report says so
    seed: Annotated[int, Field(ge=0)] = 0
    stays: Stays = Stays()
    anchors: Anchors = Anchors()
    trips: Trips = Trips()
    crowds: Crowds = Crowds()
    categories: Categories = Categories()
    visits: Visits = Visits()
    quality: Quality = Quality()
    privacy: Privacy = Privacy()
    scoring: Scoring = Scoring()
    fusion: Fusion = Fusion()
    ufai: Ufai = Ufai()
    dpmm: Dpmm = Dpmm()
    tp2e: Tp2e = Tp2e()
    nodes: Nodes = Nodes()
    embedding: Embedding = Embedding()
    transfers: Transfers = Transfers()
    attstfn: Attstfn = Attstfn()
    change: Change = Change()
    models: dict[str, ModelUri | None] = {}  # a method that is given one labels with it, and doesn't train
    report: Report = Report()
    mlflow: Tracking = Tracking()
    spark: Spark = Spark()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            close = [zone for zone in sorted(available_timezones()) if name.lower() in zone.lower()]
            raise ValueError(unknown_name("time zone", name, close[:8] or ["names such as Asia/Shanghai"])) from None
        return name

    @field_validator("models", mode="before")
    @classmethod
    def _reusable(cls, models: Any) -> Any:
        for name in models if isinstance(models, dict) else ():
            if name not in METHODS:
                raise ValueError(unknown_name("method", str(name), list(METHODS)))
            if reason := METHODS[name].no_reuse:
                raise ValueError(f"the {name} has no model to reuse: {reason}. Leave `{name}` out, and it trains")
        return models

    @field_validator("holidays", mode="before")
    @classmethod
    def _not_a_switch(cls, code: Any) -> Any:
        if code in ("no", "No", "off", "Off", "OFF"):
            raise ValueError("write false for no holidays, or a country's code in capitals, such as NO for Norway")
        return code

    @model_validator(mode="after")
    def _source_is_given(self) -> Self:
        if self.trips.source and not self.input(self.trips.source):
            raise ValueError(f"trips.source is {self.trips.source}, which is not among the `inputs`")
        return self

    def input(self, name: str) -> Input | None:
        """The input of that name. The files of `regions`, `boundary` and `exclude` are inputs too."""
        if name == "regions":
            regions = self.regions
            if regions.path is None:
                return None
            reading = regions.model_dump(include={"path", "crs", "header", "layer", "encoding"})
            return Input(**reading, columns={"region": regions.id} if regions.id else {})
        return getattr(self if name in ("boundary", "exclude") else self.inputs, name)

    def settings_of(self, method: str) -> tuple[str, ...]:
        """Those that its result and its runs depend on."""
        return (
            method,
            *METHODS[method].settings,
            "seed",
            "privacy",
            "mlflow.uri",
            "mlflow.experiment",
            "mlflow.model_prefix",
        )

    def values_of(self, names: Iterable[str]) -> dict[str, Any]:
        """Of groups of settings, or of single ones such as stays.radius_m."""
        wanted: dict[str, Any] = {}
        for group, _, setting in (name.partition(".") for name in names):
            wanted[group] = {*wanted.get(group, ()), setting} if setting else True
        return self.model_dump(mode="json", include=wanted)

    @property
    def min_people(self) -> float:
        """Behind a region's label, which is published like any other value."""
        return max(self.scoring.min_people, self.privacy.min_count)

    @property
    def is_tiled(self) -> bool:
        """Whether the regions are squares or hexagons, of which only those in use are known."""
        return bool(self.regions.grid_m or self.regions.h3)

    @property
    def tables_reading_inputs(self) -> list[str]:
        """The tables that this city's large inputs enter by."""
        inputs = self.inputs
        entries = {"stays": inputs.signalling, "trips": inputs.taxis or inputs.trips, "flows": inputs.flows}
        return [table for table, given in (entries | {"people_present": inputs.presence}).items() if given]

    @property
    def tables_naming_regions(self) -> list[str]:
        return [*self.tables_reading_inputs, *(["transfers"] if self.inputs.transfers else [])]

    @property
    def shares_towers(self) -> bool:
        """Whether `fusion` spreads each tower's people over the area that it serves."""
        inputs = self.inputs
        is_counted = inputs.signalling or inputs.presence or inputs.flows
        return bool(is_counted and inputs.towers and self.fusion.share_towers and not self.regions.towers)

    @property
    def curves_table(self) -> str:
        """The table that `region_weeks` is made of: the richest that the inputs give."""
        return "stays" if self.inputs.signalling else "people_present" if self.inputs.presence else "flows"

    @property
    def has_flows(self) -> bool:
        return bool(self.inputs.flows or self.trip_sources)

    @property
    def trip_sources(self) -> list[TripSource]:
        """The inputs that yield trips, the one that feeds the aggregates first."""
        sources: list[TripSource] = ["signalling", "trips", "taxis"]
        return sorted((name for name in sources if self.input(name)), key=lambda name: name != self.trips.source)


METHODS: dict[str, Method] = {
    name: field.default.method
    for name, field in Config.model_fields.items()
    if isinstance(field.default, MethodSettings)
}
