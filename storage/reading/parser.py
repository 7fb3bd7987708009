"""From a file's own columns to one typed column per role."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.roles import AMOUNTS, COORDINATES, OF_ANTENNAS, PERSONAL, POINT, POINTS, TIMES
from citytide.storage.reading.values import places, scalars
from citytide.storage.reading.values.arrays import matching, only, repeated
from citytide.storage.reading.values.timestamps import TimestampParser
from citytide.udfs.geo.coordinates import WGS84


class Fixed(NamedTuple):
    """A constant in place of a column. None fills an optional role that only other files of the input have."""

    value: str | None


Part = str | Fixed
Mapping = dict[str, tuple[Part, ...]]
_CODES = {"occupied": scalars.flags, "weekday": scalars.weekdays, "hour": scalars.hours, "day_type": scalars.day_types}


def is_date_and_hour(mapping: Mapping) -> bool:
    return "hour" in mapping and mapping.get("time", ())[1:] == mapping["hour"]


@dataclass(frozen=True)
class Parser:
    name: str
    roles: tuple[str, ...]
    mapping: Mapping  # lon and lat are absent where they come from the geometry
    timestamps: TimestampParser
    crs: str = WGS84
    decimal: scalars.Decimal = None
    hints: dict[str, pa.DataType] = field(default_factory=dict)  # types that text can be decoded straight into

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(part for parts in self.mapping.values() for part in parts if isinstance(part, str)))

    def raw(self, rows: pa.RecordBatch, role: str) -> list[pa.Array]:
        parts = self.mapping[role]
        return [rows.column(part) if isinstance(part, str) else repeated(part.value, len(rows)) for part in parts]

    def __call__(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        parsed = {}
        if "geometry" in self.mapping:
            shapes = places.shapes(self.raw(rows, "geometry"), self.crs)
            if "geometry" in self.roles:
                parsed["geometry"] = places.as_wkb(shapes)
            if "lon" in self.roles:
                parsed.update(zip(POINT, places.inner_points(shapes), strict=True))
        for x, y in POINTS:
            if x in self.mapping:
                parsed[x], parsed[y] = places.points(self.raw(rows, x)[0], self.raw(rows, y)[0], self.crs)
        for role in self.mapping.keys() - COORDINATES - {"geometry"}:
            parsed[role] = self._parse(role, self.raw(rows, role))
        return pa.RecordBatch.from_arrays([parsed[role] for role in self.roles], names=list(self.roles))

    def _parse(self, role: str, columns: list[pa.Array]) -> pa.Array:
        if role == "time" and is_date_and_hour(self.mapping):
            whole, text = pc.multiply(scalars.hours(columns[1]), 10_000), scalars.as_text(columns[1])
            clock = pc.coalesce(scalars.as_text(whole), only(text, matching(text, ":")))
            return self.timestamps(columns[0], clock)
        if role == "share" and columns[0].type == pa.string():
            return scalars.amounts(pc.utf8_rtrim(columns[0], "% "), self.decimal)
        if role in TIMES:
            return self.timestamps(*columns)
        if role in AMOUNTS:
            return scalars.amounts(columns[0], self.decimal)
        if role in OF_ANTENNAS:
            return scalars.numbers(columns[0], self.decimal)
        if role in _CODES:
            return _CODES[role](columns[0])
        if len(columns) == 1 and (role in PERSONAL or (role, self.name) == ("tower", "signalling")):
            return scalars.ids(columns[0])
        return scalars.names(*columns)
