"""A dated input's index: which files held which days, what each half day was made from, and its counts.

It remembers files that are gone, so their days stay current. Half days count from 1970; an odd one begins at noon.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import groupby

from pydantic import BaseModel, ConfigDict, Field

from citytide.conf.tables import TABLES
from citytide.conf.tables.records import Located
from citytide.storage.digests import digest
from citytide.storage.store import Store
from citytide.udfs.records.coverage import main_days
from citytide.udfs.time.timeline import EPOCH, HALF_DAY_S, midnight

Stamp = tuple[str, str]  # digests of the settings and the day's own files, and of what lies around it
_EMPTY: Stamp = ("", "")
_EARLIER = "~"  # in the key of what a file held before it was overwritten with later days


class Contents(BaseModel):
    """What a reading of one file found."""

    days: dict[int, int] = {}  # records
    checksums: dict[int, int] = {}  # by day, of trips and flows
    undated: list[int] = []  # by fault, with the malformed lines last
    head: str = ""  # 16 bits of the first record: enough to know a renamed file, too few to tell whose it is


class Entry(Contents):
    version: list[int]  # size and time
    reading: str  # a digest of the settings under which its days were counted
    identity: str  # survives a move


class InputIndex(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    path: str = ""
    context_days: int = Field(default=0, alias="reach")  # on each side of a midnight, that its half days depend on
    has_users: bool = False
    files: dict[str, Entry] = {}
    withdrawn: dict[str, list[int]] = {}  # the versions of files that are there, and stay out
    repeats: dict[str, tuple[str, list[int]]] = {}  # files left out, each with the one that counts and its own version
    made: dict[int, Stamp] = {}
    versions: dict[int, int] = {}  # of the step that made each half day, where that was not the first
    kept_stale: dict[int, str] = Field(default={}, alias="excused")  # by `--from`: the stamp that each lacks
    quarters: dict[int, list[float]] = {}  # records by fault, then the volume
    measures: dict[int, list[int]] = {}  # by half day
    intervals: dict[int, dict[int, int]] = {}  # by day

    @property
    def paths(self) -> set[str]:
        """The keys of the paths that were read."""
        return {key.partition(_EARLIER)[0] for key in self.files}

    def withdraw(self, keys: Collection[str], listed: dict[str, list[int]]) -> None:
        """Take out all that was read from these paths."""
        self.files = {key: entry for key, entry in self.files.items() if key.partition(_EARLIER)[0] not in keys}
        self.withdrawn = {key: own for key, own in listed.items() if key in keys or self.withdrawn.get(key) == own}

    def settle_repeats(self, repeats: dict[str, str], listed: dict[str, list[int]]) -> None:
        """What was read from a file passes to the one that counts in its place, so that its days stay current."""
        heirs = {
            kept: key for key, (kept, own) in self.repeats.items() if kept not in listed and listed.get(key) == own
        }
        for old, new in (heirs | repeats).items():
            if not (entry := self.files.pop(old, None)):
                continue
            if entry.version != listed.get(old, entry.version):  # it has since been overwritten with a copy
                self.files[f"{old}{_EARLIER}{entry.identity}"] = entry
            elif new not in self.files:
                self.files[new] = entry.model_copy(update={"version": listed[new]})
        self.repeats = {key: (kept, listed[key]) for key, kept in repeats.items()}

    def has_rewritten(self, listed: dict[str, list[int]]) -> bool:
        return any(entry.version != listed.get(key, entry.version) for key, entry in self.files.items())

    def unread(self, listed: dict[str, list[int]], reading: str) -> set[str]:
        return {
            key
            for key, version in listed.items()
            if not (entry := self.files.get(key)) or (entry.version, entry.reading) != (version, reading)
        }

    def enter(self, found: dict[str, Contents], listed: dict[str, list[int]], reading: str) -> set[int]:
        """A file that holds what one that is gone did has taken its place: it was moved, packed or converted.

        Returns the days that were left behind by files overwritten with later ones.
        """
        left_behind = set[int]()
        gone = {(entry.head, *entry.days.items()): key for key, entry in self.files.items() if key not in listed}
        for key, contents in found.items():
            version, identity = listed[key], digest(key, listed[key])
            twin = gone.pop((contents.head, *contents.days.items()), None) if key not in self.files else None
            if (before := self.files.pop(twin or key, None)) and before.version == version:
                identity = before.identity
            elif before and (days := _days_left_behind(before.days, contents.days)):
                self.files[f"{key}{_EARLIER}{before.identity}"] = before.model_copy(update={"days": days})
                left_behind |= days.keys()
            self.files[key] = Entry(**dict(contents), version=version, reading=reading, identity=identity)
        return left_behind

    def drop_days(self, days: Collection[int], listed: Collection[str]) -> None:
        """Forget that files which are gone held these days."""
        for key, entry in list(self.files.items()):
            if key not in listed and entry.days.keys() & days:
                entry.days = {day: records for day, records in entry.days.items() if day not in days}
                if not entry.days:
                    del self.files[key]


def _days_left_behind(before: dict[int, int], now: dict[int, int]) -> dict[int, int]:
    """A file that now begins and ends later is the next delivery under the same name, and not a correction."""
    old, new = main_days(before), main_days(now)
    if not (old and new and new.start > old.start and new.stop > old.stop):
        return {}
    had = before.get(new.start, 0)  # if it may lack some of these, that day is one whose files are gone
    is_cut = now[new.start] < had or (now[new.start] > had and new.start == old.stop - 1)
    return {day: records for day, records in before.items() if day < new.start + is_cut}


def indexes_of(store: Store, table: str) -> dict[str, InputIndex]:
    """Of a committed table, by input."""
    inputs = store.metadata(table, Located).inputs if issubclass(TABLES[table].metadata, Located) else {}
    return {name: InputIndex.model_validate_json(own.index) for name, own in inputs.items()}


@dataclass(frozen=True)
class IndexStatus:
    """The index as it stands against the files that are there now, and the settings."""

    index: InputIndex
    listed: Collection[str]
    forgotten: Collection[int]
    settings: str
    lookups: str  # a digest of the towers or stops; a day whose files are gone does without their changes
    version: int = 1  # of the step

    @cached_property
    def repeated(self) -> dict[str, set[int]]:
        """By file, its days that count from another file, which holds just the same rows of them."""
        seen, repeated = set(), defaultdict(set)
        for key in sorted(self.index.files, key=lambda key: (key not in self.listed, len(key), key)):
            entry = self.index.files[key]
            for day in entry.checksums.keys() & entry.days.keys():
                if (rows := (day, entry.days[day], entry.checksums[day])) in seen:
                    repeated[key].add(day)
                seen.add(rows)
        return dict(repeated)

    def _days_of(self, key: str) -> set[int]:
        return self.index.files[key].days.keys() - self.forgotten - self.repeated.get(key, set())

    @cached_property
    def records(self) -> Counter[int]:
        records: Counter[int] = Counter()
        for key, entry in self.index.files.items():
            records.update({day: entry.days[day] for day in self._days_of(key)})
        return records

    @cached_property
    def holding(self) -> dict[int, list[str]]:
        """The files of each day that counts. A stray date counts only if it once did and cannot be made again."""
        main, holding = main_days(self.records), defaultdict(list)
        for key in self.index.files:
            for day in self._days_of(key):
                holding[day].append(key)
        return {
            day: keys
            for day, keys in holding.items()
            if day in main or (self.index.made.get(2 * day, _EMPTY)[0] and not all(k in self.listed for k in keys))
        }

    @cached_property
    def gone(self) -> set[int]:
        return {day for day, keys in self.holding.items() if not all(key in self.listed for key in keys)}

    def days_read(self, half: int) -> range:
        context_days, eve = self.index.context_days, (half - 1) // 2
        return (
            range(eve + 1 - context_days, eve + 1 + context_days) if context_days else range(half // 2, half // 2 + 1)
        )

    def is_readable(self, half: int) -> bool:
        return self.gone.isdisjoint(self.days_read(half))

    @cached_property
    def stamps(self) -> dict[int, Stamp]:
        files = {day: digest(sorted(self.index.files[k].identity for k in keys)) for day, keys in self.holding.items()}
        halves = range(2 * min(files), 2 * max(files) + 2) if files else ()
        stamps = {}
        for half in sorted({*halves, *self.index.made}):
            own, around = files.get(half // 2), [files.get(day) for day in self.days_read(half)]
            stamps[half] = (
                digest(self.settings, own) if own else "",
                digest(self.lookups, around) if any(around) else "",
            )
        return stamps

    def has_changed(self, half: int) -> bool:
        """Whether its own records or the settings have, and not only the days around it."""
        own = self.stamps[half][0]
        is_kept = self.index.kept_stale.get(half) == own and half // 2 in self.gone
        return own != self.index.made.get(half, _EMPTY)[0] and not is_kept

    def _is_of_another_version(self, half: int) -> bool:
        return half in self.index.made and self.index.versions.get(half, 1) != self.version

    @property
    def stale(self) -> list[int]:
        """A change around it, or in the step, counts only where it can be made again."""
        return [
            half
            for half, stamp in self.stamps.items()
            if self.has_changed(half)
            or (
                (stamp != self.index.made.get(half, _EMPTY) or self._is_of_another_version(half))
                and self.is_readable(half)
            )
        ]

    @property
    def kept(self) -> set[int]:
        """Those that stay as they were made, for want of raw files."""
        older = {half for half in self.stamps if self._is_of_another_version(half) and not self.is_readable(half)}
        return older | self.index.kept_stale.keys()

    def mark_made(self, halves: range) -> None:
        for half in halves:
            self.index.made[half] = self.stamps[half]
            self.index.kept_stale.pop(half, None)
            self.index.versions.pop(half, None)
        self.index.versions |= dict.fromkeys(halves if self.version > 1 else (), self.version)


def half_begins(half: int, timezone: str) -> int:
    return midnight(half // 2, timezone) + half % 2 * HALF_DAY_S


def runs_of(numbers: Collection[int]) -> list[range]:
    """Consecutive numbers as ranges."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0])]
    return [range(run[0], run[-1] + 1) for run in runs]


def spans_of(days: Collection[int], timezone: str) -> list[tuple[int, int]]:
    return [(midnight(run.start, timezone), midnight(run.stop, timezone)) for run in runs_of(days)]


def name_days(days: Collection[int]) -> str:
    spans = [dict.fromkeys(str(EPOCH + timedelta(day)) for day in (run[0], run[-1])) for run in runs_of(days)]
    return ", ".join(" to ".join(span) for span in spans[:6]) + " ..." * (len(spans) > 6)
