"""What every group of settings has in common."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator


def unknown_name(kind: str, name: str, known: list[str]) -> str:
    """Say that `name` is not one of `known`, and what was probably meant."""
    close = get_close_matches(name.lower(), known, n=1)
    hint = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
    return f"unknown {kind} '{name}'; {hint}"


def _is_number(kind: Any) -> bool:
    return kind in (int, float) or any(map(_is_number, get_args(kind)))


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown_name("setting", str(name), list(cls.model_fields)))
            if isinstance(values[name], bool) and _is_number(cls.model_fields[name].annotation):  # true would be 1
                raise ValueError(f"{name} takes a number, not {str(values[name]).lower()}")
        return values


def _absolute(location: str, info: ValidationInfo) -> str:
    if "://" in location.removeprefix("file://"):
        if re.search(r"://[^/:@]*:(?!\d+/)[^@]*@|\?\w+=", location):  # manifests and logs name every location
            raise ValueError(
                "a URI may hold neither keys nor options; "
                "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL instead"
            )
        return location
    folder = (info.context or {}).get("folder", Path.cwd())
    return str((folder / Path(location.removeprefix("file://")).expanduser()).resolve())


Location = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value), AfterValidator(_absolute)
]
"""A path, glob or URI. A relative one starts at the folder of the configuration file."""
