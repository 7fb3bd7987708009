"""The model that is logged: from raw rows of `transfers` to labels. It holds weights and scales, and no region."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from geopandas import GeoSeries
from torch import nn

from citytide.conf.errors import CitytideError
from citytide.conf.methods.attstfn import Area, Form
from citytide.storage.results import UNKNOWN
from citytide.training import loop
from citytide.training.attstfn.areas import areas, spread_of
from citytide.training.attstfn.dataset import ENDS, Samples, Transfers, rows, series
from citytide.training.folds import by_members
from citytide.training.outcome import LABELS, Signature

_TINY_AREA = 1e-12
_SAME_SIZE = 0.05  # in the standard deviation of log areas; a grid's are under 0.01


def log_areas(shapes: GeoSeries, measure: Area, in_use: np.ndarray, spread: np.ndarray | None = None) -> np.ndarray:
    return np.log(np.maximum(areas(shapes, measure, in_use, spread), _TINY_AREA))


@dataclass(frozen=True)
class Scales:
    """Of the training city, to which another city's inputs are brought."""

    measure: Area
    spread: np.ndarray
    one_log_area: float | None  # where all regions were of one size
    counted: bool
    level: float

    @classmethod
    def of(cls, transfers: Transfers, shapes: GeoSeries, log_area: np.ndarray, measure: Area) -> Scales:
        in_use = transfers.events > 0
        one = float(log_area[in_use].mean()) if log_area[in_use].std() < _SAME_SIZE else None
        return cls(measure, spread_of(shapes, in_use), one, transfers.counted, transfers.level)

    def log_area(self, transfers: Transfers, shapes: GeoSeries | None) -> np.ndarray:
        """On a grid, the slight differences in area only told where a region lay, which means nothing elsewhere."""
        if self.one_log_area is not None:
            return np.full(transfers.regions, self.one_log_area)
        if shapes is None:
            raise CitytideError("This model uses areas. Give the rows `origin_geometry` and `destination_geometry`.")
        return log_areas(shapes, self.measure, transfers.events > 0, self.spread)

    def levelled(self, transfers: Transfers) -> Transfers:
        """A longer period or a larger fleet must not make every region look busier."""
        if transfers.counted != self.counted:
            then, now = ("counts of taxis" if own else "rates alone" for own in (self.counted, transfers.counted))
            raise CitytideError(
                f"It was trained on {then}, and these transfers have {now}. "
                "Use a model that was trained on the same kind of input."
            )
        return replace(transfers, count=transfers.count * np.exp(self.level - transfers.level))


@dataclass(frozen=True)
class Encoding:
    form: Form
    rows_per_region: int
    scales: Scales

    def samples(self, transfers: Transfers, log_area: np.ndarray) -> dict[str, Samples]:
        """By the name of the network that takes them."""
        if self.form == "series":
            return {"region": series(transfers, log_area)}
        return {end: rows(transfers, log_area, end, self.rows_per_region) for end in ENDS}


@dataclass(frozen=True)
class TransferModel:
    encoding: Encoding
    classes: list[str]
    members: dict[str, list[nn.Module]]  # member i never saw fold i

    signature = Signature(
        {"hour": "long", "origin": "any", "destination": "any", "rate": "double"}
        | {"count?": "double", "origin_geometry?": "any", "destination_geometry?": "any"},
        {f"{end}_{name}": kind for end in ENDS for name, kind in LABELS.items()},
    )

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        """The label and confidence of each row's two ends. A region is judged on all the rows that name it."""
        table = table.astype(dict.fromkeys(ENDS, str))
        ids, first = np.unique(np.concatenate([table[end] for end in ENDS]), return_index=True)
        regions, columns, shapes = pd.Index(ids), [f"{end}_geometry" for end in ENDS], None
        if set(columns) <= set(table):
            shapes = GeoSeries(np.concatenate([table[name] for name in columns])[first], crs=4326)
        labels = self.labels(self.probabilities(Transfers.of([table], regions), shapes)).set_index(regions)
        ends = [labels.loc[table[end]].add_prefix(f"{end}_") for end in ENDS]
        return pd.concat([end.set_index(table.index) for end in ends], axis=1)

    def probabilities(self, transfers: Transfers, shapes: GeoSeries | None) -> np.ndarray:
        """Region × class, for any city."""
        if not len(transfers.rate):
            return np.zeros((transfers.regions, len(self.classes)))
        scales = self.encoding.scales
        own = scales.levelled(transfers) if self.encoding.form == "series" else transfers  # rows hold no counts
        samples = self.encoding.samples(own, scales.log_area(transfers, shapes))
        judged = {name: self.judge(name, each.x, np.full(len(each.x), -1)) for name, each in samples.items()}
        return self.pool(samples, judged, transfers.regions)

    def judge(self, name: str, x: np.ndarray, fold: np.ndarray) -> np.ndarray:
        members = [partial(loop.probabilities, member) for member in self.members[name]]
        return by_members(members, x, fold, len(self.classes))

    def pool(self, samples: dict[str, Samples], judged: dict[str, np.ndarray], regions: int) -> np.ndarray:
        """Ours: a region's probabilities are the mean over its samples, at both ends. Zeros where it has none."""
        sums = np.zeros((regions, len(self.classes)))
        for name, own in samples.items():
            np.add.at(sums, own.owner, judged[name])
        return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-9)

    def labels(self, probabilities: np.ndarray) -> pd.DataFrame:
        known = probabilities.any(axis=1)
        label = np.where(known, np.array(self.classes)[probabilities.argmax(axis=1)], UNKNOWN)
        return pd.DataFrame({"label": label, "confidence": np.where(known, probabilities.max(axis=1), np.nan)})
