"""Time the EA's timer event, as C++ built by g++ -O2, less the time that the stand-in takes to answer it.

A real terminal's files and orders cost time of their own, so those calls are counted. Each symbol holds a position
and each new signal reverses it. The earlier deals are all today's, since the daily loss cap reads those.

    python -m benchmarks.expert [--symbols 28] [--deals 500 5000]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from tests.bridge.expert.conftest import Desk
from tests.mql5 import Expert, build
from tests.standin import FX_PAIRS
from tests.synthetic import random_bars
from tests.trading import Scripted

COUNTED = {"orders": "send", "files opened": "file_open", "files flushed": "file_flush", "deals listed": "deal"}


class TimedExpert(Expert):
    def __init__(self, *arguments, **keywords):
        self.events, self._calls, self._answering_seconds = [], Counter(), 0.0
        super().__init__(*arguments, **keywords)

    def tick(self):
        self._calls, self._answering_seconds = Counter(), 0.0
        started = time.perf_counter()
        super().tick()
        self.events.append((time.perf_counter() - started - self._answering_seconds, self._calls))

    def _answer(self, request):
        started = time.perf_counter()
        failed = super()._answer(request)
        self._answering_seconds += time.perf_counter() - started
        return failed

    def _reply_to(self, name, *arguments):
        reply = super()._reply_to(name, *arguments)
        self._calls[name] += 1
        if name.startswith("deals_"):
            self._calls["deal"] += len(reply) - 1
        return reply


def measure(folder, symbols, deals, closes):
    desk = Desk(folder, balance=1e6)
    desk.expert.remove()
    for _ in range(deals // 2):
        desk.standin.close_position(desk.standin.open_position("XAUUSD", 0.01))
    expert = TimedExpert(desk.standin, desk.common, program=build(optimised=True))
    desk.experts = [expert]
    forecast = Scripted().forecast(random_bars(), horizon=12)
    events = {"new signals": [], "idle": []}
    for close in range(closes + 1):
        desk.run(75, step=25)
        desk.run(5, step=0.25)
        idle, lots = expert.events[-20:], 0.1 * (-1) ** close
        for symbol in symbols:
            desk.signal(lots, symbol, forecast=forecast)
        desk.run(0.25, step=0.25)
        assert [desk.lots(symbol) for symbol in symbols] == [[lots]] * len(symbols)
        if close:  # the first has no positions to reverse
            events["idle"] += idle
            events["new signals"].append(expert.events[-1])
    return events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--symbols", type=int, default=28, choices=range(1, 29))
    parser.add_argument("--deals", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--closes", type=int, default=3)
    arguments = parser.parse_args()
    for deals in arguments.deals:
        with tempfile.TemporaryDirectory() as folder:
            measured = measure(Path(folder), FX_PAIRS[: arguments.symbols], deals, arguments.closes)
        for state, events in measured.items():
            counts = [f"{median(calls[name] for _, calls in events):,.0f} {what}" for what, name in COUNTED.items()]
            milliseconds = 1000 * median(seconds for seconds, _ in events)
            print(f"{deals:,} deals, {state}: {milliseconds:.2f} ms, {', '.join(counts)}")


if __name__ == "__main__":
    main()
