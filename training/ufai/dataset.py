"""Passes over `region_weeks` through Petastorm. Only the training sample is ever held in memory."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.tables.aggregates import WeeksMetadata
from citytide.storage.datasets.petastorm_adapter import Batch, read_batches
from citytide.storage.store import Store
from citytide.training.ufai.weeks import Weeks
from citytide.udfs.aggregates.week_sums import TensorShape, with_weekend_last

TABLE = "region_weeks"
_BATCH_ROWS = 2048


class Dataset:
    """Regions are positions in `ids`. `enough` says which of them have enough data to be labelled."""

    def __init__(self, store: Store, ids: pd.Series, config: Config, may_label: np.ndarray) -> None:
        metadata, scoring = store.metadata(TABLE, WeeksMetadata), config.scoring
        self._store, self._ids, people = store, pd.Index(ids), metadata.unit == "people"
        self.layout = TensorShape(metadata.channels, metadata.slots)
        self._weeks = Weeks(self.layout, len(ids), people)
        columns = ("region", "x", "covered", "support")
        seen = [(batch["region"], self._weeks.observe(*(batch[name] for name in columns))) for batch in self._batches()]
        support = self._weeks.support
        if not may_label.any():
            raise CitytideError(
                f"No region has {config.privacy.min_count} people (privacy.min_count), so none may get a label. "
                "Add data, or use larger regions."
            )
        if not self._weeks.best_coverage:
            raise CitytideError(
                "No region has activity on an ordinary day. Check that the regions cover the records, "
                "or set `holidays: false` if the data holds only holidays."
            )
        region, coverage = map(np.concatenate, zip(*seen, strict=True))
        self._usable_weeks = np.bincount(region[self._weeks.usable(coverage)], minlength=len(ids))
        self.enough = (support >= (scoring.min_people if people else scoring.min_events)) & (self._usable_weeks > 0)
        self.enough &= may_label
        too_few = (
            f"fewer than {config.min_people:g} people"
            if people
            else f"fewer than {scoring.min_events:g} arrivals and departures in all"
        )
        self.rule = f"A region is unknown if it has {too_few}, or no usable week."

    def inputs(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The region, week and model input of each usable week of the `wanted` regions, in batches."""
        for batch in self._batches():
            region, week, x, covered = (
                batch[name][wanted[batch["region"]]] for name in ("region", "week", "x", "covered")
            )
            rows, inputs = self._weeks.inputs(region, x, covered)
            yield region[rows], week[rows], inputs

    def sample(self, regions: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """The weeks of those regions, as positions in `regions` and inputs, in an order that the files don't affect.

        Past `limit` rows, each region gives every n-th week, starting where its neighbour in the list does not.
        """
        position = np.full(len(self._ids), -1)
        position[regions] = np.arange(len(regions))
        strides = np.minimum(math.ceil(self._usable_weeks[regions].sum() / limit), self._usable_weeks)
        parts = []
        for region, week, inputs in self.inputs(position >= 0):
            number = week.astype("datetime64[W]").astype(int)
            kept = (number + region) % strides[region] == 0
            parts.append((position[region[kept]], number[kept], inputs[kept]))
        owner, number, inputs = (np.concatenate(column) for column in zip(*parts, strict=True))
        del parts
        order = np.lexsort((number, owner))
        return owner[order], inputs[order]

    def _batches(self) -> Iterator[Batch]:
        """Small row groups are joined, because each call of a model has a fixed cost."""
        waiting: list[Batch] = []
        for batch in read_batches(self._store, TABLE):
            waiting.append(batch)
            if sum(len(part["region"]) for part in waiting) >= _BATCH_ROWS:
                yield from self._joined(waiting)
                waiting = []
        yield from self._joined(waiting)

    def _joined(self, parts: list[Batch]) -> Iterator[Batch]:
        if parts:
            batch = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            batch["region"] = self._ids.get_indexer(batch["region"])
            for name in ("x", "covered"):
                batch[name] = with_weekend_last(batch[name], batch.get("weekend"), self.layout.slots)
            if (listed := batch["region"] >= 0).any():
                yield batch if listed.all() else {name: column[listed] for name, column in batch.items()}
