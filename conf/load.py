"""From a YAML file and `--set` overrides to a checked configuration."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from citytide.conf.errors import CitytideError
from citytide.conf.settings import Config
from citytide.conf.strict_yaml import DuplicateKeyError, parse_yaml

ConfigLike = str | Path | Mapping[str, Any] | Config
_REGION_KINDS = {"grid_m", "h3", "towers", "path"}


def load_config(source: ConfigLike, overrides: Iterable[str] = ()) -> Config:
    """Read a configuration file or mapping, and apply overrides such as `stays.radius_m=300`."""
    if isinstance(source, Config):
        source = source.model_dump()
    if isinstance(source, Mapping):
        name, folder, values = "the configuration", Path.cwd(), deepcopy(dict(source))
    else:
        name, folder, values = str(source), Path(source).absolute().parent, _read_yaml(Path(source))
    for override in overrides:
        _apply(values, override)
    try:
        return Config.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
            for fault in error.errors()
        ]
        raise CitytideError(f"{name}: " + "\n  ".join(faults)) from None


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = parse_yaml(path.read_bytes())
    except OSError as error:
        raise CitytideError(f"{path}: {error.strerror}. Give the path of a city's YAML file.") from None
    except DuplicateKeyError as error:
        raise CitytideError(f"{path}: {error}") from None
    except yaml.YAMLError as error:
        raise CitytideError(f"{path} is not valid YAML in UTF-8: {error}") from None
    if not isinstance(values, dict):
        raise CitytideError(f"{path} holds no settings. It needs at least `timezone` and `inputs`.")
    return values


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise CitytideError(f"--set {override}: write KEY=VALUE, such as stays.radius_m=300.")
    *parents, leaf = key.strip().split(".")
    if parents == ["regions"] and leaf in _REGION_KINDS and leaf not in values.get("regions", {}):
        values["regions"] = {}  # another kind of region replaces the file's
    for parent in parents:
        child = values.get(parent) or {}
        values[parent] = child if isinstance(child, dict) else {"path": child}
        values = values[parent]
    try:
        values[leaf] = parse_yaml(text)
    except DuplicateKeyError as error:
        raise CitytideError(f"--set {override}: {error}") from None
    except yaml.YAMLError:
        values[leaf] = text  # a glob such as *.csv is not YAML
