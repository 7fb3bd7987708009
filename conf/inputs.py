"""Where each input lies and how its columns map to roles."""

import codecs
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationInfo, create_model, field_validator, model_validator

from citytide.conf.base import Location, Settings, unknown_name
from citytide.conf.roles import INPUTS

TIME_FORMATS = ("day_first", "month_first", "epoch_s", "epoch_ms", "excel")


def _is_fraction(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"-?\d+\.\d+", value))


class Constant(Settings):
    """The value of a role in every row."""

    value: str

    @field_validator("value", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, dict | list) else str(value)


class Input(Settings):
    path: Location = ""
    table: str | None = None  # a table of Spark's catalog, in place of `path`
    columns: Mapping[str, str | Sequence[str | Constant] | Constant | None] = Field(default_factory=dict)
    header: list[str] | None = None
    crs: str | None = None
    layer: str | None = None  # or a workbook's sheet
    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    time_format: str | None = None
    timezone: str | None = None  # of times without an offset, where it is not the city's

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_path(cls, values: Any) -> Any:
        if isinstance(values, dict):  # the empty path of a dumped catalog input must not resolve to a folder
            return {name: value for name, value in values.items() if name != "path" or value}
        return {"path": values} if isinstance(values, str | Path) else values

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.path) == bool(self.table):
            raise ValueError("give either `path` (a file, folder or glob) or `table` (in Spark's catalog)")
        return self

    @field_validator("columns", mode="before")
    @classmethod
    def _accept_bare_constants(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        return {
            role: {"value": v} if isinstance(v, int | float) or _is_fraction(v) else v for role, v in columns.items()
        }

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding '{name}'; write one such as utf-8, gbk or big5") from None

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
            raise ValueError("write one ASCII character, `tab` or `space`")
        return separator

    @field_validator("time_format")
    @classmethod
    def _known_time_format(cls, name: str | None) -> str | None:
        if name is not None and "%" not in name and name not in TIME_FORMATS:
            raise ValueError(f"write one of {', '.join(TIME_FORMATS)}, or a pattern such as '%d/%m/%Y %H:%M'")
        return name

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError(f"unknown time zone '{name}'; write one such as UTC or Asia/Shanghai") from None


class _Inputs(Settings):
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Input | None: ...

    @field_validator("*")
    @classmethod
    def _known_roles(cls, given: Input | None, info: ValidationInfo) -> Input | None:
        known = INPUTS[str(info.field_name)].all
        for role in given.columns if given else ():
            if role not in known:
                raise ValueError(unknown_name("role", role, list(known)) + " (`columns` is written role: column)")
        return given


if TYPE_CHECKING:
    Inputs = _Inputs
else:
    _FIELDS = {name: (Input | None, None) for name, kind in INPUTS.items() if kind.is_listed}
    Inputs = create_model("Inputs", __base__=_Inputs, **_FIELDS)
