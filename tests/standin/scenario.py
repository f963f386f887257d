"""The state of the stand-in's world. It outlives each process that holds the package, as a terminal does."""

import json
import os
import pickle
import time
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from pathlib import Path

from tests.standin.feed import Feed

SCENARIO_VARIABLE = "BARCAST_STANDIN"
FX_PAIRS = [base + quote for base, quote in combinations(["EUR", "GBP", "AUD", "NZD", "USD", "CAD", "CHF", "JPY"], 2)]


@dataclass(frozen=True)
class Scenario:
    """Moments are true UTC, in seconds, as `tests.stopwatch.utc` gives them."""

    clock: str = "new-york+7"
    offset_seconds: float = 0.0  # added to the PC's clock, in a child process
    held_at: float | None = None  # a child process's time, if it is not to run with the PC's clock
    symbols: list = field(default_factory=lambda: [*FX_PAIRS, "XAUUSD", "BTCUSD"])
    listings: dict = field(default_factory=dict)  # by symbol, the fields of its `Listing` to replace
    symbol_fields: dict = field(default_factory=dict)  # by symbol, the fields of `symbol_info` to replace
    market_watch: dict = field(default_factory=dict)  # by symbol, when it was selected

    login: int | None = 1001  # None has never logged in
    server: str = "StandIn-Demo"
    password: str = "correct horse"
    password_saved: bool = True
    account_fields: dict = field(default_factory=dict)  # the fields of `account_info` to replace
    balance: float = 10_000.0  # at the start
    commission_per_lot: float = 0.0  # each way
    positions_lag_seconds: float = 0.0
    history_lag_seconds: float = 0.0  # of deals and finished orders
    shut: list = field(default_factory=list)  # symbols that refuse orders although their quotes flow

    installed: bool = True
    running: bool = True  # False times out, and breaks the pipe of a package that was attached
    connected: bool = True
    algo_trading: bool = True
    tradeapi_disabled: bool = False
    maxbars: int = 100_000
    folder: str = "C:\\MetaTrader 5"

    history_days: int = 400
    loading_seconds: float = 1.0  # from a history's first request: None, then 10 bars until this has passed
    first_tick_seconds: float = 0.0  # from a symbol's selection, its tick is all zeros for this long
    quiet: list = field(default_factory=list)  # [symbol or "*", from, to]: whole minutes with no ticks
    frozen_at: float | None = None  # no tick arrives after this
    ticks_frozen_at: dict = field(default_factory=dict)  # the same, by symbol
    bars_frozen_at: dict = field(default_factory=dict)  # by symbol: its ticks go on, and its bars do not
    pushes: list = field(default_factory=list)  # [symbol, from, to or None, distance], in whole seconds
    faults: list = field(default_factory=list)


class _World:
    books = None  # the trade server's, to be touched only inside `holding_books`
    _feed = None

    def feed(self, scenario, now):
        if self._feed is None or self._feed.key != Feed.key_of(scenario):
            self._feed = Feed(scenario, now)
        return self._feed


class MemoryWorld(_World):
    @property
    def has_books(self):
        return self.books is not None

    def holding_books(self):
        return nullcontext()

    def __init__(self, stopwatch, scenario):
        self.scenario, self.events, self._stopwatch = scenario, [], stopwatch

    def look(self):
        """Return the scenario and the true time."""
        return self.scenario, self._stopwatch.true_utc

    def change(self, **fields):
        self.scenario = replace(self.scenario, **fields)

    def record(self, *event):
        self.events.append(list(event))


class FileWorld(_World):
    """The same in a JSON file, so that a test and a child process can both change it."""

    def __init__(self, path):
        self.path, self._version, self._scenario = Path(path), None, None
        self._log = self.path.with_suffix(".events")
        self._books_path = self.path.with_suffix(".books")

    @property
    def has_books(self):
        return self._books_path.exists()

    @contextmanager
    def holding_books(self):
        """A process that dies in here leaves the books as it found them."""
        from filelock import FileLock

        with FileLock(self.path.with_suffix(".books-lock")).acquire(poll_interval=0.002):
            self.books = pickle.loads(self._books_path.read_bytes()) if self.has_books else None
            yield
            draft = self.path.with_suffix(".books-draft")
            draft.write_bytes(pickle.dumps(self.books))
            draft.replace(self._books_path)

    def look(self):
        status = self.path.stat()
        if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
            self._version, self._scenario = version, Scenario(**json.loads(self.path.read_text()))
        return self._scenario, self._scenario.held_at or time.time() + self._scenario.offset_seconds

    def change(self, **fields):
        from filelock import FileLock

        with FileLock(self.path.with_suffix(".lock")):
            self._version = None
            self.save(replace(self.look()[0], **fields))

    def save(self, scenario):
        draft = self.path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(asdict(scenario)))
        os.utime(draft, ns=(time.time_ns(),) * 2)  # the file system's own stamp is too coarse to tell two saves apart
        draft.replace(self.path)
        self._version = None

    def record(self, *event):
        with self._log.open("a") as log:
            log.write(json.dumps(event) + "\n")

    @property
    def events(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()] if self._log.exists() else []
