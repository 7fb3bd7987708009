"""CSV that a spreadsheet opens as it was meant: in UTF-8, and with no text run as a formula."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_FORMULA = r"'*[=+\-@\t\r]"


def as_csv(rows: DataFrame) -> bytes:
    """Text that could start a formula gets an apostrophe before it."""
    texts = rows.select_dtypes(["object", "string"])
    guarded = {name: texts[name].astype("string").str.replace(f"^(?={_FORMULA})", "'", regex=True) for name in texts}
    return rows.assign(**guarded).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def unguarded(texts: Series) -> Series:
    return texts.replace(f"^'(?={_FORMULA})", "", regex=True)
