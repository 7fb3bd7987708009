"""How much data lies behind the maps, and which settings and inputs made them."""

from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from citytide.conf.roles import RECORD_INPUTS
from citytide.conf.tables import SCHEMAS
from citytide.storage.privacy.suppression import withhold
from citytide.storage.store import Store

_COUNTS = ["users a day", "records used", "set aside"]
_NAMED = 10


def daily_counts(store: Store, min_count: int) -> pd.DataFrame:
    """By input and day, ready to publish."""
    days = _by_day(store, min_count).dropna(subset="day")
    return days.assign(**{name: withhold(days[name], min_count) for name in _COUNTS})


def input_summaries(store: Store, min_count: int) -> list[dict[str, str]]:
    def shown(count: float) -> str:
        return f"{float(withhold(count, min_count)):,.0f}" if count >= min_count else f"under {min_count}"

    summaries, quality = [], _quality(store)
    for name, rows in _by_day(store, min_count).groupby("input"):
        days, users = (
            rows.loc[rows["records used"] > 0, "day"].dropna(),
            rows.loc[rows["users a day"] > 0, "users a day"],
        )
        summaries.append(
            {
                "input": name,
                "days": f"{days.min()} to {days.max()}" if len(days) else "",
                "users a day": shown(users.median()) if len(users) else "",
                **{column: shown(rows[column].sum()) for column in _COUNTS[1:]},
                "hours of outage": f"{rows['hours of outage'].sum():.0f}",
                "outside every region": _outside(quality[quality["input"] == name], min_count),
            }
        )
    return summaries


def _quality(store: Store) -> pd.DataFrame:
    return (store.read("quality") if store.manifest("quality") else SCHEMAS["quality"].empty_table()).to_pandas()


def _outside(rows: pd.DataFrame, min_count: int) -> str:
    counts = rows.groupby("measure")["value"].sum()
    shares = {
        what: np.nan_to_num(withhold(counts.get(f"{what}_outside", 0), min_count)) / counts[what]
        for what in ("stays", "homes", "trip_ends")
        if counts.get(what, 0) >= min_count
    }
    return ", ".join(f"{min(share, 1):.0%} of {what.replace('_', ' ')}" for what, share in shares.items())


def feed_notes(store: Store, min_count: int) -> list[str]:
    """What was noticed in the signalling, and allowed for."""
    rows, notes = _quality(store).sort_values("day"), []
    changes, lifetime, machines, silent = (
        rows[rows["measure"] == measure] for measure in ("id_change", "id_lifetime_days", "machines", "silent_towers")
    )
    if len(changes):
        notes.append(f"The operator's ids change on {_few(changes['day'].astype(str))}. Each person counts once.")
    if len(lifetime):
        notes.append(
            f"The operator changes each id after about {lifetime['value'].max():g} days. Each person counts once."
        )
    if (most := machines["value"].max()) >= min_count:
        notes.append(
            f"{float(withhold(most, min_count)):,.0f} ids never move. They are taken for machines, and left out."
        )
    if len(silent):
        days = _few(silent["day"].astype(str) + " (" + silent["value"].map("{:,.0f}".format) + ")")
        notes.append(f"Towers were silent or unlisted on {days}. Their regions are left out of those hours.")
    return notes


def _few(words: pd.Series) -> str:
    return ", ".join(words.iloc[:_NAMED]) + f" and {len(words) - _NAMED} more days" * (len(words) > _NAMED)


def _by_day(store: Store, min_count: int) -> pd.DataFrame:
    """A day with records of too few people is left out, and then so is the date on which they were seen."""
    rows = _quality(store)
    sums = {
        name: rows["value"].where(rows["measure"] == name, 0) for name in ("users", "used", "records", "outage_hours")
    }
    columns = (sums["users"], sums["used"], sums["records"] - sums["used"], sums["outage_hours"])
    table = pd.DataFrame(dict(zip([*_COUNTS, "hours of outage"], columns, strict=True)))
    days = table.groupby([rows["input"], rows["day"]], dropna=False).sum().reset_index()
    behind = days["users a day"].where(days["input"] == "signalling", days["records used"])
    is_shown = days["day"].isna() | (behind >= min_count)
    days.loc[~is_shown, _COUNTS] = 0
    return days[is_shown | (days["hours of outage"] > 0)]


def provenance(store: Store, summaries: list[dict[str, Any]]) -> tuple[list[dict[str, str]], dict[str, str]]:
    """The inputs and settings that the tables and results record. Folders are left out: they tell of a network."""
    lineages = [manifest.lineage for table in SCHEMAS if (manifest := store.manifest(table))]
    inputs = {}
    for name, given in (pair for lineage in lineages for pair in lineage.get("inputs", {}).items()):
        path, files = PurePosixPath(given["settings"].get("path") or given["settings"]["table"]), given["files"]
        inputs[name] = {
            "input": name,
            "name": f"*{path.suffix}" if name in RECORD_INPUTS else path.name,  # a file may be named after a person
            "files": f"{len(files):,}",
            "columns": _text(given["settings"].get("columns", "")),
        }
    values = {
        f"{group}.{name}".removesuffix("."): value
        for made in (*map(dict, lineages), *summaries)
        for group, own in made.get("settings", {}).items()
        for name, value in (own if isinstance(own, dict) else {"": own}).items()
        if value is not None
    }
    return list(inputs.values()), {
        name: PurePosixPath(value).name if name.endswith(".path") else _text(value)
        for name, value in sorted(values.items())
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_text(entry)}" for key, entry in value.items())
    return ", ".join(map(_text, value)) if isinstance(value, list) else str(value)
