"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from core.errors import BarcastError

# Much of Europe's Excel splits at semicolons, and then a cell also starts after one, or after a line break.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*+"*+[-=+@])""")


@lru_cache(256)
def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return _FORMULA.sub("'", text)


def refuse_stranger(path: Path, columns: Sequence[str]) -> None:
    """An earlier export may be replaced, but no other file that happens to have its name."""
    ours = ",".join(columns[:4]).encode()
    with suppress(OSError), path.open("rb") as file:  # one that cannot be read will fail to be written
        if file.read(len(ours)) not in (ours, b""):
            raise BarcastError(f"{path} exists and is no export of Barcast's. Move it, or choose another place.")


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """Return the number of rows. The file appears whole or not at all."""
    draft, count = path.with_name(f".{uuid.uuid4().hex}.tmp"), 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("x", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            for row in rows:
                writer.writerow(row)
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
