"""What a test holds to set the stand-in up and to make things go wrong."""

import json
import time
from contextlib import nullcontext
from pathlib import Path

from bridge.mt5 import NotSentError, OutcomeUnknownError, child
from bridge.mt5.link import Reply
from core.market.clock import ClockRule
from tests.standin.feed import Feed
from tests.standin.package import Crash, Hang, Package
from tests.standin.scenario import SCENARIO_VARIABLE, FileWorld, MemoryWorld, Scenario
from tests.standin.server import serving
from tests.standin.trading import TradingControls
from tests.stopwatch import utc


class _Controls(TradingControls):
    @property
    def scenario(self):
        return self.world.look()[0]

    @property
    def true_utc(self):
        return self.world.look()[1]

    @property
    def server_time(self):
        return int(ClockRule.parse(self.scenario.clock).from_utc(self.true_utc))

    @property
    def events(self):
        """Each `initialize`, `login` and `order_send` that was reached, and each fault that struck: [name, detail]."""
        return self.world.events

    def count(self, name):
        return sum(event[0] == name for event in self.events)

    def change(self, **fields):
        # The time until now has passed under the old scenario.
        with serving(self.world) if self.world.has_books else nullcontext():
            self.world.change(**fields)

    def fail(self, function, effect="none", *, symbol=None, code=-1, times=1):
        """Make the next calls of `function` "hang", "crash", or give "none" with `code`. None times is for ever."""
        fault = {"function": function, "effect": effect, "symbol": symbol, "code": code, "times": times}
        self.change(faults=[*self.scenario.faults, fault])

    def disconnect(self):
        self.account()  # so that there is one for the terminal to remember
        self.change(connected=False, frozen_at=self.true_utc)

    def reconnect(self):
        self.change(connected=True, frozen_at=None)

    def true_rates(self, symbol, timeframe, count):
        """Return the newest bars that the broker has, forming one included, whatever the terminal shows."""
        return Feed(self.scenario, self.true_utc).rates(symbol, timeframe, self.true_utc, 0, count)


class StandIn(_Controls):
    def __init__(self, stopwatch, **scenario):
        self.stopwatch, self.world = stopwatch, MemoryWorld(stopwatch, Scenario(**scenario))
        self.calls = None  # make it a list to collect each (name, arguments, keywords)
        self._terminal = {}

    def package(self):
        """Return a new process's copy of the package, not yet initialised."""
        return Package(self.world, self._terminal)

    def open_link(self, settings, *, trading=False):
        return InProcessLink(self, self.package(), trading)


class InProcessLink:
    """The child's handling of requests, without the process. A hang costs its timeout on the fake stopwatch."""

    def __init__(self, standin, package, trading):
        self._standin, self._package, self._trading = standin, package, trading

    def call(self, name, arguments, keywords, seconds):
        if self._package is None:
            raise NotSentError("The MetaTrader5 package's process has ended.")
        request = json.loads(json.dumps([name, arguments, keywords]))
        if self._standin.calls is not None:
            self._standin.calls.append(tuple(request))
        try:
            return Reply.parse(*child.answer(self._package, self._trading, *request))
        except Hang:
            self.close()
            self._standin.stopwatch.sleep(seconds)
            raise OutcomeUnknownError(f"The terminal did not answer {name} within {seconds:g} seconds.") from None
        except Crash:
            self.close()
            raise OutcomeUnknownError(f"The MetaTrader5 package crashed in {name}.") from None

    def call_each(self, requests, seconds):
        for request in requests:
            yield self.call(*request, seconds)

    def close(self):
        self._package = None


class ProcessStandIn(_Controls):
    """`start` is what the broker's clock shows now. The terminal's folders lie in `folder`."""

    def __init__(self, folder, start="2024-03-05 10:30:00", **scenario):
        self.world = FileWorld(Path(folder) / "standin.json")
        self.world.save(Scenario(**{"folder": str(Path(folder) / "terminal")} | scenario))
        self.environment = {
            SCENARIO_VARIABLE: str(self.world.path),
            "PYTHONPATH": str(Path(__file__).with_name("importable")),
        }
        self.jump_to(start)

    def jump_to(self, server_time):
        self.change(offset_seconds=ClockRule.parse(self.scenario.clock).to_utc(utc(server_time)) - time.time())
