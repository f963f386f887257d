"""Single cells: read as a number in any country's style, compared as a name, or quoted in a refusal."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from core.arrays import Floats
from core.errors import BarcastError

_BLANKS = {"", "-", "--", "\u2013", "\u2014", ".", "null", "none", "nan", "na", "n/a", "#n/a", "<na>"}
_DECORATION = re.compile(r"""^[\s'="]+|[\s"]+$|\s*(?:[A-Z]{0,2}\$|[€£¥₹₽₺])\s*""")
_POWERS = {"K": "e3", "M": "e6", "B": "e9", "T": "e12"}


class RowError(BarcastError):
    """`rows` are lines of a file or positions in a frame. The reader puts them and the source's name in front."""

    def __init__(self, cause: str, *rows: int) -> None:
        super().__init__(cause)
        self.rows = rows


def quoted(cell: object) -> str:
    """Show a piece of the source in a message: short, and with no character that a terminal would obey."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(cell)[:41])
    return f'"{text[:40]}..."' if len(text) > 40 else f'"{text}"'


def plain(name: str) -> str:
    """Drop case, accents, punctuation, numbering and units: `<Máxima>`, `2. high`, `Open Price`, `Close ($)`."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", re.sub(r"^\d\. ", "", name).casefold())))
    return re.sub("(?<=.)price$", "", letters)


def _spelling(decimal: str, group: str) -> re.Pattern[str]:
    marks = (rf"[{group}]", r"\s", r"['\u2019]")
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}" for mark in marks)
    whole = rf"\d+|{grouped}|(?=[{decimal}]\d)"
    return re.compile(rf"([-+]?)({whole})(?:[{decimal}](\d*))?(?:(e[-+]?\d+)|\s?([KMBT]))?", re.IGNORECASE)


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


@lru_cache(maxsize=4096, typed=True)  # the rules that find the layout each read the same sample
def to_number(cell: object, decimal: str) -> float:
    """Read `1,234.5`, `$12`, `1.2K` or their decimal-comma forms. Anything else is NaN."""
    if isinstance(cell, float):
        return cell
    text = unicodedata.normalize("NFKC", str(cell)).replace("\u2212", "-")
    match = _SPELLINGS[decimal].fullmatch(_DECORATION.sub("", text))
    if not match:
        return math.nan
    sign, whole, fraction, exponent, suffix = match.groups("")
    return float(f"{sign}{''.join(filter(str.isdigit, whole))}.{fraction}{_POWERS.get(suffix.upper(), exponent)}")


def to_numbers(cells: pd.Series, decimal: str) -> Floats:
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(cells)
    numbers: Floats = np.array([*(to_number(cell, decimal) for cell in distinct.tolist()), np.nan])[codes]
    return numbers


def written_digits(cells: Iterable[str], decimal: str) -> int | None:
    """Return the most decimals that any cell shows, trailing zeros included."""
    matches = filter(None, (_SPELLINGS[decimal].fullmatch(_DECORATION.sub("", cell)) for cell in cells))
    return max((len(match[3] or "") for match in matches if not (match[4] or match[5])), default=None)


def is_number(cell: str) -> bool:
    return any(not math.isnan(to_number(cell, decimal)) for decimal in _SPELLINGS)


def is_blank(cell: object) -> bool:
    return str(cell).strip().lower() in _BLANKS


def evident_mark(cells: Sequence[str]) -> str | None:
    """Return the decimal mark that is shown by the cells that can be read in one way only."""
    votes = sum(_reads(cell, ".") - _reads(cell, ",") for cell in cells)
    return None if not votes else "." if votes > 0 else ","


def _reads(cell: str, decimal: str) -> bool:
    return not math.isnan(to_number(cell.rstrip("% "), decimal))


def decimal_mark(cells: Sequence[str], separator: str) -> str:
    """Settle what `1,234` and `1.234` mean in a table."""
    if mark := evident_mark(cells):
        return mark
    either = [cell for cell in cells if is_number(cell)]
    with_comma = [cell for cell in either if "," in cell]
    if len(with_comma) <= sum("." in cell for cell in either):
        return "."
    ungrouped = any(re.fullmatch(r"[1-9]\d{3,4}", cell) for cell in either)
    if separator == ";" or (ungrouped and separator != ","):
        return ","
    raise BarcastError(
        f"the comma in {quoted(with_comma[0])} could mark decimals or thousands, and no other number says which. "
        "Save the numbers with a decimal point and no thousands mark, or give the decimal mark."
    )
