"""Time from a bar becoming visible in the terminal to its signal on disk, less the model's time.

The real schedule, runner, journal (with its disk flushes) and child process run over the tests' stand-in terminal.
All symbols close together, trade, and reverse at each bar, which is the most work that a close can bring.

    python -m benchmarks.latency [--symbols 28] [--closes 40]
"""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from bridge.expert.signals import SignalFiles
from bridge.home import Home
from bridge.live.runner import Runner
from bridge.live.schedule import Scheduler
from bridge.mt5 import Mt5Terminal
from bridge.terminal.protocol import SystemStopwatch
from config.schema import Settings
from core.market.clock import format_time
from tests.standin import FX_PAIRS, ProcessStandIn
from tests.trading import Scripted


class TimedModel(Scripted):
    def __init__(self):
        super().__init__(lambda bars: 2.0 if bars.last_time // 300 % 2 else -2.0)
        self.seconds = 0.0

    def predict(self, *arguments):
        started = time.perf_counter()
        forecast = super().predict(*arguments)
        self.seconds += time.perf_counter() - started
        return forecast


class SkippingStopwatch(SystemStopwatch):
    """Real time, less the waits between closes."""

    skipped = 0.0

    def utc(self):
        return super().utc() + self.skipped

    def elapsed(self):
        return super().elapsed() + self.skipped


def measure(folder, symbols, closes):
    standin = ProcessStandIn(folder, "2024-03-05 02:01:00", loading_seconds=0)
    os.environ.update(standin.environment)
    markets = [f"{symbol} M5" for symbol in symbols]
    money = {"paper": {"balance": 1e6}, "risk": {"max_entries_per_hour": 1000, "risk_per_trade_percent": 0.1}}
    settings = Settings.model_validate({"model": "scripted", "markets": markets} | money)
    model, stopwatch, written, latencies = TimedModel(), SkippingStopwatch(), [], []
    publish = SignalFiles.publish

    def timed_publish(*arguments):
        publish(*arguments)
        written.append(time.time() - model.seconds)

    def wait_for_signals():
        while len(written) < len(symbols):
            time.sleep(0.2)

    def drive():
        wait_for_signals()
        for _ in range(closes):
            time.sleep(0.5)
            before, close = standin.scenario.offset_seconds, (standin.server_time // 300 + 1) * 300
            standin.jump_to(format_time(close - 3))
            stopwatch.skipped += standin.scenario.offset_seconds - before
            visible = (standin.true_utc // 300 + 1) * 300 - standin.scenario.offset_seconds
            written.clear()
            model.seconds = 0.0
            wait_for_signals()
            latencies.extend(moment - visible for moment in written)
        schedule.is_stopping = True

    SignalFiles.publish = timed_publish
    with Mt5Terminal(settings, symbols, stopwatch=stopwatch) as terminal:
        runner = Runner(settings, [model] * len(symbols), terminal, Home(folder), stopwatch)
        schedule = Scheduler(runner, settings.poll_seconds)
        threading.Thread(target=drive, daemon=True).start()
        schedule.run()
        held = len(runner.health.account.positions)
        runner.close()
    return 1000 * np.array(latencies), held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--symbols", type=int, default=28, choices=range(1, 29))
    parser.add_argument("--closes", type=int, default=40)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        latencies, held = measure(Path(folder), FX_PAIRS[: arguments.symbols], arguments.closes)
    median, high, worst = np.percentile(latencies, [50, 99, 100])
    print(
        f"{len(latencies):,} signals, {held} positions: median {median:.1f} ms, 99% {high:.1f} ms, worst {worst:.1f} ms"
    )


if __name__ == "__main__":
    main()
