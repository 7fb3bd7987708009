"""The model that is logged: from raw rows of `transfers` to labels. It holds weights and areas, and no count."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import nn

from citytide.conf.attstfn import Form
from citytide.storage.results import UNKNOWN
from citytide.training import loop
from citytide.training.attstfn.dataset import ENDS, Samples, Transfers, rows, series


@dataclass(frozen=True)
class Encoding:
    form: Form
    regions: pd.Index
    log_area: np.ndarray
    rows_per_region: int

    def samples(self, transfers: Transfers) -> dict[str, Samples]:
        """By the name of the network that takes them."""
        if self.form == "series":
            return {"region": series(transfers, self.log_area)}
        return {end: rows(transfers, self.log_area, end, self.rows_per_region) for end in ENDS}


@dataclass(frozen=True)
class TransferModel:
    encoding: Encoding
    classes: list[str]
    members: dict[str, list[nn.Module]]  # member i never saw fold i

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        """The label and confidence of each row's two ends. A region is judged on all the rows that name it."""
        regions = self.encoding.regions
        table = table.astype(dict.fromkeys(ENDS, str))
        samples = self.encoding.samples(Transfers.of([table], regions))
        judged = {name: self.judge(name, own.x, np.full(len(own.x), -1)) for name, own in samples.items()}
        labels = self.labels(self.pool(samples, judged)).set_index(regions)
        ends = [labels.reindex(table[end]).fillna({"label": UNKNOWN}).add_prefix(f"{end}_") for end in ENDS]
        return pd.concat([end.set_index(table.index) for end in ends], axis=1)

    def judge(self, name: str, x: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """A sample of a fold is judged by the member that never saw it, and one of none (-1) by the mean of all."""
        result = np.zeros((len(x), len(self.classes)))
        for index, member in enumerate(self.members[name]):
            if (chosen := (fold == index) | (fold < 0)).any():
                result[chosen] += loop.probabilities(member, x[chosen])
        result[fold < 0] /= len(self.members[name])
        return result

    def pool(self, samples: dict[str, Samples], judged: dict[str, np.ndarray]) -> np.ndarray:
        """Ours: a region's probabilities are the mean over its samples, at both ends. Zeros where it has none."""
        sums = np.zeros((len(self.encoding.regions), len(self.classes)))
        for name, own in samples.items():
            np.add.at(sums, own.owner, judged[name])
        return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-9)

    def labels(self, probabilities: np.ndarray) -> pd.DataFrame:
        known = probabilities.any(axis=1)
        label = np.where(known, np.array(self.classes)[probabilities.argmax(axis=1)], UNKNOWN)
        return pd.DataFrame({"label": label, "confidence": np.where(known, probabilities.max(axis=1), np.nan)})
