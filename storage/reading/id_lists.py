"""A file of people's raw ids, as `citytide forget` takes it."""

from dataclasses import replace

from citytide.conf.errors import CitytideError
from citytide.conf.inputs import Input
from citytide.conf.roles import PERSONAL, RECORD_INPUTS, plain_name, synonyms
from citytide.conf.settings import Config
from citytide.storage.reading.formats.csv_dialect import CsvDialect
from citytide.storage.reading.formats.detection import open_any
from citytide.storage.reading.formats.files import Span
from citytide.storage.reading.formats.text import TextFile
from citytide.storage.reading.listing import list_files
from citytide.storage.reading.parser import Parser
from citytide.storage.reading.source import Piece, Source
from citytide.storage.reading.values.timestamps import TimestampParser

_NAME = "people"
_MOST_COLUMNS = 12


def read_ids(config: Config, path: str) -> list[str]:
    """The column that is named like a user's or a vehicle's, or else the first."""
    given, titles, pieces = Input(path=path), _titles(config), list[Piece]()
    for entry in list_files(given.path):
        if not (opened := open_any(entry, given, frozenset(titles), _NAME, config.timezone)):
            continue
        file, spans = opened
        column = next((name for title in titles for name in file.names if plain_name(name) == title), None)
        if column is None and isinstance(file, TextFile):  # no line may pass for a title, or its id would stay
            separator = "," if file.dialect.separator == " " else file.dialect.separator
            names = tuple(f"column_{number + 1}" for number in range(max(len(file.names), _MOST_COLUMNS)))
            file = replace(file, dialect=CsvDialect(separator, names, 0, None, file.dialect.padded), least_columns=1)
            _refuse_one_row(file, spans)
        parser = Parser(_NAME, ("user",), {"user": (column or file.names[0],)}, TimestampParser(config.timezone, None))
        pieces += [Piece(file, span, parser) for span in spans]
    source = pieces and Source(_NAME, path, frozenset({"user"}), pieces, pieces[0].parser)
    if not (ids := source.table()["user"].to_pylist() if source else []):
        raise CitytideError(f"{path} holds no ids. Put one on each line.")
    return ids


def _refuse_one_row(file: TextFile, spans: list[Span]) -> None:
    """Its cells may all be ids, or one id with remarks, and either guess could do harm."""
    chunks = [chunk.rows for span in spans for chunk in file.chunks(span, list(file.names[:2]), {}, False)]
    if sum(map(len, chunks)) == 1 and any(rows[1].null_count < len(rows) for rows in chunks):
        raise CitytideError(
            f"{file.path} is one line of several values. Put each id on a line of its own, or add a line of titles "
            "that calls the ids' column `user`."
        )


def _titles(config: Config) -> list[str]:
    inputs = filter(None, map(config.input, sorted(RECORD_INPUTS)))
    own = [name for given in inputs for role, name in given.columns.items() if role in PERSONAL]
    usual = [columns[0] for role in sorted(PERSONAL) for columns in synonyms(_NAME, role)]
    return [*(plain_name(name) for name in own if isinstance(name, str) and name != "$file"), *usual]
