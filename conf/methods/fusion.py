"""Settings of `fusion`, and of its search for change."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from citytide.conf.base import Settings
from citytide.conf.methods.declaration import NO_DATA, Layer, Method, MethodSettings

if TYPE_CHECKING:
    from pandas import DataFrame

    from citytide.conf.settings import Config

Family = Literal["ordered", "linear", "trees", "boosting"]  # the simplest first


_CHANGES = {"changed": "#D55E00", "no change found": "#CFE3F0"}
_RANKS = {"the first ten": "#882255", "the next": "#CC79A7", "labelled already": "#A9B4BD", "others": NO_DATA}


def _tables(config: Config) -> list[str]:
    """Whichever the inputs allow."""
    inputs = config.inputs
    return [
        *("support", "regions", "region_weeks"),
        *["flows"] * config.has_flows,
        *["profiles", "links"] * bool(config.trip_sources),
        *["label_shares"] * bool(inputs.labels),
        *["pois"] * bool(inputs.pois),
        *["population"] * bool(inputs.signalling),
        *["tower_shares", "served_regions"] * config.shares_towers,
    ]


def _changes(change: DataFrame, _: DataFrame) -> DataFrame:
    remark = "size " + change["size"].astype(str) + ", q " + change["q_value"].astype(str)
    return change.assign(label=change["changed"].map({True: "changed", False: "no change found"}), remark=remark)


def _suggestions(suggested: DataFrame, regions: DataFrame) -> DataFrame:
    rank = regions["region"].map(suggested.set_index("region")["rank"]).astype(float)
    label = regions["given_label"].notna().map({True: "labelled already", False: "others"})
    label = label.mask(rank > 10, "the next").mask(rank <= 10, "the first ten")
    remark = rank.map("number {:.0f}".format, na_action="ignore").fillna("")
    return regions[["region", "geometry"]].assign(label=label, remark=remark)


class Fusion(MethodSettings):
    method = Method(
        "Each region's use, from all the signals together.",
        _tables,
        ("scoring", "change", "dpmm", "regions.reach_m"),
        may_be_empty=("labels", "label_shares", "profiles", "links", "pois", "population", "served_regions"),
        if_timed=("region_weeks", "flows"),
        layers=(
            Layer(
                "change", "Change", "Where the daily rhythm changed by more than its weekly noise.", _CHANGES, _changes
            ),
            Layer("to_label", "Label next", "The regions whose labels would help fusion most.", _RANKS, _suggestions),
        ),
        explains=True,
        shown_with={"zoneFacts": "zones"},
    )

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
