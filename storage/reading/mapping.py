"""Which column plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Constant
from citytide.conf.roles import (
    AMOUNTS,
    COORDINATES,
    DATE_NAMES,
    INPUTS,
    OF_ANTENNAS,
    POINT,
    POINTS,
    TIMES,
    plain_name,
    synonyms,
)
from citytide.conf.tables.records import FLOW_CHANNELS
from citytide.storage.reading.parser import Fixed, Mapping, Part, is_date_and_hour

_CORNER = re.compile(r"(?:(?P<x>lon|lng|long|longitude|x|经度)|lat|latitude|y|纬度)(?P<number>\d+)")


@dataclass(frozen=True)
class WantedColumns:
    """What the configuration says about the columns of one input."""

    name: str
    given: Mapping
    region_id: str | None
    shapes: str | None = None  # the column that the file itself calls its geometry
    left_out: frozenset[str] = frozenset()  # roles that no column is to play, whatever its name

    @classmethod
    def of(cls, name: str, columns: dict, region_id: str | None) -> WantedColumns:
        given = {}
        for role, entry in columns.items():
            if entry is None:
                continue
            parts = entry if isinstance(entry, list | tuple) else [entry]
            given[role] = tuple(Fixed(part.value) if isinstance(part, Constant) else part for part in parts)
            most = (
                2
                if role in TIMES
                else 1
                if role in {*COORDINATES, *AMOUNTS, *OF_ANTENNAS, "occupied", "hour", "weekday", "day_type"}
                else 99
            )
            if role not in INPUTS[name].all:
                raise CitytideError(f"{name} has no role `{role}`. Its roles are {', '.join(INPUTS[name].all)}.")
            if not 0 < len(parts) <= most or (role == "geometry" and len(parts) not in (1, *range(6, 100, 2))):
                raise CitytideError(f"{name}: `{role}` cannot be made of {len(parts)} columns. Name one.")
        return cls(name, given, region_id, left_out=frozenset(columns.keys() - given))

    def candidates(self, role: str) -> list[list[str]]:
        stated = {"region": self.region_id, "geometry": self.shapes}.get(role)
        return ([[plain_name(stated)]] if stated else []) + synonyms(self.name, role)

    @property
    def known_names(self) -> frozenset[str]:
        """The names by which a header is recognised."""
        names = {name for role in INPUTS[self.name].all for group in self.candidates(role) for name in group}
        given = {plain_name(part) for parts in self.given.values() for part in parts if isinstance(part, str)}
        return frozenset((names | given | {"lon1", "lat1"}) - {""})


def map_columns(request: WantedColumns, where: str, names: Sequence[str], extra: Sequence[str] = ()) -> Mapping:
    """The columns of each role among a file's `names` and the `extra` ones that it has by its path."""
    roles, columns = INPUTS[request.name], _Columns(where, names, extra)
    mapping = {role: tuple(columns.named(part, role) for part in parts) for role, parts in request.given.items()}
    taken = {part for parts in mapping.values() for part in parts}
    # Where the user has said how rows are placed, other columns that happen to bear a known name stay out of it.
    unwanted = set[str]()
    for choice in roles.choices:
        if chosen := {role for group in choice if set(group) & set(mapping) - set(FLOW_CHANNELS) for role in group}:
            unwanted |= {role for group in choice for role in group} - chosen
    takes_shapes = "geometry" in roles.all or "lon" in roles.all
    for role in dict.fromkeys((*roles.all, *(["geometry"] if takes_shapes else []))):
        if role not in mapping and role not in unwanted | request.left_out:
            found = columns.first_of(request.candidates(role), role, taken)
            mapping |= {role: found} if found else {}
            taken.update(found)
    if roles.trusts_region and "region" in mapping and "lon" not in request.given:
        mapping = {role: parts for role, parts in mapping.items() if role not in ("geometry", *POINT)}
    if "geometry" in mapping:  # it is in the file's coordinate system, which columns of numbers need not be
        for role in ("geometry",) if "lon" in request.given else POINT:
            mapping.pop(role, None)
    elif "geometry" in roles.required:
        mapping = _corners(names, "region" in roles.all) | mapping
    # Beside a position, a column called zone or region is more likely a zoning code or a province than an id.
    guessed = "region" in mapping.keys() - {*roles.required, *request.given}
    placed = "geometry" in mapping or set(POINT) <= set(mapping)
    if guessed and placed and plain_name(str(mapping["region"][0])) != plain_name(request.region_id or ""):
        del mapping["region"]
    mapping = _with_date(request, mapping, [*names, *extra])
    groups = [*POINTS, *(group for choice in roles.choices for group in choice)]
    kept = {role for group in groups if set(group) <= set(mapping) for role in group}
    kept |= {"hour"} if is_date_and_hour(mapping) else set()
    kept |= set(roles.needed(roles_of(request.name, mapping)))
    mapping = {role: parts for role, parts in mapping.items() if role in kept or not any(role in own for own in groups)}
    present = roles_of(request.name, mapping)
    if missing := [role for role in roles.needed(present) if role not in present]:
        raise CitytideError(_missing_roles(request, columns, missing))
    return mapping


def _with_date(request: WantedColumns, mapping: Mapping, names: Sequence[str]) -> Mapping:
    """Hourly counts often come with a column of dates and one of hours."""
    dates = [name for name in names if plain_name(name) in ("date", "dt", "日期")]
    # Flows of several Mondays may be summed, and people present may not.
    days = {"weekday", "day_type"} & set(mapping if request.name == "flows" else request.given)
    if "time" in INPUTS[request.name].all and "hour" in mapping and dates and not days:
        return mapping if "time" in {*mapping, *request.left_out} else mapping | {"time": (dates[0], *mapping["hour"])}
    return mapping


def roles_of(name: str, mapping: Mapping) -> tuple[str, ...]:
    """The roles that a mapping yields: a geometry also gives a point."""
    return tuple(role for role in INPUTS[name].all if role in mapping or (role in POINT and "geometry" in mapping))


def date_column(names: Sequence[str]) -> str | None:
    return next((name for wanted in DATE_NAMES for name in names if plain_name(name) == wanted), None)


class _Columns:
    def __init__(self, where: str, names: Sequence[str], extra: Sequence[str]) -> None:
        self.where, self.names, self.all = where, names, [*names, *extra]
        self.by_plain_name: dict[str, list[str]] = {}
        for name in names:
            self.by_plain_name.setdefault(plain_name(name), []).append(name)
        for name in extra:
            self.by_plain_name.setdefault(plain_name(name), [name])
        self.headless = all(name == f"column_{position}" for position, name in enumerate(names, 1))

    def named(self, part: Part, role: str) -> Part:
        if isinstance(part, Fixed) or (part in self.all and f"{part} (2)" not in self.all):
            return part
        if found := self.first_of([[plain_name(part)]], role, set()):
            return found[0]
        close = get_close_matches(part, self.all, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else f"For a constant, write `{role}: {{value: {part}}}`."
        raise CitytideError(f"{self.where} has no column '{part}' for `{role}`. {self.listing()} {hint}")

    def first_of(self, candidates: list[list[str]], role: str, taken: set[Part]) -> tuple[str, ...]:
        for group in candidates:
            found = [[name for name in self.by_plain_name.get(plain, []) if name not in taken] for plain in group]
            if all(found):
                if twins := next((names for names in found if len(names) > 1), None):
                    raise CitytideError(
                        f"{self.where}: the columns {' and '.join(map(repr, twins))} could both be `{role}`. "
                        f"Rename one, or choose with `columns: {{{role}: {twins[-1]}}}`."
                    )
                return tuple(names[0] for names in found)
        return ()

    def listing(self) -> str:
        if self.headless:
            return f"It has no header: name its {len(self.names)} columns in order with `header: [NAME, ...]`."
        shown = [name if len(name) <= 40 else f"{name[:12]}…" for name in self.names[:60]]
        garbled = " They are in another encoding: set `encoding`." * any("\ufffd" in name for name in shown)
        return f"Its columns are {', '.join(shown)}.{garbled}"


def _corners(names: Sequence[str], with_id: bool) -> Mapping:
    """A table of corners: lon1, lat1, lon2 ..., or with no header an id and then pairs. The id comes first."""
    found = {name: match for name in names if (match := _CORNER.fullmatch(plain_name(name)))}
    corners = sorted(found, key=lambda name: (int(found[name]["number"]), not found[name]["x"]))
    if not corners and names[0] == "column_1":
        corners = list(names[1:])
    if len(corners) < 6 or len(corners) % 2:
        return {}
    others = [name for name in names if name not in corners]
    return {"geometry": tuple(corners), **({"region": (others[0],)} if with_id and len(others) == 1 else {})}


def _missing_roles(request: WantedColumns, columns: _Columns, missing: list[str]) -> str:
    roles = INPUTS[request.name]
    message = f"{columns.where}: no column for {', '.join(f'`{role}`' for role in missing)} of {request.name}."
    for choice in roles.choices:
        if any(role in group for group in choice for role in missing):
            message += f" It needs {', or '.join(' and '.join(group) for group in choice)}."
    message += f" {columns.listing()}"
    if missing == ["geometry"] or (request.name == "regions" and "geometry" in missing):
        return f"{message} Give a file of polygons, a column of WKT, or corners as lon1, lat1, lon2, lat2 ..."
    if request.name == "regions":
        return f"{message} Name the regions' ids with `id: COLUMN`, or number them with `id: $row`."
    if columns.headless:
        return message
    written = [f"{role}: {_written(parts)}" for role, parts in request.given.items()]
    line = ", ".join(written + [f"{role}: COLUMN" for role in missing])
    return f"{message} Write `columns: {{{line}}}`; a constant, or $file for the file's name, may stand for a column."


def _written(parts: tuple[Part, ...]) -> str:
    texts = [part if isinstance(part, str) else f"{{value: {part.value}}}" for part in parts]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
