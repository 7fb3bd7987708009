"""Records in = records used + records set aside, by cause and by local day."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np

from citytide.conf.errors import CitytideError
from citytide.jobs.context import Job
from citytide.jobs.survey import Survey
from citytide.udfs.cleaning import INTERVAL_MINUTES, MEASURES, Ledger
from citytide.udfs.tally import FAULTS, QUARTER_S
from citytide.udfs.timeline import local_date

log = logging.getLogger(__name__)

_CLEANED = ("duplicate", "drift", "shared_id")
SET_ASIDE = ("malformed", *FAULTS[1:], "stray_date", *_CLEANED)
Row = tuple[str | None, str, float]  # day, measure, value


@dataclass
class Outcome:
    """What a task reports to the driver: counts and region ids, never a row about a person."""

    files: dict[str, dict[str, int]] = field(default_factory=dict)  # by table
    regions: set[str] = field(default_factory=set)
    places: int = 0
    located: int = 0
    moves_per_hour: np.ndarray = field(default_factory=lambda: np.zeros(24))
    ledger: Ledger | None = None

    def __add__(self, other: "Outcome") -> "Outcome":
        ledgers = [ledger for ledger in (self.ledger, other.ledger) if ledger]
        return Outcome(
            {name: self.files.get(name, {}) | other.files.get(name, {}) for name in self.files | other.files},
            self.regions | other.regions,
            self.places + other.places,
            self.located + other.located,
            self.moves_per_hour + other.moves_per_hour,
            Ledger(*(np.sum(parts, axis=0) for parts in zip(*ledgers, strict=True))) if ledgers else None,
        )


def account(job: Job, survey: Survey, ledger: Ledger | None = None) -> dict[str, Any]:
    """An input's facts for the manifest, with its rows of the quality table. Also tells the user."""
    counts, days = survey.counts, survey.days
    by_day: dict[date | None, Counter[str]] = defaultdict(Counter)
    by_day[None].update(records=counts.malformed, malformed=counts.malformed)
    for quarter, records in zip(counts.quarters.tolist(), counts.records.tolist(), strict=True):
        instant = quarter * QUARTER_S
        stray = days is not None and not days.span[0] <= instant <= days.span[1]
        measures = by_day[local_date(instant, job.config.timezone) if quarter else None]
        measures.update(dict(zip(("stray_date" if stray else "used", *FAULTS[1:]), records, strict=True)))
        measures["records"] += sum(records)
    extra: list[Row] = []
    if days:
        for hour in days.outages:
            by_day[days.timeline.date(hour // 24)]["outage_hours"] += 1
    if days and ledger:
        for day, values in enumerate(ledger.by_day.tolist()):
            measures = by_day[days.timeline.date(day)]
            measures.update(dict(zip(MEASURES, values, strict=True)))
            measures["used"] -= sum(measures[cause] for cause in _CLEANED)
        if ledger.intervals.any():
            shares = np.cumsum(ledger.intervals) / ledger.intervals.sum()
            for percent in (10, 50, 90):
                minutes = min(int(np.searchsorted(shares, percent / 100)), INTERVAL_MINUTES - 1)
                extra.append((None, f"interval_minutes_p{percent}", minutes))
    rows: list[Row] = [
        (day.isoformat() if day else None, measure, value)
        for day in sorted(by_day, key=str)
        for measure, value in by_day[day].items()
        if value
    ]
    _tell(survey, rows + extra)
    return survey.facts | {"quality": rows + extra}


def keep_earlier_days(job: Job, table: str, name: str, facts: dict[str, Any]) -> None:
    """Operators delete old raw files. A rebuild without them must not silently drop their days."""
    from citytide.storage.reading.listing import file_versions

    earlier, spec = job.store.manifest(table), job.config.input(name)
    made_from = earlier.recipe["inputs"].get(name) if earlier else None
    if not (earlier and spec and spec.path and made_from and made_from["settings"]["path"] == spec.path):
        return
    if made_from["files"].keys() <= file_versions(spec.path).keys():
        return
    before, now = (
        {day for day, measure, _ in f["quality"] if measure == "used"} for f in (earlier.facts["inputs"][name], facts)
    )
    if lost := sorted(before - now - {None}):
        raise CitytideError(
            f"The files for {len(lost)} days ({lost[0]} to {lost[-1]}) are gone from {spec.path}, so rebuilding "
            f"{table} would lose those days. Restore the files, choose another `output`, or delete "
            f"{job.store.folder(table)} to give them up."
        )


def _tell(survey: Survey, rows: list[Row]) -> None:
    totals: dict[str, float] = defaultdict(float)
    for _, measure, value in rows:
        totals[measure] += value
    aside = ", ".join(f"{totals[cause]:,.0f} {cause.replace('_', ' ')}" for cause in SET_ASIDE if totals[cause])
    log.info(
        f"  {survey.name}: {totals['records']:,.0f} records = {totals['used']:,.0f} used + "
        f"{totals['records'] - totals['used']:,.0f} set aside" + (f" ({aside})" if aside else "")
    )
    if users := [value for _, measure, value in rows if measure == "users"]:
        log.info(
            f"  {len(users)} days, {min(users):,.0f} to {max(users):,.0f} users a day, "
            f"a median of {totals['interval_minutes_p50']:.0f} min between records"
        )
    if survey.unknown_ids:
        log.info(f"  ids that no table lists: {', '.join(map(repr, list(survey.unknown_ids)[:5]))}")
    if outages := [f"{day} ({value:.0f} h)" for day, measure, value in rows if measure == "outage_hours"]:
        log.info(f"  outages, left out of training: {', '.join(outages[:8])}{' ...' if len(outages) > 8 else ''}")
