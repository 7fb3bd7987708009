"""The bytes of a text table, whatever it is packed in, and their encoding."""

import csv
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from citytide.conf.dates import country_of
from citytide.conf.errors import CitytideError
from citytide.storage.reading.formats.files import open_file
from citytide.storage.reading.listing import is_data

CODECS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zXZ": "xz",
}
WORKBOOK = "workbook"
_REQUEST_BYTES = 4 << 20
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CODE_PAGES = {  # Windows', by country; elsewhere it is cp1252
    "gb18030": "CN",
    "cp950": "TW HK MO",
    "cp932": "JP",
    "cp949": "KR KP",
    "cp874": "TH",
    "cp1250": "AL BA CZ HR HU ME PL RO SI SK",
    "cp1251": "BG BY KG KZ MK MN RS RU TJ UA",
    "cp1253": "CY GR",
    "cp1254": "AZ TR UZ",
    "cp1255": "IL",
    "cp1256": "AE AF BH DZ EG IQ IR JO KW LB LY MA OM PK PS QA SA SY TN YE",
    "cp1257": "EE LT LV",
    "cp1258": "VN",
}
# 住宅, 学校 and 医院 in GBK are valid UTF-8 too: pairs of letters from any alphabets, with no Latin letter beside them.
_FEW_GBK_WORDS = re.compile(r"[\0-\x7f]*+(?:(?<![A-Za-z])[\xa0-\u07ff]{2}(?![A-Za-z\x80-\uffff])[\0-\x7f]*+)++")


def encoding_of(data: bytes, timezone: str) -> str | None:
    """Unicode, or the code page of the city's country. None for plain ASCII, which says nothing about the rest.

    Any other is taken for UTF-8, so that its words are unreadable and not garbled.
    """
    if data.isascii() and b"\0" not in data:
        return None
    wide, text, country = b"\0" in data, data.decode(errors="replace"), country_of(timezone)
    is_utf8 = text.count("\ufffd") * 20 < len(text) - len(text.encode("ascii", "ignore"))
    if not wide and is_utf8 and not (country == "CN" and _FEW_GBK_WORDS.fullmatch(text)):
        return "utf-8"
    from charset_normalizer import from_bytes

    page = next((page for page, countries in _CODE_PAGES.items() if country in countries.split()), "cp1252")
    if not wide:  # digits would drown the few words
        data = b" ".join(dict.fromkeys(re.findall(rb"[A-Za-z]*[\x80-\xff][^\t\n\r,;]*", data)))
    best = from_bytes(data, cp_isolation=_WIDE if wide else [page], threshold=1.0, preemptive_behaviour=False).best()
    return best.encoding.replace("_", "-") if best else "utf-8"


def is_wide(encoding: str | None) -> bool:
    """Whether a line break takes more than a byte."""
    return (encoding or "").startswith(("utf-16", "utf-32"))


def members(archive: zipfile.ZipFile) -> list[str]:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    return [name for name in names if all(map(is_data, PurePosixPath(name).parts))]


@contextmanager
def open_stream(path: str, packing: str | None, member: str | None = None) -> Iterator[Any]:
    """A binary stream of the unpacked file. `member` is a file in a zip, or a workbook's sheet."""
    with open_file(path) as source:
        if "://" in path and packing in CODECS.values():  # a codec reads a few kilobytes at a time, each a request
            source = pa.BufferedInputStream(source, _REQUEST_BYTES)
        if packing == WORKBOOK:
            yield io.BytesIO(_sheet_as_csv(path, str(member)))
        elif packing == "zip":
            with zipfile.ZipFile(source) as archive:
                if archive.getinfo(str(member)).flag_bits & 1:
                    raise CitytideError(f"{path} is locked with a password. Unzip it first.")
                yield archive.open(str(member))
        elif packing == "xz":
            with lzma.LZMAFile(source) as stream:
                yield stream
        else:
            yield pa.CompressedInputStream(source, packing) if packing else source


@contextmanager
def open_workbook(path: str) -> Iterator[Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open_file(path) as source:
            data = source.read()
        yield CalamineWorkbook.from_filelike(io.BytesIO(data))
    except CalamineError as error:
        raise CitytideError(f"{path} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from None


def _sheet_as_csv(path: str, sheet: str) -> bytes:
    """A line for each row, so that a sheet is read by the rules of text and its rows keep their numbers."""
    with open_workbook(path) as workbook:
        cells = workbook.get_sheet_by_name(sheet, load_merged_cells=not path.lower().endswith(".ods"))
        rows = cells.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in cells.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # a cell merged down several rows speaks for them all
                row[left : left + 1] = rows[top][left : left + 1]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    return text.getvalue().encode()


def _cell_text(cell: Any) -> str:
    if isinstance(cell, int | float) and abs(cell) >= 1e15:  # a spreadsheet keeps 15 digits, so this id is ruined
        return f"{cell:.14E}"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).splitlines())
