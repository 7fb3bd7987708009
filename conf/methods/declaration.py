"""How a method is declared. Its code is the folder `training/NAME`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from citytide.conf.base import Settings

if TYPE_CHECKING:
    from pandas import DataFrame

    from citytide.conf.settings import Config

NO_DATA = "#E3E3E3"


@dataclass(frozen=True)
class Layer:
    """A map in the report besides the method's own, drawn from `results/METHOD_RESULT.parquet`."""

    result: str
    name: str
    about: str
    colours: dict[str, str]  # by label
    rows: Callable[[DataFrame, DataFrame], DataFrame]  # from that and the method's map: `label` and `remark`


@dataclass(frozen=True)
class Method:
    about: str  # what its map shows
    tables: Callable[[Config], list[str]]  # that it reads, besides `labels`
    settings: tuple[str, ...] = ("scoring",)  # besides its own, `seed`, `privacy`, and where its runs go
    needs_labels: bool = False  # to train; the others are scored against any that there are
    may_be_empty: tuple[str, ...] = ()  # of its tables
    if_timed: tuple[str, ...] = ()  # of its tables, those that it does without where trips have no times
    needs_net_flows: bool = False
    no_reuse: str | None = None  # why it has no model that labels other data
    layers: tuple[Layer, ...] = ()
    explains: bool = False  # its map has `reasons`, and may have `p_CLASS`, `given_label` and `zone`, for the panel
    shown_with: dict[str, str] = field(default_factory=dict)  # results for the panel, by its name for each
    version: int = 2  # rises when the same tables would give another result


class MethodSettings(Settings):
    """A field of `Config` that has such a type registers the method under the field's name."""

    method: ClassVar[Method]


UNSUPERVISED = ("scoring.min_people", "scoring.min_events")
