"""Saves the terminal's history as bar files."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bridge.expert.envelope import file_name
from bridge.mt5 import Mt5Terminal, NotReadyError
from bridge.mt5.terminal import patiently
from bridge.setup import Setup
from bridge.terminal.protocol import TerminalLostError
from config.markets import MarketSettings
from core.barfile import read_bars, write_bars
from core.barfile.writer import holds_only
from core.errors import BarcastError
from core.market.clock import format_time

_CLOCK_SECONDS = 70  # on a shut market the clock takes a minute, and without it the last bar cannot be called closed
_LOADING_SECONDS = 60


@dataclass(frozen=True)
class Saved:
    market: str
    path: str
    count: int = 0
    first: str = ""
    last: str = ""
    problem: str = ""


def save_history(setup: Setup, folder: Path) -> list[Saved]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BarcastError(f"Cannot use the folder {folder}: {error.strerror}.") from None
    with setup.terminal() as terminal:
        terminal.connect()
        with suppress(NotReadyError):
            patiently(terminal.refresh, _CLOCK_SECONDS)
        return [_save(terminal, market, folder) for market in setup.settings.markets]


def _save(terminal: Mt5Terminal, market: MarketSettings, folder: Path) -> Saved:
    path = folder / f"{file_name(market.symbol)}_{market.timeframe}.csv"
    try:
        bars = patiently(lambda: terminal.history(market.symbol, market.timeframe), _LOADING_SECONDS)
        if not len(bars):
            raise BarcastError("The terminal has no closed bars.")
        bars = replace(bars, digits=terminal.contract(market.symbol).digits)  # the spread is in points of these
        if path.exists():  # a terminal forgets its oldest bars
            earlier = read_bars(path, timeframe=market.timeframe)
            if not holds_only(path, earlier):
                raise BarcastError(f"{path} is not as Barcast saved it, so it is kept. Move it, or give another --out.")
            bars = earlier.followed_by(bars)
        write_bars(bars, path)
    except TerminalLostError:
        raise
    except BarcastError as error:
        return Saved(str(market), str(path), problem=str(error))
    return Saved(str(market), str(path), len(bars), format_time(int(bars.seconds[0])), format_time(bars.last_time))
