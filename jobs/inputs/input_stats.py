"""What the first pass over an input found, and whether the run may go on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from operator import add
from typing import Any

import numpy as np
from pyspark import RDD, AccumulatorParam

from citytide.conf.errors import CitytideError
from citytide.conf.roles import INPUTS
from citytide.conf.settings import Config
from citytide.jobs.context import Job
from citytide.jobs.incremental.file_index import Contents
from citytide.jobs.inputs.input_rdd import InputRdd
from citytide.jobs.shared.local_days import LocalDays
from citytide.storage.digests import digest
from citytide.storage.reading import Batch
from citytide.storage.reading.listing import file_key
from citytide.udfs.records.checksums import TIME_ROLES, checksums_by_day
from citytide.udfs.records.coverage import main_days, outage_hours, quietest_hour_if_shifted, span_of
from citytide.udfs.records.record_counts import FAULTS, QUARTER_S, UNKNOWN_PLACE, Counts, RecordCounter
from citytide.udfs.time.timeline import local_date, local_days

MAX_SPAN_DAYS = 3660
_MAX_UNPLACED_SHARE = 0.5


@dataclass(frozen=True)
class InputStats:
    name: str
    counts: Counts
    days: LocalDays | None  # None where the input has no times
    unknown_ids: dict[str, int]  # the commonest towers, stops or regions that no table lists
    files: dict[str, Contents]
    path: str


class _ByTask(AccumulatorParam[dict]):
    """Keyed by task, so that a task that runs twice is counted once."""

    def zero(self, value: dict) -> dict:
        return {}

    def addInPlace(self, value1: dict, value2: dict) -> dict:
        value1.update(value2)
        return value1


class StatsCollector:
    """Gives each task of a pass a counter, and adds their counts up on the driver."""

    def __init__(self, job: Job, raw: InputRdd) -> None:
        self._config, self._raw = job.config, raw
        # Traces need no checksums, since their repeated records are set aside one by one.
        is_summed = (
            INPUTS[raw.name].is_dated and not INPUTS[raw.name].is_traces and not raw.roles.isdisjoint(TIME_ROLES)
        )
        self._checksum_key = (job.key if "user" in raw.roles else bytes(16)) if is_summed else None
        self._reports = job.context.accumulator({}, _ByTask())

    def map(self, task: Callable[[int, Iterator[Batch], RecordCounter], Iterable[Any]], streams: bool = False) -> RDD:
        reports, zone, key = self._reports, self._config.timezone, self._checksum_key

        def run(number: int, batches: Iterator[Batch]) -> Iterator[Any]:
            counter, total, files = RecordCounter(), RecordCounter().counts(), {}

            def counted() -> Iterator[Batch]:  # a task has screened each batch before it asks for the next
                nonlocal total
                for path, own in groupby(batches, lambda batch: getattr(batch, "path", None)):
                    head, checksums = "", Counter[int]()
                    for batch in own:
                        head = head or digest(str(batch.rows[:1].to_pylist()))[:4]
                        checksums.update(checksums_by_day(batch.rows, zone, key) if key else {})
                        counter.malformed += batch.malformed
                        counter.garbled += batch.garbled
                        yield batch
                    total += (counts := counter.take())
                    files[file_key(path) if path else ""] = (*_contents(counts, zone), head, checksums)

            yield from task(number, counted(), counter)
            reports.add({number: (total, files)})

        return self._raw.map(run, streams)

    @property
    def files(self) -> dict[str, Contents]:
        days, checksums = defaultdict[str, Counter[int]](Counter), defaultdict[str, Counter[int]](Counter)
        undated, heads = defaultdict[str, Any](int), dict[str, str]()
        for _, (_, files) in sorted(self._reports.value.items()):
            for key, (own_days, own_undated, head, own_checksums) in files.items():
                checksums[key].update(own_checksums)
                days[key].update(own_days)
                undated[key] += own_undated
                heads.setdefault(key, head)
        return {
            key: Contents(
                days=dict(sorted(days[key].items())), undated=undated[key].tolist(), head=head, checksums=checksums[key]
            )
            for key, head in heads.items()
        }

    def require_readable(self, among: int = 0) -> Counts:
        """Call once the pass has run. Faults are judged as a share of the rows, or of `among` if that is more."""
        raw, by_task = self._raw, {task: counts for task, (counts, _) in self._reports.value.items()}
        counts = reduce(add, by_task.values(), RecordCounter().counts())
        total = int(counts.records.sum()) + counts.malformed
        if counts.unreadable > self._config.quality.max_unreadable_share * max(total, among):
            worst = max(sorted(by_task), key=lambda task: by_task[task].unreadable)
            causes = {"malformed": counts.malformed} | dict(
                zip(FAULTS[1:], counts.records.sum(axis=0)[1:], strict=True)
            )
            raise CitytideError(
                f"{raw.path}: {counts.unreadable:,} of {total:,} rows are unreadable "
                f"({', '.join(f'{count:,} {cause}' for cause, count in causes.items() if count)}). "
                + (f"For one, {fault.rstrip('.')}. " if (fault := raw.first_fault(worst)) else "")
                + "Mend the file or its `columns`, or raise quality.max_unreadable_share."
            )
        return counts

    def result(self) -> InputStats:
        """Call once the pass has run. Raises if too little of the input could be used."""
        raw, config, counts, files = self._raw, self._config, self.require_readable(), self.files
        unknown = dict(sorted(Counter(counts.unknown_ids).items(), key=lambda item: (-item[1], item[0]))[:10])
        total = int(counts.records.sum()) + counts.malformed
        if total == 0:
            raise CitytideError(f"{raw.path} holds no rows. Check the path of the {raw.name} input.")
        missing = int(counts.records[:, UNKNOWN_PLACE].sum())
        if missing > _MAX_UNPLACED_SHARE * total:
            raise CitytideError(
                f"{raw.path}: {missing:,} of {total:,} rows name a place that the towers, stops or regions don't "
                f"list, such as {', '.join(map(repr, list(unknown)[:3]))}. Both files must write ids the same way."
            )
        if not counts.records[:, 0].any():
            raise CitytideError(
                f"{raw.path}: none of its {total:,} rows has a usable position. Check `columns` and `crs`."
            )
        sides = [sum(n for square, n in counts.squares.items() if square // 181 in own) for own in ((0,), (359, 360))]
        if min(sides) > total / 100:
            raise CitytideError(
                f"{raw.path} lies on both sides of the 180th meridian, across which distances would be wrong. "
                "Map each side from its own records."
            )
        main = main_days(sum((Counter(contents.days) for contents in files.values()), Counter()))
        day = local_days(counts.quarters * QUARTER_S, config.timezone)
        inside = (day >= main.start) & (day < main.stop)
        usual = replace(counts, **{name: getattr(counts, name)[inside] for name in ("quarters", "records", "volume")})
        return InputStats(raw.name, counts, days_of(config, raw.name, raw.path, usual), unknown, files, raw.path)


def _contents(counts: Counts, timezone: str) -> tuple[dict[int, int], np.ndarray]:
    days, row = np.unique(local_days(counts.quarters[1:] * QUARTER_S, timezone), return_inverse=True)
    records = np.bincount(row, counts.records[1:].sum(axis=1), len(days)).astype(int)
    return dict(zip(days.tolist(), records.tolist(), strict=True)), np.append(counts.records[0], counts.malformed)


def days_of(config: Config, name: str, path: str, counts: Counts) -> LocalDays | None:
    """The days that these counts span, with their outages."""
    span = span_of(counts)
    if span is None:
        return None
    if span[1] - span[0] > MAX_SPAN_DAYS * 86_400:
        first, last = (local_date(instant, config.timezone) for instant in span)
        raise CitytideError(
            f"{path} runs from {first} to {last}, past the limit of {MAX_SPAN_DAYS:,} days. "
            "Check how its times are read, with `citytide check`, or split it."
        )
    days, floor = LocalDays(config, span), INPUTS[name].outage_floor
    return replace(days, outages=tuple(outage_hours(counts, days.timeline, span, days.working, floor).tolist()))


def check_rhythm(config: Config, path: str, moves_per_hour: np.ndarray, days: LocalDays) -> None:
    """Stop where the city seems to sleep by day: the times are then in another zone than the stated one."""
    observed = days.observed.reshape(-1, 24, 2).all(axis=2).sum(axis=0)
    if not config.quality.check_rhythm or observed.max() < 1 or days.span[1] - days.span[0] < 86_400:
        return
    quietest = quietest_hour_if_shifted(moves_per_hour * observed.max() / np.maximum(observed, 1))
    if quietest is not None:
        raise CitytideError(
            f"{path}: people move least at about {quietest}:00 {config.timezone} time, and much at 3:00, so its clock "
            f"is some {abs((quietest - 3 + 12) % 24 - 12)} hours off. If its times are in another zone, such as UTC, "
            "give that as the input's `timezone`. If the rhythm is real, set quality.check_rhythm to false."
        )
