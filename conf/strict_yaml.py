"""YAML as people mean it. PyYAML keeps the last of two equal keys, and reads NO as false, 010 as 8 and 1.10 as 1.1."""

import re
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    """A value stays text unless it is true, false, null or a number that prints as it was written.

    Each setting then reads the text as its own type.
    """

    yaml_implicit_resolvers: dict = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise DuplicateKeyError(key.value, seen[key.value], key.start_mark.line + 1)
                seen[key.value] = key.start_mark.line + 1
        return super().construct_mapping(node, deep)


class DuplicateKeyError(ValueError):
    def __init__(self, key: str, first_line: int, line: int) -> None:
        where = f"on line {line}" if line == first_line else f"on lines {first_line} and {line}"
        super().__init__(f"`{key}` is given twice, {where}. Keep one, with all its settings.")


for _tag, _pattern in {
    "bool": "true|True|TRUE|false|False|FALSE",
    "null": "~|null|Null|NULL|",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]{0,6})\.(0|0{0,3}[1-9]([0-9]{0,6}[1-9])?)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)
