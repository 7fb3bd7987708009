"""Why a table or a result is stale, in words."""

from collections.abc import Iterator
from typing import Any

from citytide.conf.roles import DATED
from citytide.conf.tables import STEPS, TABLES
from citytide.conf.tables.records import InputMetadata, Located
from citytide.storage.commit.manifests import Lineage
from citytide.storage.results import read_summary
from citytide.storage.store import Store


def why_stale(store: Store, name: str, now: Lineage) -> list[str]:
    """`now` is what it would be made from."""
    if name not in STEPS:
        if not (summary := read_summary(store, name)):
            return ["it has not been trained"]
        return _newer(summary["tables"], now["tables"]) or [
            "its settings, its registered model or citytide changed, or some of its files or runs are missing"
        ]
    if not (manifest := store.manifest(name)):
        return ["it has not been built"]
    before = manifest.lineage
    reasons = [
        *_changed(before["settings"], now["settings"]),
        *(reason for given in before["inputs"] | now["inputs"] for reason in _input(given, before, now)),
        *_newer(before["tables"], now["tables"]),
        *(f"{own.stale} of {given} are left to make" for given, own in _inputs(store, name).items() if own.stale),
    ]
    if before.get("version") != now["version"]:
        reasons.append("an earlier citytide made it")
    elif before.get("forgotten") != now.get("forgotten"):
        reasons.append("dates or people were forgotten")
    return reasons or ["some of its files are missing or damaged, or the last run was stopped"]


def days_kept(store: Store, name: str) -> list[str]:
    inputs = _inputs(store, name).items()
    return [f"{own.kept} of {given} stay as they were made, with no raw files" for given, own in inputs if own.kept]


def _inputs(store: Store, name: str) -> dict[str, InputMetadata]:
    is_located = name in STEPS and issubclass(TABLES[name].metadata, Located) and store.manifest(name)
    return store.metadata(name, Located).inputs if is_located else {}


def _changed(before: Any, now: Any, *path: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _changed(before.get(key), now.get(key), *path, key)
    elif before != now:
        yield f"{'.'.join(path)} was {before} and is {now}"


def _newer(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [f"{table} is newer" for table in now if before.get(table) != now[table]]


def _input(given: str, before: Lineage, now: Lineage) -> Iterator[str]:
    old, new = before["inputs"].get(given), now["inputs"].get(given)
    if not (old and new):
        yield f"{given} was {'added' if new else 'taken out'}"
        return
    if "table" in new["settings"]:
        yield f"a catalog doesn't say whether {given} changed"
        return
    yield from _changed(old["settings"], new["settings"], given)
    then, files = old["files"], new["files"]
    counts = {
        "new": len(files.keys() - then),
        "changed": sum(then[key] != files[key] for key in then.keys() & files),
        "gone, whose days are kept" if given in DATED else "gone": len(then.keys() - files),
    }
    if said := ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count):
        yield f"files of {given}: {said}"
