"""Time the dashboard's panels over a made-up journal of 28 H1 markets: a year of it, and a tenth of that.

Run it with `python benchmarks/dashboard.py [FOLDER]`. Given a folder, it leaves the year there, for
`barcast dashboard FOLDER/paper.yaml`. It fails if a panel takes over ten times as long for ten times the history.
"""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from bridge.home import Health
from bridge.journal import Journal
from bridge.journal.database import FORECASTS_KEPT
from bridge.reporting.dashboard.access import Access
from bridge.reporting.dashboard.app import create_app
from bridge.reporting.dashboard.subject import Subject
from bridge.setup import Setup
from core import Bars, Timeframe, load_model
from strategies.account import Account, Cause, Fill, Position
from strategies.signal import Entry, Mode, Signal, Target

SYMBOLS = [base + quote for base, quote in combinations(["EUR", "GBP", "AUD", "NZD", "USD", "CAD", "CHF", "JPY"], 2)]
YEAR = 6240  # H1 bars
BARS_A_TRADE = 10
ROUNDS = 9
PANELS = ("overview", "market?name=EURUSD+H1", "account")


def made_up_bars(symbol: str, count: int, random: np.random.Generator) -> Bars:
    hours = np.datetime64("2024-01-01", "h") + np.arange(2 * count)
    close = (1.1 * np.exp(np.cumsum(random.normal(0, 1e-3, count)))).round(5)
    open_, times = np.append(1.1, close[:-1]), hours[np.is_busday(hours.astype("datetime64[D]"))][:count]
    high, low = np.maximum(open_, close) + 3e-4, np.minimum(open_, close) - 3e-4
    return Bars(times, open_, high, low, close, Timeframe.H1, symbol=symbol)


def write_market(journal: Journal, bars: Bars, first_ticket: int) -> Position:
    """A signal at each bar, a trade at every tenth, and as many forecasts as a live journal keeps."""
    journal.add_bars(bars.symbol, bars, 0)
    shape, times, closes = load_model("random-walk").forecast(bars), bars.seconds.tolist(), bars.close.tolist()
    for index, (opened, close) in enumerate(zip(times, closes, strict=True)):
        now, ticket, turn = opened + 3600, first_ticket + index, index % BARS_A_TRADE
        entry = None if turn else Entry(now + 3600, close - 1e-3, close + 1e-3, 1e-3)
        target = Target("hold: edge +0.30, 0.25 after costs", 0.1, round(close - 0.01, 5), entry=entry)
        signal = Signal(bars.symbol, bars.timeframe, now, opened, now, Mode.PAPER, target)
        journal.add_signal(signal)
        if index >= len(bars) - FORECASTS_KEPT:
            quantiles = shape.quantiles * close / shape.last_close
            journal.add_forecast(signal, replace(shape, last_close=close, quantiles=quantiles))
        if turn == 0:
            held = Position(ticket, bars.symbol, 0.1, now, close, target.stop)
            journal.add_fills([Fill(ticket, ticket, now, bars.symbol, 0.1, close, True, Cause.SIGNAL)])
        elif turn == BARS_A_TRADE - 1 and index < len(bars) - 1:
            profit = 10_000 * (close - held.open_price)
            journal.add_fills([Fill(ticket, held.ticket, now, bars.symbol, -0.1, close, False, Cause.SIGNAL, profit)])
    return held


def write_home(folder: Path, count: int) -> Subject:
    folder.mkdir(parents=True)
    (folder / "paper.yaml").write_text(f"model: random-walk\nmarkets: [{', '.join(f'{one} H1' for one in SYMBOLS)}]\n")
    setup, random = Setup.read(folder / "paper.yaml"), np.random.default_rng(0)
    setup.home.folder.mkdir()
    markets = [made_up_bars(symbol, count, random) for symbol in SYMBOLS]
    with Journal(setup.home.journal, durable=False) as journal:
        held = tuple(write_market(journal, bars, 1 + number * count) for number, bars in enumerate(markets))
        for opened, equity in zip(markets[0].seconds, 1e5 + random.normal(0, 50, count).cumsum(), strict=True):
            now, account = int(opened) + 3600, Account(equity, equity, 0, held)
            journal.add_equity(now, account)
        journal.commit()
    Health(written_utc=time.time(), server_time=now, account=account).write(setup.home.health)
    return Subject.of_instance(setup)


def time_panels(subject: Subject) -> dict[str, tuple[float, int]]:
    """Return each panel's median milliseconds, and its bytes as sent."""
    client, found = create_app(subject, Access()).test_client(), {}
    for panel in PANELS:
        seconds = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            response = client.get(f"/panels/{panel}", headers={"Accept-Encoding": "gzip"})
            seconds.append(time.perf_counter() - start)
            assert response.status_code == 200, response.text
        found[panel] = 1000 * float(np.median(seconds)), len(response.data)
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tenth = time_panels(write_home(Path(scratch, "tenth"), YEAR // 10))
        year = time_panels(write_home(Path(sys.argv[1]) if sys.argv[1:] else Path(scratch, "year"), YEAR))
    print(f"{'Panel':<10}{'A tenth':>22}{'A year':>22}")
    for panel in PANELS:
        cells = (f"{ms:.1f} ms, {size / 1000:.1f} kB" for ms, size in (tenth[panel], year[panel]))
        print(f"{panel.partition('?')[0]:<10}" + "".join(f"{cell:>22}" for cell in cells))
    if any(year[panel][0] > 10 * tenth[panel][0] for panel in PANELS):
        sys.exit("A panel grows faster than the history.")


if __name__ == "__main__":
    main()
