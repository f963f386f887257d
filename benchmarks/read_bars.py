"""Time `read_bars` against `pandas.read_csv` with the times parsed, on a made-up MT5 export of M1 bars.

Run it with `python benchmarks/read_bars.py [BARS]`. It fails if `read_bars` takes over 1.5 times as long.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from core.barfile import read_bars, write_bars
from core.market.bars import Bars
from core.market.timeframes import Timeframe

GOAL = 1.5
ROUNDS = 7


def made_up_bars(count: int) -> Bars:
    random = np.random.default_rng(0)
    minutes = np.datetime64("2000-01-03", "m") + np.arange(2 * count + 10_000)
    traded = np.is_busday(minutes.astype("datetime64[D]")) & (random.random(len(minutes)) > 0.01)
    close = 1.1 * np.exp(np.cumsum(random.normal(0, 1e-4, count)))
    open_ = np.append(1.1, close[:-1])
    return Bars(
        time=minutes[traded][:count],
        open=open_.round(5),
        high=(np.maximum(open_, close) + 5e-5).round(5),
        low=(np.minimum(open_, close) - 5e-5).round(5),
        close=close.round(5),
        volume=random.integers(1, 500, count).astype(float),
        spread=random.integers(0, 20, count).astype(float),
        timeframe=Timeframe.M1,
    )


def with_pandas(path: Path) -> np.ndarray:
    frame = pd.read_csv(path, sep="\t")
    return pd.to_datetime(frame["<DATE>"] + " " + frame["<TIME>"], format="%Y.%m.%d %H:%M:%S").to_numpy()


def with_barcast(path: Path) -> np.ndarray:
    return read_bars(path).time


def main(count: int) -> int:
    bars = made_up_bars(count)
    best = {with_pandas: np.inf, with_barcast: np.inf}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "EURUSD_M1.csv")
        write_bars(bars, path)
        for _ in range(ROUNDS):
            for read in best:
                start = time.perf_counter()
                times = read(path)
                best[read] = min(best[read], time.perf_counter() - start)
                np.testing.assert_array_equal(times, bars.time)
    ratio = best[with_barcast] / best[with_pandas]
    print(f"{count:,} bars, best of {ROUNDS}, pandas {pd.__version__}")
    print(f"pandas.read_csv  {best[with_pandas]:.3f} s")
    print(f"read_bars        {best[with_barcast]:.3f} s, {ratio:.2f} times as long (goal: {GOAL})")
    return int(ratio > GOAL)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
