"""Why a table or a result is stale, in words."""

from collections.abc import Iterator
from typing import Any

from citytide.planning.steps import DATED, STEPS
from citytide.storage.results import read_summary
from citytide.storage.store import Store


def why_stale(store: Store, name: str, now: dict[str, Any]) -> list[str]:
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
        *(reason for role in before["inputs"] | now["inputs"] for reason in _input(role, before, now)),
        *_newer(before["tables"], now["tables"]),
        *(f"{days} of {role} are left to make" for role, days in _days(store, name, "stale")),
    ]
    if manifest.format_version != now["format_version"]:
        reasons.append(f"it is in format {manifest.format_version}")
    elif before.get("version") != now.get("version"):
        reasons.append("an earlier citytide made it otherwise")
    elif before.get("forgotten") != now.get("forgotten"):
        reasons.append("dates or people were forgotten")
    return reasons or ["some of its files are missing or damaged, or the last run was stopped"]


def days_kept(store: Store, name: str) -> list[str]:
    return [f"{days} of {role} stay as they were made, with no raw files" for role, days in _days(store, name, "kept")]


def _days(store: Store, name: str, kind: str) -> list[tuple[str, str]]:
    inputs = manifest.facts.get("inputs", {}) if name in STEPS and (manifest := store.manifest(name)) else {}
    return [(role, facts[kind]) for role, facts in inputs.items() if facts.get(kind)]


def _changed(before: Any, now: Any, *path: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _changed(before.get(key), now.get(key), *path, key)
    elif before != now:
        yield f"{'.'.join(path)} was {before} and is {now}"


def _newer(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [f"{table} is newer" for table in now if before.get(table) != now[table]]


def _input(role: str, before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    old, new = before["inputs"].get(role), now["inputs"].get(role)
    if not (old and new):
        yield f"{role} was {'added' if new else 'taken out'}"
        return
    if "table" in new["settings"]:
        yield f"a catalog doesn't say whether {role} changed"
        return
    yield from _changed(old["settings"], new["settings"], role)
    old, new = old["files"], new["files"]
    counts = {
        "new": len(new.keys() - old),
        "changed": sum(old[key] != new[key] for key in old.keys() & new),
        "gone, whose days are kept" if role in DATED else "gone": len(old.keys() - new),
    }
    if said := ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count):
        yield f"files of {role}: {said}"
