"""What the engine writes down, and reads back after a restart: bars, signals, forecasts, orders, fills and events."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from bridge.journal.database import Database
from core.market.clock import ServerTime
from core.market.timeframes import Timeframe
from strategies.account import Account, Cause, Fill, Position
from strategies.limits import RiskLimits
from strategies.orders import UNCONFIRMED, Action, Order, Outcome, Status
from strategies.signal import Entry, Mode, Signal, Target

if TYPE_CHECKING:
    from core.arrays import Floats
    from core.market.bars import Bars
    from core.models.forecast import Forecast

_PATHS_KEPT = 16
_SIGNAL_NOTE = re.compile(
    r"-(\d+)(?: (\w+))?: (.*?)(?:(?:; |(?<=: ))return code (\d+))?(?:(?:; |(?<=: ))deal (.*))?", re.S
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Owner:
    """Whose journal this is."""

    login: int
    server: str
    instance: str
    paper_balance: float | None  # at the start

    def __str__(self) -> str:
        kind = "live" if self.paper_balance is None else f"paper, starting with {self.paper_balance:,.2f},"
        return f'instance "{self.instance}", {kind} on account {self.login} at {self.server}'


@dataclass
class ReplayProgress:
    """What is being replayed, and the moment to carry on from."""

    NAME: ClassVar = "replay"

    inputs: dict[str, str]
    time: ServerTime = -(1 << 62)
    is_finished: bool = False  # then it is played afresh, since a strategy may read files that no one knows of

    def reach(self, time: ServerTime) -> None:
        self.time = time

    def finish(self, journal: "Journal") -> None:
        self.is_finished = True
        journal.store(self.NAME, self)
        journal.commit()


@dataclass(frozen=True)
class ReplayTerms:
    """The settings that a viewer needs to show a replay's account."""

    NAME: ClassVar = "replay terms"

    risk: RiskLimits
    currency: str

    @classmethod
    def read(cls, journal: "Journal", progress: ReplayProgress) -> "ReplayTerms":
        if terms := journal.recall(cls.NAME, cls):
            return terms
        # The first release stored them only among its inputs: as JSON, with the source of a user's strategy after it.
        settings, _ = json.JSONDecoder().raw_decode(progress.inputs["settings"])
        return cls(RiskLimits.model_validate(settings.get("risk", {})), settings.get("paper", {}).get("currency", ""))


class SentOrder(NamedTuple):
    id: int
    order: Order
    held: float  # the lots on its symbol when it was sent
    last_deal: int  # the newest fill's ticket then; its own deals come after
    cancelled: float


class SignalNote(NamedTuple):
    """What an executor or the EA has said about one signal. Its text is a stored format, written and read here."""

    symbol: str
    sequence: int
    why: str
    status: str = ""  # the EA's, or the action of an order that failed
    code: int = 0  # the broker's return code to the EA's latest order
    deals: tuple[str, ...] = ()

    @property
    def detail(self) -> str:
        parts = (self.why, self.code and f"return code {self.code}", *(f"deal {deal}" for deal in self.deals))
        return "; ".join(part for part in parts if part)

    def __str__(self) -> str:
        return f"{self.symbol}-{self.sequence}{self.status and ' '}{self.status}: {self.detail}"

    @classmethod
    def parse(cls, symbol: str, text: str) -> "SignalNote | None":
        if (found := _SIGNAL_NOTE.fullmatch(text.removeprefix(symbol))) is None:
            return None
        sequence, status, why, code, deals = found.groups("")
        return cls(symbol, int(sequence), why, status, int(code or 0), tuple(deals.split("; deal ")) if deals else ())


@dataclass(frozen=True)
class _Paths:
    """Only a market's latest forecast keeps its paths."""

    bar_time: ServerTime
    closes: list[list[float]]  # [paths][horizon]


class Journal(Database):
    steps_kept = slice(None)  # of each forecast
    _transfers: float | None = None  # their total, which the guard asks for at every look

    @property
    def owner(self) -> Owner | None:
        """None in a new journal, and in a replay's."""
        return self.recall("owner", Owner)

    def set_owner(self, owner: Owner) -> None:
        self.store("owner", owner)

    @property
    def has_history(self) -> bool:
        """Whether it holds any bar or fill."""
        return bool(self.query("SELECT 1 FROM bars UNION ALL SELECT 1 FROM fills LIMIT 1"))

    def add_bars(self, symbol: str, bars: "Bars", first: int) -> None:
        """Record the closed bars from index `first` on as handled. The key makes a second try fail."""
        timeframe, seconds = bars.timeframe.name, bars.seconds
        for at in range(first, len(seconds)):
            prices = bars.open.item(at), bars.high.item(at), bars.low.item(at), bars.close.item(at)
            self.write("INSERT INTO bars VALUES (?, ?, ?, ?, ?, ?, ?)", (symbol, timeframe, seconds.item(at), *prices))

    def latest_bars(self, symbol: str, timeframe: Timeframe, most: int = -1) -> "Bars | None":
        import numpy as np

        from core.market.bars import Bars

        sql = "SELECT time, open, high, low, close FROM bars WHERE symbol = ? AND timeframe = ? ORDER BY 1 DESC LIMIT ?"
        if not (rows := self.query(sql, (symbol, timeframe.name, most))):
            return None
        time, open_, high, low, close = np.array(rows[::-1]).T
        return Bars(time.astype(np.int64).astype("datetime64[s]"), open_, high, low, close, timeframe, symbol=symbol)

    def last_bar_time(self, symbol: str, timeframe: Timeframe) -> ServerTime | None:
        sql = "SELECT max(time) FROM bars WHERE symbol = ? AND timeframe = ?"
        time: ServerTime | None = self.value(sql, (symbol, timeframe.name))
        return time

    def next_sequence(self, symbol: str, issued: ServerTime) -> int:
        """Count from the time, so that signals from a fresh journal still come after all earlier ones."""
        return max(issued, self._last_sequence(symbol) + 1)

    @cached_property
    def _sequences(self) -> dict[str, int]:
        """Each symbol's highest. Only one process writes a journal, so it need be read only once."""
        return {}

    def _last_sequence(self, symbol: str) -> int:
        if symbol not in self._sequences:
            sql = "SELECT coalesce(max(sequence), -(1 << 62)) FROM signals WHERE symbol = ?"
            self._sequences[symbol] = self.value(sql, (symbol,))
        return self._sequences[symbol]

    def add_signal(self, signal: Signal) -> None:
        target, entry = signal.target, signal.target.entry
        terms = (entry.expiry, entry.lowest_price, entry.highest_price, entry.max_spread) if entry else (None,) * 4
        head = (signal.symbol, signal.sequence, signal.timeframe.name, signal.bar_time, signal.issued, signal.mode)
        row = (*head, target.reason, target.lots, target.stop, target.take_profit, target.view, *terms)
        self._sequences[signal.symbol] = max(signal.sequence, self._last_sequence(signal.symbol))
        self.write("INSERT INTO signals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        log.info("signal: %s %s target %+g lots (%s)", signal.symbol, signal.timeframe, target.lots, target.reason)

    def last_signal(self, symbol: str, timeframe: Timeframe) -> Signal | None:
        sql = "SELECT * FROM signals WHERE symbol = ? AND timeframe = ? ORDER BY sequence DESC LIMIT 1"
        for _, sequence, _, bar_time, issued, mode, reason, lots, stop, take_profit, view, *terms in self.query(
            sql, (symbol, timeframe.name)
        ):
            target = Target(reason, lots, stop, take_profit, None if terms[0] is None else Entry(*terms), view)
            return Signal(symbol, timeframe, sequence, bar_time, issued, Mode(mode), target)
        return None

    def is_overtaken(self, signal: Signal) -> bool:
        sql = "SELECT 1 FROM signals WHERE symbol = ? AND sequence > ? AND mode != ? LIMIT 1"
        return bool(self.query(sql, (signal.symbol, signal.sequence, Mode.FORECAST)))

    def has_viewed(self, symbol: str, side: int, since: ServerTime) -> bool:
        sql = "SELECT 1 FROM signals WHERE symbol = ? AND sequence >= ? AND view = ? LIMIT 1"
        return bool(self.query(sql, (symbol, since, side)))

    def add_forecast(self, signal: Signal, forecast: "Forecast") -> None:
        steps, own = self.steps_kept, forecast.own
        row = (
            *(signal.symbol, signal.timeframe.name, signal.bar_time),
            *(forecast.model, forecast.lookback, forecast.last_close),
            forecast.times[steps].astype("<i8").tobytes(),
            _blob(forecast.mean[steps, forecast.columns.index("close")]),
            _blob(forecast.quantiles[steps]),
            own and _blob(own.quantiles[steps]),
        )
        self.write("INSERT INTO forecasts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        if steps == slice(None) and (closes := forecast.sampled_closes) is not None:  # a backtest keeps no paths
            self.store(_paths_name(signal), _Paths(signal.bar_time, closes[:_PATHS_KEPT].tolist()))

    def forecast_behind(self, signal: Signal) -> "Forecast | None":
        import numpy as np

        from core.models.forecast import Forecast

        sql = "SELECT * FROM forecasts WHERE symbol = ? AND timeframe = ? AND bar_time = ?"
        for *_, model, lookback, last_close, times, mean, quantiles, own in self.query(
            sql, (signal.symbol, signal.timeframe.name, signal.bar_time)
        ):
            times = np.frombuffer(times, "<i8").astype("datetime64[s]")
            mean, quantiles = (np.frombuffer(blob, "<f8").reshape(len(times), -1) for blob in (mean, quantiles))
            forecast = Forecast(model, lookback, last_close, times, ("close",), mean, quantiles)
            own_view = own and replace(forecast, quantiles=np.frombuffer(own, "<f8").reshape(quantiles.shape))
            kept = self.recall(_paths_name(signal), _Paths)
            paths = np.array(kept.closes)[..., None] if kept and kept.bar_time == signal.bar_time else None
            return replace(forecast, own=own_view, paths=paths)
        return None

    def add_order(self, time: ServerTime, signal: Signal, order: Order, held: float, outcome: Outcome) -> SentOrder:
        terms = (order.action, order.lots, order.stop, order.take_profit, order.position, held)
        sql = """INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?,
            (SELECT coalesce(max(ticket), 0) FROM fills), ?, ?, ?) RETURNING id, last_deal"""
        [(number, last_deal)] = self.query(sql, (time, signal.symbol, signal.sequence, *terms, *outcome))
        return SentOrder(number, order, held, last_deal, outcome.cancelled)

    def set_outcome(self, sent: SentOrder, outcome: Outcome) -> None:
        self.query("UPDATE orders SET status = ?, message = ?, cancelled = ? WHERE id = ?", (*outcome, sent.id))

    def unconfirmed_orders(self) -> list[SentOrder]:
        rows = self.query(
            f"""SELECT id, action, symbol, lots, stop, take_profit, position, held, last_deal, cancelled
            FROM orders WHERE status IN ({", ".join("?" * len(UNCONFIRMED))})""",
            UNCONFIRMED,
        )
        return [
            SentOrder(number, Order(Action(action), *terms), held, last_deal, cancelled)
            for number, action, *terms, held, last_deal, cancelled in rows
        ]

    def last_order_message(self) -> str:
        """Return the latest thing that was said of any order, or ""."""
        return str(self.value("SELECT message FROM orders WHERE message != '' ORDER BY id DESC LIMIT 1", default=""))

    def lots_dealt(self, sent: SentOrder) -> float:
        """Return the volume that Barcast has dealt in an order's direction since it was sent."""
        sql = "SELECT total(abs(lots)) FROM fills WHERE ticket > ? AND symbol = ? AND cause = ? AND lots * ? > 0"
        return float(self.value(sql, (sent.last_deal, sent.order.symbol, Cause.SIGNAL, sent.order.lots)))

    def stops_of(self, position: Position) -> list[float]:
        """Return the stop that a position was opened with, and those that signals have asked for since."""
        on_its_side = "FROM signals WHERE symbol = ?1 AND lots * ?2 > 0"
        # Its entry is the one last ordered or, if the EA opened it, last issued; and not one that had long expired.
        entry = f"SELECT max(sequence) {on_its_side} AND expiry + 600 > ?3"
        ordered = f"{entry} AND sequence = (SELECT max(sequence) FROM orders WHERE symbol = ?1 AND action = ?4)"
        sql = f"SELECT stop {on_its_side} AND sequence >= coalesce(({ordered}), ({entry} AND issued <= ?3), ?3)"
        return [stop for (stop,) in self.query(sql, (position.symbol, position.lots, position.open_time, Action.OPEN))]

    def has_tried_entry(self, signal: Signal) -> bool:
        sql = "SELECT 1 FROM orders WHERE symbol = ? AND sequence = ? AND action = ? AND status != ?"
        return bool(self.query(sql, (signal.symbol, signal.sequence, Action.OPEN, Status.RETRY)))

    def has_had_its_position(self, signal: Signal) -> bool:
        """Whether a position on the signal's side has opened or closed since the signal was issued."""
        sql = "SELECT 1 FROM fills WHERE time >= ? AND symbol = ? AND (lots * ? > 0) = opens LIMIT 1"
        return bool(self.query(sql, (signal.issued, signal.symbol, signal.target.lots)))

    def add_fills(self, fills: Iterable[Fill]) -> None:
        """Record the fills that are not there yet."""
        sql = "INSERT OR IGNORE INTO fills VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING ticket"
        for fill in fills:
            if self.query(sql, [getattr(fill, name) for name in Fill.__slots__]):
                result = "to open" if fill.opens else f"to close ({fill.cause}), profit {fill.profit:.2f}"
                log.info("fill: %s %+g lots at %s %s", fill.symbol, fill.lots, fill.price, result)

    def last_exit(self, symbol: str) -> Fill | None:
        latest = "symbol = ? AND NOT opens AND cause != ? ORDER BY time DESC, ticket DESC LIMIT 1"
        return next(iter(self.fills_where(latest, symbol, Cause.ROLLOVER)), None)

    def fills_of(self, position: int) -> list[Fill]:
        return self.fills_where("position = ? ORDER BY ticket", position)

    def fills_where(self, clauses: str, *values: object) -> list[Fill]:
        return list(map(_fill, self.query(f"SELECT * FROM fills WHERE {clauses}", values)))

    def open_positions(self) -> dict[int, str]:
        """Return the symbol of each position that the fills leave open."""
        return dict(self.query("SELECT position, symbol FROM fills GROUP BY position HAVING abs(total(lots)) > 1e-8"))

    def entries_after(self, time: ServerTime) -> int:
        # A fill comes a moment after its signal, so the last hour's do not count against this one's by that moment.
        sql = "SELECT count(DISTINCT position) FROM fills WHERE time >= ? + 60 AND opens AND cause = ?"
        return int(self.value(sql, (time, Cause.SIGNAL)))

    def add_cash(self, ticket: int, time: ServerTime, amount: float, *, transfer: bool = False) -> bool:
        """Record any deal's effect on the balance, be it Barcast's or not. Return whether it is new."""
        sql = "INSERT OR IGNORE INTO cash VALUES (?, ?, ?, ?) RETURNING ticket"
        if transfer:
            self._transfers = None
        return bool(self.query(sql, (ticket, time, amount, transfer)))

    def transfers(self) -> float:
        if self._transfers is None:
            self._transfers = float(self.value("SELECT total(amount) FROM cash WHERE transfer = 1"))
        return self._transfers

    def result_since_last_transfer(self) -> float:
        sql = "SELECT total(amount) FROM cash WHERE ticket > (SELECT max(ticket) FROM cash WHERE transfer = 1)"
        return float(self.value(sql))

    def result_since(self, time: ServerTime) -> float:
        return float(self.value("SELECT total(amount) FROM cash WHERE transfer = 0 AND time >= ?", (time,)))

    def add_equity(self, time: ServerTime, account: Account) -> None:
        self.write("INSERT OR REPLACE INTO equity VALUES (?, ?, ?)", (time, account.balance, account.equity))

    def note(self, time: ServerTime, kind: str, symbol: str, message: str, *, once: bool = False) -> None:
        """Record and log an event. With `once`, a message that is there already is dropped."""
        row = (time, kind, symbol, message, message if once else None)
        if self.query("INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id", row):
            log.log(logging.WARNING if kind in ("trouble", "halted") else logging.INFO, "%s: %s", kind, message)

    def note_on_signal(self, time: ServerTime, kind: str, note: SignalNote) -> None:
        self.note(time, kind, note.symbol, str(note), once=True)


class BacktestJournal(Journal):
    """Nothing outside it depends on what it holds, so it need not commit before each order, nor write row by row."""

    steps_kept = slice(-1, None)  # the end of the horizon, which is what a strategy reads. All would be 4 KB a bar.

    def __init__(self, path: Path) -> None:
        self._unwritten: defaultdict[str, list[Sequence[object]]] = defaultdict(list)  # by their statement
        super().__init__(path, durable=False)

    def write(self, sql: str, row: Sequence[object]) -> None:
        self._unwritten[sql].append(row)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        self._catch_up()
        return super().query(sql, values)

    def commit(self) -> None:
        """Wait for `save`."""

    def save(self) -> None:
        self._catch_up()
        super().commit()

    def _catch_up(self) -> None:
        while self._unwritten:
            self.write_many(*self._unwritten.popitem())


def _fill(row: tuple[int, int, int, str, float, float, int, str, float, float, float]) -> Fill:
    return Fill(*row[:6], bool(row[6]), Cause(row[7]), *row[8:])


def _blob(numbers: "Floats") -> bytes:
    return numbers.astype("<f8", copy=False).tobytes()


def _paths_name(signal: Signal) -> str:
    return f"paths {signal.symbol} {signal.timeframe}"
