"""Settings of `fusion`, and of its search for change."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from citytide.conf.base import Location, Settings
from citytide.conf.methods.declaration import NO_DATA, Layer, Method, MethodSettings

if TYPE_CHECKING:
    from pandas import DataFrame

    from citytide.conf.settings import Config

Family = Literal["ordered", "linear", "trees", "boosting"]

EMPTY = "empty"  # an observed use

_CHANGES = {"changed": "#D55E00", "no change found": "#CFE3F0"}
_DEPARTURES = {"another use": "#D55E00", "next to nobody": "#5E3C99", "no departure found": NO_DATA}
_RANKS = {"the first ten": "#882255", "the next": "#CC79A7", "labelled already": "#A9B4BD", "others": NO_DATA}


def _tables(config: Config) -> list[str]:
    """Whichever the inputs allow."""
    inputs = config.inputs
    return [
        *("support", "regions", "region_weeks"),
        *["flows"] * config.has_flows,
        *["profiles", "links"] * bool(config.trip_sources),
        *["label_shares", "unused_labels"] * bool(inputs.labels),
        *["pois"] * bool(inputs.pois),
        *["population"] * bool(inputs.signalling),
        *["tower_shares", "served_regions"] * config.shares_towers,
    ]


def _changes(change: DataFrame, _: DataFrame) -> DataFrame:
    remark = "size " + change["size"].astype(str) + ", q " + change["q_value"].astype(str)
    return change.assign(label=change["changed"].map({True: "changed", False: "no change found"}), remark=remark)


def _departures(found: DataFrame, regions: DataFrame) -> DataFrame:
    import pandas as pd

    label = (found["observed"] == EMPTY).map({True: "next to nobody", False: "another use"})
    found = found.assign(label=label, remark="planned " + found["planned"] + ", observed " + found["observed"])
    others = regions[regions["given_label"].notna() & ~regions["region"].isin(found["region"])]
    others = others.assign(label="no departure found", remark="", confidence=float("nan"))
    return pd.concat([found, others], ignore_index=True)[["region", "label", "confidence", "remark", "geometry"]]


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
        ("scoring", "change", "regions.reach_m"),
        may_be_empty=(
            "labels",
            "label_shares",
            "unused_labels",
            "profiles",
            "links",
            "pois",
            "population",
            "served_regions",
        ),
        if_timed=("region_weeks", "flows"),
        layers=(
            Layer(
                "change", "Change", "Where the daily rhythm changed by more than its weekly noise.", _CHANGES, _changes
            ),
            Layer("departures", "Plan against use", "Where the use departs from the labels.", _DEPARTURES, _departures),
            Layer("to_label", "Label next", "The regions whose labels would help fusion most.", _RANKS, _suggestions),
        ),
        version=3,
        explains=True,
        shown_with={"zoneFacts": "zones"},
    )

    share_towers: bool = True
    families: Annotated[list[Family], Field(min_length=1)] = ["ordered", "linear"]
    pretrained: Location | None = None  # in place of the model that ships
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
