"""The local days that an input spans: which are working days, and which slots the data truly covers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from citytide.conf.settings import Config
from citytide.conf.tables.records import AnchorsMetadata, Located, Timed
from citytide.jobs.context import Job
from citytide.udfs.mobility.periods import Rotation, make_periods
from citytide.udfs.records.coverage import running_slots
from citytide.udfs.time.calendar import Calendar
from citytide.udfs.time.timeline import Timeline, make_timeline


@dataclass(frozen=True)
class LocalDays:
    config: Config
    span: tuple[int, int]  # the first and last instant
    outages: tuple[int, ...] = ()  # hours, as day × 24 + hour on the timeline
    rotation: Rotation = Rotation()  # noqa: RUF009

    @classmethod
    def of(cls, config: Config, timed: Timed) -> LocalDays:
        assert timed.span
        return cls(config, timed.span, timed.outages)

    @cached_property
    def _calendar(self) -> Calendar:
        return Calendar.of(self.config)

    @cached_property
    def timeline(self) -> Timeline:
        return make_timeline(*self.span, self.config.timezone, self.config.anchors, self._calendar.is_working)

    def _each_day(self, test: Callable[[date], bool]) -> np.ndarray:
        return np.array([test(self.timeline.date(day)) for day in range(self.timeline.days)])

    @cached_property
    def working(self) -> np.ndarray:
        return self._each_day(self._calendar.is_working)

    @property
    def is_weekend(self) -> np.ndarray:
        return self._each_day(self._calendar.is_weekend)

    @property
    def weekends(self) -> dict[str, tuple[int, ...]]:
        """Each week's, by its Monday."""
        mondays = map(self.timeline.date, range(0, self.timeline.days, 7))
        return {str(monday): self._calendar.weekend(monday) for monday in mondays}

    @property
    def observed(self) -> np.ndarray:
        """Day × slot: within the span, and no outage."""
        observed = running_slots(self.timeline, self.span)
        observed.reshape(-1, 2)[list(self.outages)] = False
        return observed

    @property
    def covered(self) -> np.ndarray:
        """Day × slot: observed, on a day that is neither a holiday nor a working day moved onto the weekend."""
        return self.observed & self._each_day(self._calendar.is_ordinary)[:, None]

    @property
    def covered_hours(self) -> list[tuple[str, str]]:
        """For a manifest: each date with any covered hour, and its 24 hours as 0s and 1s."""
        hours = self.covered.reshape(-1, 24, 2).max(axis=2).astype(int).tolist()
        return [(str(self.timeline.date(day)), "".join(map(str, own))) for day, own in enumerate(hours) if any(own)]

    @cached_property
    def periods(self) -> np.ndarray:
        observed = self.observed.mean(axis=1) >= 0.5
        return make_periods(self.span, observed, self.config.anchors.period_days, self.rotation, self.timeline)

    def period_partition(self, first_day: int) -> str:
        """How the files of a period's anchors begin."""
        return f"{self.timeline.date(first_day)}-"


def signalling_days(job: Job) -> LocalDays:
    """Of the committed stays, with the periods of their anchors."""
    timed, anchors = (
        job.store.metadata("stays", Located).inputs["signalling"],
        job.store.metadata("anchors", AnchorsMetadata),
    )
    return replace(LocalDays.of(job.config, timed), rotation=Rotation(anchors.changes, anchors.lifetime_s))
