"""Settle from a sample what a file leaves open, and refuse what would be misread."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citytide.conf.errors import CitytideError
from citytide.conf.roles import AMOUNTS, COORDINATES, POINTS, TIMES
from citytide.storage.reading.mapping import date_column
from citytide.storage.reading.parser import Parser
from citytide.storage.reading.values import places, scalars
from citytide.storage.reading.values.arrays import matching, to_numpy
from citytide.storage.reading.values.timestamps import TimestampParser, pattern_of, seconds_of_day
from citytide.udfs.geo.coordinates import BD09, GCJ02, WGS84, to_wgs84

_CRS_NAMES = {
    **dict.fromkeys(("wgs84", "4326", "epsg4326", "ogccrs84", "crs84"), WGS84),
    **dict.fromkeys(("gcj02", "gcj", "amap", "gaode"), GCJ02),
    **dict.fromkeys(("bd09", "bd09ll", "baidu"), BD09),
}
_YEAR_LAST = r"^\d\d?([-/]\d\d?[-/](\d{4}|\d\d)|\.\d\d?\.\d\d)(\D|$)"
_DATE_ALONE = r"^(\d{8}|\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?)$"


def crs_named(name: str | None, where: str) -> str:
    if known := _CRS_NAMES.get(re.sub(r"[\W_]", "", (name or WGS84).lower())):
        return known
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS.from_user_input(f"EPSG:{name}" if str(name).isdigit() else name)
    except CRSError:
        crs = None
    if crs is None or not (crs.is_geographic or crs.is_projected):
        raise CitytideError(
            f"{where}: '{str(name)[:60]}' is not a known map coordinate system. "
            "Set `crs` to an EPSG code such as EPSG:4547, or to gcj02 or bd09."
        )
    return WGS84 if crs.equals("EPSG:4326", ignore_axis_order=True) else crs.to_string()


def _texts(column: pa.Array) -> pa.Array:
    return scalars.trimmed(column).drop_null()


def _mostly(flags: np.ndarray) -> bool:
    return bool(flags.sum() * 2 > len(flags))


def with_dates(parser: Parser, sample: pa.RecordBatch, names: Iterable[str], where: str) -> Parser:
    """Join times of day to the column of dates beside them, and refuse records that have only one of the two."""
    date, mapping = date_column(list(names)), dict(parser.mapping)
    for role in TIMES & set(mapping) - {"valid_from", "valid_to"}:
        column = parser.raw(sample, role)[0]
        texts = _texts(column)
        if (
            len(mapping[role]) > 1
            or not len(texts)
            or parser.timestamps.format not in (None, "day_first", "month_first")
        ):
            continue
        clocks = matching(texts, r"^\d{1,6}$|^\d\d?:") & to_numpy(seconds_of_day(texts).is_valid())
        if _mostly(clocks) and date and (date,) != mapping[role]:
            mapping[role] = (date, *mapping[role])
        elif role == "time" and (_mostly(clocks) or matching(texts, _DATE_ALONE).all()):
            raise CitytideError(
                f"{where}: column '{mapping[role][0]}' holds {'times of day' if _mostly(clocks) else 'dates'} alone, "
                f"such as '{texts[0]}'. Name both with `columns: {{time: [DATE_COLUMN, TIME_COLUMN]}}`, "
                "or set `time_format` (epoch_s, excel ...) if these numbers are whole times."
            )
    return replace(parser, mapping=mapping)


def settle_timestamps(parser: Parser, sample: pa.RecordBatch, more: Iterable[pa.RecordBatch], where: str) -> Parser:
    """Choose the time format. `more` is read only while day and month could still change places."""
    roles = sorted(TIMES & set(parser.mapping))
    if parser.timestamps.format and "%" in parser.timestamps.format:
        pattern_of(parser.timestamps.format)
    if parser.timestamps.format or not roles:
        return parser

    def dates(rows: pa.RecordBatch) -> pa.Array:
        return pa.concat_arrays([_texts(parser.raw(rows, role)[0].unique()) for role in roles])

    def using(time_format: str) -> Parser:
        return replace(parser, timestamps=replace(parser.timestamps, format=time_format))

    texts = dates(sample)
    if (year_last := matching(texts, _YEAR_LAST)).any():
        for rows in chain([sample], more):
            seen = dates(rows)
            day, month = (TimestampParser("UTC", order)(seen).null_count for order in ("day_first", "month_first"))
            if abs(day - month) > len(seen) // 100:  # one mistyped date among many proves nothing
                return using("day_first" if day < month else "month_first")
        raise CitytideError(
            f"{where}: in dates such as '{texts[int(year_last.argmax())]}', the day or the month could come first. "
            "Set `time_format: day_first` or `time_format: month_first`."
        )
    if len(texts) and matching(texts, r"^20\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-3])$").all():
        return using("%Y%m%d%H")  # as epoch seconds these would lie after 2033
    if _mostly(matching(texts, r"^[345]\d{4}([.,]\d+)?$")):
        return using("excel")
    return parser


def check_times_of_day(parser: Parser, sample: pa.RecordBatch, where: str) -> None:
    """A column of hours, or of 730 for 07:30, would be read as seconds after midnight."""
    if "hour" in parser.mapping:
        hours = to_numpy(scalars.numbers(parser.raw(sample, "hour")[0]), np.nan)
        if (hours == 24).any() and (hours == 1).any() and not (hours == 0).any():
            raise CitytideError(
                f"{where}: its hours run from 1 to 24, so 1 may be the hour that begins or ends at 01:00. "
                "Number each by its beginning, from 0 to 23."
            )
    for role in TIMES & set(parser.mapping):
        if (
            len(parser.mapping[role]) == 2
            and "%" not in (parser.timestamps.format or "")
            and "hour" not in parser.roles
        ):
            name = str(parser.mapping[role][1])
            digits = matching(_texts(parser.raw(sample, role)[1]), r"^\d+$").all()
            if re.fullmatch(r"(?i)\s*(hours?|hr|hh|h|hhmm|小时)\s*", name) and digits:
                raise CitytideError(
                    f"{where}: numbers in '{name}' would be read as HHMMSS. "
                    "Give the date and time as a pattern, such as `time_format: '%Y-%m-%d %H'`."
                )


def settle_decimal(parser: Parser, sample: pa.RecordBatch, separator: str | None, where: str) -> Parser:
    """Whether 1,234 and 1.234 are fractions or thousands, by the file's other numbers."""

    def texts(roles: frozenset[str]) -> pa.Array:
        columns = [parser.raw(sample, role)[0] for role in roles & set(parser.mapping)]
        return pa.concat_arrays([pa.nulls(0, pa.string()), *(_texts(c) for c in columns if not scalars.is_number(c))])

    amounts, coordinates = texts(AMOUNTS | {"range_m"}), texts(COORDINATES)
    if parser.decimal or not len(amounts):
        return parser
    unclear = matching(amounts, scalars.UNCLEAR[","]) | matching(amounts, scalars.UNCLEAR["."])
    for mark, other in ((".", ","), (",", ".")):
        fraction, grouped = rf"^[^{mark}]*\d[{mark}]\d+$", rf"\d[{other}]\d{{3}}[{other}]\d{{3}}"
        if (matching(amounts, f"{fraction}|{grouped}") & ~unclear).any() or matching(coordinates, fraction).any():
            return replace(parser, decimal="." if mark == "." else ",")
    doubtful = unclear if separator == ";" else matching(amounts, scalars.UNCLEAR[","])
    if doubtful.any():
        raise CitytideError(
            f"{where}: '{amounts[int(doubtful.argmax())]}' could be a fraction or thousands. "
            "Say which mark starts a fraction: `decimal: '.'` or `decimal: ','`."
        )
    return parser


def with_hints(parser: Parser, sample: pa.RecordBatch) -> Parser:
    """Have text decoded straight into numbers where the sample allows it."""
    uses = [part for parts in parser.mapping.values() for part in parts]
    hints = {}
    for role, (part, *others) in parser.mapping.items():
        if isinstance(part, str) and not others and uses.count(part) == 1:
            kinds = [pa.float64()] if role in COORDINATES else [pa.int8()] if role == "occupied" else []
            if role in TIMES and not parser.timestamps.format:
                kinds = [pa.int64(), pa.timestamp("s")]
            for kind in kinds:
                try:
                    pc.cast(sample.column(part), kind)
                except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                    continue
                hints[part] = kind
                break
    return replace(parser, hints=hints)


def check_places(parser: Parser, sample: pa.RecordBatch, zone: str, where: str) -> None:
    """Name the cause where most of the sample lies off the globe, or is plainly transposed."""
    for x_role, y_role in POINTS:
        if x_role in parser.mapping:
            x, y = (to_numpy(scalars.numbers(parser.raw(sample, role)[0]), np.nan) for role in (x_role, y_role))
            swap = f"`columns: {{{x_role}: {parser.mapping[y_role][0]}, {y_role}: {parser.mapping[x_role][0]}}}`"
            _check_points(x, y, parser.crs, zone, where, f"Write {swap}, or correct `header`.")
    if "geometry" in parser.mapping:
        import shapely

        bounds = shapely.bounds(places.raw_shapes(parser.raw(sample[:2000], "geometry")))
        _check_points(bounds[:, 0], bounds[:, 1], parser.crs, zone, where, "Save the shapes with x (east) first.")


def _check_points(x: np.ndarray, y: np.ndarray, crs: str, zone: str, where: str, remedy: str) -> None:
    given = np.isfinite(x) & np.isfinite(y) & ((x != 0) | (y != 0))
    x, y = x[given], y[given]
    if not len(x):
        return
    degrees = _mostly((np.abs(x) <= 180) & (np.abs(y) <= 180))
    straight, swapped = to_wgs84(x, y, crs), to_wgs84(y, x, crs)
    transposed = not _on_globe(*straight) and _on_globe(*swapped)
    if crs not in (WGS84, GCJ02, BD09):
        from pyproj import CRS

        system = CRS.from_user_input(crs)
        if system.is_projected and degrees:
            raise CitytideError(
                f"{where}: the coordinates look like degrees, but {system.name} is projected. Set `crs: EPSG:4326`."
            )
        if area := system.area_of_use:
            transposed |= not _near(*straight, area.bounds) and _near(*swapped, area.bounds)
    if not transposed and _on_globe(*straight) and _on_globe(*swapped) and degrees and "/" in zone:
        transposed = _hours_off(straight[0], zone) > 4 and _hours_off(swapped[0], zone) < 1.5
    if transposed:
        raise CitytideError(f"{where}: longitude (x) and latitude (y) look swapped. {remedy}")
    if not _on_globe(*straight):
        raise CitytideError(
            f"{where}: coordinates near {np.median(x):.3g}, {np.median(y):.3g} are not "
            + ("longitudes and latitudes" if crs in (WGS84, GCJ02, BD09) else f"in {crs[:40]}")
            + ". If they are projected, set `crs` to their EPSG code, such as `crs: EPSG:4547`."
        )


def _on_globe(lon: np.ndarray, lat: np.ndarray) -> bool:
    return bool(((np.abs(lon) <= 180) & (np.abs(lat) <= 90)).mean() >= 0.5)


def _near(lon: np.ndarray, lat: np.ndarray, box: tuple[float, float, float, float]) -> bool:
    return _mostly((lon > box[0] - 3) & (lat > box[1] - 3) & (lon < box[2] + 3) & (lat < box[3] + 3))


def _hours_off(lon: np.ndarray, zone: str) -> float:
    """How far the sun at these longitudes is from the zone's clocks."""
    offsets = [ZoneInfo(zone).utcoffset(datetime(2020, month, 15)) for month in (1, 7)]
    standard = min(offset.total_seconds() if offset else 0 for offset in offsets) / 3600
    return abs((float(np.median(lon)) / 15 - standard + 12) % 24 - 12)
