"""CSV files that are safe to open in a spreadsheet.

A row comes as one line of text. Most of its cells are numbers, which `csv` would take longer to check than to spell.
"""

import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from core.errors import BarcastError

# Much of Europe's Excel splits at semicolons, and then a cell also starts after one, or after a line break.
_FORMULA = re.compile(r"""[;\t\r\n](?=[^\S\t\r\n]*+"*+[-=+@])""")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_START_BYTES = 8192


def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return _FORMULA.sub(lambda start: f"{start[0]}'", f";{text}")[1:]


@lru_cache(256)
def text_cell(text: str) -> str:
    text = as_text(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def refuse_stranger(path: Path, ours: bytes | Sequence[str]) -> None:
    """Barcast replaces only its own files. `ours` is a pattern for the start of one, or a CSV file's columns."""
    pattern = ours if isinstance(ours, bytes) else re.escape(",".join(ours).encode()) + rb"\r\n"
    try:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise BarcastError(f"Cannot write {path}: {error.strerror}. Close it, or choose another place.") from None
    if start and not re.match(pattern, start, re.DOTALL):
        raise BarcastError(f"{path} exists, and Barcast did not write it. Move it, or choose another place.")


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[str]) -> int:
    """Return the number of rows. The file appears whole or not at all."""
    refuse_stranger(path, columns)
    draft, count = path.with_name(f".{uuid.uuid4().hex}.tmp"), 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("x", encoding="utf-8", newline="") as file:
            file.write(f"{','.join(columns)}\r\n")
            for row in rows:
                file.write(f"{row}\r\n")
                count += 1
        draft.replace(path)
    except OSError as error:
        raise BarcastError(
            f"Cannot write {path}: {error.strerror}. Check the folder, and close the file if a spreadsheet has it open."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    return count
