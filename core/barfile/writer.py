"""Bars to a file, in the layout of MT5's Symbols > Bars > Export."""

import gzip
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from core.arrays import Floats
from core.errors import BarcastError
from core.files import replace_file
from core.market.bars import PRICES, Bars
from core.market.clock import DAY

_BLOCK_ROWS = 50_000


def write_bars(bars: Bars, path: str | os.PathLike[str]) -> None:
    """Write a file that reads back as the same bars, gzipped if its name ends in .gz. It appears whole or not at all.

    The layout has no place for the symbol, so name the file as MT5 does: EURUSD_H1.csv.
    """
    path = Path(path)
    if not len(bars):
        raise BarcastError(f"{path}: there are no bars to write. Ask for a range that has some.")
    blocks = (gzip.compress(block, 6, mtime=0) if path.suffix.lower() == ".gz" else block for block in _blocks(bars))
    try:
        replace_file(path, blocks, durable=True, shared=True)
    except OSError as error:
        raise BarcastError(f"{path} cannot be written ({error.strerror}). Check the folder and the disk.") from None


def holds_only(path: Path, bars: Bars) -> bool:
    """Say whether a file is just what `write_bars` makes of `bars`, so that writing over it loses nothing else."""
    with path.open("rb") as file:
        return all(file.read(len(block)) == block for block in _blocks(bars)) and not file.read(1)


def _blocks(bars: Bars) -> Iterator[bytes]:
    timed = bars.timeframe.seconds < DAY or (bars.seconds % DAY).any()
    columns = _columns(bars)
    names = ["DATE", "TIME", *columns] if timed else ["DATE", *columns]
    yield ("\t".join(f"<{name}>" for name in names) + "\r\n").encode()
    line = "\t".join(["{}", *(spelling for _, spelling in columns.values())]) + "\r\n"
    for start in range(0, len(bars), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        stamps = np.datetime_as_string(bars.time[rows], "s" if timed else "D").tolist()
        times = (stamp.replace("-", ".").replace("T", "\t") for stamp in stamps)
        yield "".join(map(line.format, times, *(numbers[rows].tolist() for numbers, _ in columns.values()))).encode()


def _columns(bars: Bars) -> dict[str, tuple[Floats, str]]:
    """Return each column with its format. One that the bars lack is left out, because zeros would read as values."""
    quote = _spelling(np.concatenate([getattr(bars, name) for name in PRICES]), bars.digits or 0)
    others = {"TICKVOL": bars.volume, "VOL": None if bars.volume is None else bars.volume * 0, "SPREAD": bars.spread}
    if bars.amount is not None and np.any(bars.amount != replace(bars, amount=None).amount):
        others["AMOUNT"] = bars.amount
    prices = {name.upper(): (getattr(bars, name), quote) for name in PRICES}
    return prices | {name: (numbers, _spelling(numbers)) for name, numbers in others.items() if numbers is not None}


def _spelling(numbers: Floats, least: int = 0) -> str:
    """Return the format with the fewest decimals that loses nothing."""
    exact = (n for n in range(least, 11) if np.abs(numbers).max() < 1e15 and (numbers.round(n) == numbers).all())
    return next((f"{{:.{digits}f}}" for digits in exact), "{!r}")
