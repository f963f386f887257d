"""Bars a second of a backtest whose forecasts are cached, beside backtesting.py on a rule of the same kind.

python -m benchmarks.backtest [BARS]
"""

import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bridge.backtest import backtest, make_plan
from bridge.backtest.playing import play, with_forecasts
from bridge.journal import BacktestJournal
from bridge.journal.history import totals
from config.schema import Settings
from core import Bars, load_model
from core.evaluation.cache import FOLDER_VARIABLE
from tests.synthetic import random_bars

MOMENTUM_BARS = 100


def time_barcast(bars: Bars, folder: Path) -> Iterator[tuple[str, float, int]]:
    """The model's forecasts are cached throughout, and their calibration after the first run."""
    os.environ[FOLDER_VARIABLE] = str(folder / "cache")
    floors = {"daily_loss": {"percent": 5, "resume_at_reset": True}, "drawdown": 99}  # watched, and never in the way
    given = {"model": "random-walk", "strategy": {"name": "trend", "bars": MOMENTUM_BARS}, "risk": floors}
    settings = Settings.model_validate(given | {"paper": {"balance": 1e6}})
    plan = make_plan([bars], settings, lambda chosen: load_model(chosen.name))
    [ready] = with_forecasts([plan], None, lambda *_: None)
    for name in ("first run", "later run"):  # from the cache to the CSV files, statistics included
        began = time.process_time()
        result = backtest(plan, folder / name)
        yield f"Barcast, {name}", time.process_time() - began, result.summary.trades
    began = time.process_time()
    with BacktestJournal.in_memory() as journal:
        play(ready, journal)
        trades = totals(journal).trades
    yield "Barcast, a sweep's trial", time.process_time() - began, trades


def time_backtesting_py(bars: Bars) -> tuple[float, int]:
    """Momentum with hysteresis and a trailing stop. It has no forecast, no risk limits and no journal."""
    from backtesting import Backtest, Strategy

    class Trend(Strategy):
        def init(self):
            close = self.data.Close.s
            self.deviation = self.I(lambda: close.diff().rolling(256).std(), plot=False)
            self.move = self.I(lambda: close.diff(MOMENTUM_BARS), plot=False)

        def next(self):
            momentum = self.move[-1] / (self.deviation[-1] * MOMENTUM_BARS**0.5)
            side = np.sign(momentum)
            stop = self.data.Close[-1] - side * 1.5 * self.deviation[-1] * 12**0.5
            if self.position.size * side > 0:
                self.trades[0].sl = (max if side > 0 else min)(self.trades[0].sl, stop)
                return
            self.position.close()
            if abs(momentum) >= 1:
                (self.buy if side > 0 else self.sell)(size=10_000, sl=stop)

    frame = pd.DataFrame({name.title(): getattr(bars, name) for name in ("open", "high", "low", "close")}, bars.time)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        result = Backtest(frame, Trend, cash=1e6, spread=1e-4).run()
    return time.process_time() - began, result["# Trades"]


def main() -> None:
    import arch.bootstrap  # noqa: F401 (so that loading it is not timed)

    usual = int(sys.argv[1]) if len(sys.argv) > 1 else 6_000
    print(f"{'Bars':>7}  {'':26}{'CPU s':>7}{'Bars a second':>15}{'Trades':>8}")
    for count in (usual, 10 * usual):
        bars = random_bars(count)
        with TemporaryDirectory() as folder:
            rows = list(time_barcast(bars, Path(folder)))
        rows.append(("backtesting.py", *min(time_backtesting_py(bars) for _ in range(3))))
        for name, seconds, trades in rows:
            print(f"{count:7,}  {name:26}{seconds:7.2f}{count / seconds:15,.0f}{trades:8,}", flush=True)


if __name__ == "__main__":
    main()
