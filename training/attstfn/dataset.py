"""Rows of `transfers` as the networks' inputs. Every input starts with the target's area and the other end's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from citytide.conf.tables.records import ENDS

HOURS = 24


@dataclass(frozen=True)
class Transfers:
    """The rows that join two known regions. Ends are positions among those regions."""

    regions: int
    hour: np.ndarray
    origin: np.ndarray
    destination: np.ndarray
    rate: np.ndarray
    count: np.ndarray  # NaN where rates were given

    @classmethod
    def of(cls, batches: Iterable[Mapping[str, Any]], regions: pd.Index) -> Transfers:
        parts = [[np.empty(0, kind) for kind in (np.int32, np.int32, np.int32, np.float32, np.float32)]]
        for batch in batches:
            origin, destination = (regions.get_indexer(batch[end]).astype(np.int32) for end in ENDS)
            rate = np.asarray(batch["rate"], np.float32)
            count = np.asarray(batch.get("count", np.full(len(rate), np.nan)), np.float32)
            known = (origin >= 0) & (destination >= 0) & (rate > 0)
            parts.append([x[known] for x in (np.asarray(batch["hour"], np.int32), origin, destination, rate, count)])
        return cls(len(regions), *map(np.concatenate, zip(*parts, strict=True)))

    @property
    def events(self) -> np.ndarray:
        """Each region's empty arrivals and departures, or its rows where there are no counts."""
        weight = np.nan_to_num(self.count, nan=1)
        return np.bincount(self.origin, weight, self.regions) + np.bincount(self.destination, weight, self.regions)

    @property
    def counted(self) -> bool:
        return not np.isnan(self.count).all()

    @property
    def level(self) -> float:
        """The logarithm of a typical region's events. Weighted by them, so that thin regions barely move it."""
        events = self.events[self.events > 0]
        return float(np.average(np.log(events), weights=events))


@dataclass(frozen=True)
class Samples:
    owner: np.ndarray  # the region whose use is asked
    x: np.ndarray  # sample × value


def series(transfers: Transfers, log_area: np.ndarray) -> Samples:
    """Ours: a sample for each region, with the two areas and then hour × channel, flattened.

    The other end's area is the mean over its transfers. The channels are the day's shape and the day's level of
    empty departures, arrivals, and waits that end where they began. Given rates stand in for missing counts, and
    since those that leave a region add up to 1, its departures are then told by the number of destinations.
    """
    size, origin, destination = transfers.regions, transfers.origin, transfers.destination
    weight = np.where(np.isnan(transfers.count), transfers.rate, transfers.count)
    flows = [(origin, np.nan_to_num(transfers.count, nan=1)), (destination, weight)]
    flows.append((origin, weight * (origin == destination)))
    counts = np.stack([np.bincount(end * HOURS + transfers.hour, each, size * HOURS) for end, each in flows], axis=1)
    owner = np.flatnonzero(transfers.events)
    counts = counts.reshape(size, HOURS, len(flows))[owner]
    totals = counts.sum(axis=1, keepdims=True)
    shape = np.sqrt(counts / np.maximum(totals, 1e-9))
    level = np.log1p(totals)
    level[..., 1:] -= level[..., :1]  # the three would otherwise say the same: how busy the region is
    hourly = np.concatenate([shape, np.broadcast_to(level, shape.shape)], axis=2)

    own, other, each = np.r_[origin, destination], np.r_[destination, origin], np.r_[weight, weight]
    partners = np.bincount(own, each * log_area[other], size)[owner] / np.bincount(own, each, size)[owner]
    values = hourly.reshape(len(owner), HOURS * hourly.shape[2])
    return Samples(owner, np.column_stack([log_area[owner], partners, values]).astype(np.float32))


def rows(transfers: Transfers, log_area: np.ndarray, end: str, per_region: int) -> Samples:
    """The paper's samples for one end: two areas, the hour and the rate.

    Ours: a region gives at most `per_region`, drawn by a hash so that the order of the table doesn't matter.
    """
    own, other = (getattr(transfers, name) for name in (ENDS if end == ENDS[0] else ENDS[::-1]))
    draw = pd.util.hash_array((own.astype(np.int64) * transfers.regions + other) * HOURS + transfers.hour)
    order = np.lexsort((draw, own))
    rank = np.arange(len(order)) - np.searchsorted(own[order], own[order])
    kept = order[rank < per_region]
    x = np.column_stack([log_area[own[kept]], log_area[other[kept]], transfers.hour[kept], transfers.rate[kept]])
    return Samples(own[kept], x.astype(np.float32))
