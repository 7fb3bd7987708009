"""Keeps ids out of error messages where they stand in file names, as with one file per taxi."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Input
from citytide.conf.roles import PERSONAL, RECORD_INPUTS, plain_name, synonyms
from citytide.conf.settings import Config
from citytide.storage.reading.listing import list_files


@contextmanager
def file_names_masked(config: Config) -> Iterator[None]:
    try:
        yield
    except CitytideError as error:
        raise CitytideError(mask_file_names(config, str(error))) from None


def mask_file_names(config: Config, message: str) -> str:
    """Name each such file by its place in the input's sorted listing."""
    for name in RECORD_INPUTS:
        given = config.input(name)
        if given and given.path and re.split(r"[*?\[]", given.path)[0] in message:
            with suppress(CitytideError):  # the message may be that there are no files
                files = list_files(given.path)
                for number, file in (
                    reversed(list(enumerate(files, 1))) if _named_by_id(name, given, files[0].path) else ()
                ):
                    message = message.replace(file.path, f"file {number} of {len(files)}, by name, in the {name} input")
    return message


def _named_by_id(name: str, given: Input, path: str) -> bool:
    from citytide.storage.reading.formats.files import path_columns

    named = [given.columns[role] for role in PERSONAL & given.columns.keys()]
    parts = {part for entry in named for part in (entry if isinstance(entry, list) else [entry])}
    in_path = set(path_columns(path))
    usual = {column for role in PERSONAL for columns in synonyms(name, role) for column in columns}
    return bool(in_path & parts or set(map(plain_name, in_path)) & usual)
