"""Fuzzes the compiled text decoder against Arrow's reader. For a long run: python tests/support/csv_fuzz.py SECONDS"""

import random
import sys
import time
from itertools import count

import pyarrow as pa
from pyarrow import csv

from citytide.storage.reading.formats.fast_csv import parse_plain
from citytide.storage.reading.formats.text import _NULLS

_KINDS = (None, pa.string(), pa.float64(), pa.int64(), pa.timestamp("s"))  # None is a column that is skipped
_BYTES = b"0123456789-+.:,;|\t\x01 T\r\n\"'eENn\\#/\x00\x7f\x80\xff"


def _value(dice, kind):
    def digits(most):
        return "".join(dice.choices("0123456789" if dice.random() < 0.8 else "09", k=dice.randint(1, most)))

    if kind == pa.float64():
        return dice.choice(("", "-")) + digits(4) + dice.choice(("", ".", f".{digits(4)}", f".{digits(12)}"))
    if kind == pa.int64():
        return dice.choice(("", "-")) + digits(dice.choice((1, 5, 18, 19)))
    if kind == pa.timestamp("s"):
        year, day = dice.choice((2000, 2019, dice.randint(1968, 2101))), dice.choice((1, 28, dice.randint(1, 31)))
        clock = ":".join(f"{dice.randrange(end):02}" for end in (24, 60, 60))
        return f"{year}-{dice.randint(1, 12):02}-{day:02}{dice.choice(' T')}{clock}"
    if dice.random() < 0.02:
        return dice.choice(_NULLS)
    return "".join(dice.choices("0123abcNn-_./", k=dice.choice((1, 2, 7, 8, 9, dice.randint(1, 40)))))


def check(seed):
    """Whether the decoder took this seed's block. If it did, it gave what Arrow gives, bit for bit."""
    dice = random.Random(seed)
    kinds = [dice.choice(_KINDS[1:]), *dice.choices(_KINDS, k=dice.randint(0, 5))]
    dice.shuffle(kinds)
    names, separator, ending = tuple("abcdef"[: len(kinds)]), dice.choice(",,,;|\t\x01 :"), dice.choice(("\n", "\r\n"))
    lines = (separator.join(_value(dice, kind) for kind in kinds) + ending for _ in range(dice.randint(1, 5)))
    block = bytearray("".join(lines).encode())
    for _ in range(dice.choice((0, 1, 1, 2, 4))):
        at = dice.randrange(len(block) + 1)
        block[at : at + dice.choice((0, 1, 1, 9))] = dice.choices(_BYTES, k=dice.choice((0, 1, 1)))
    types, given = {name: kind for name, kind in zip(names, kinds, strict=True) if kind}, bytes(block)
    found = parse_plain(block, separator, names, types)
    assert block == given, seed
    if found is None:
        return False
    found.validate(full=True)
    expected = csv.read_csv(
        pa.BufferReader(given),
        csv.ReadOptions(use_threads=False, column_names=names),
        csv.ParseOptions(delimiter=separator),
        csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=_NULLS, strings_can_be_null=True
        ),
    )
    assert repr(found.to_pydict()) == repr(expected.to_pydict()), (seed, given)  # as text, so -0.0 is not 0.0
    return True


if __name__ == "__main__":
    end, taken = time.monotonic() + float(sys.argv[1]), 0
    for blocks in count(1):
        taken += check(blocks)
        if time.monotonic() > end:
            print(f"{blocks:,} blocks, of which the decoder took {taken:,}: all as Arrow reads them")
            break
