"""The SQLite file under the journal: opening, migrating, committing, pruning, and saying what went wrong."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from bridge.journal.schema import APPLICATION_ID, MIGRATIONS
from core.errors import BarcastError
from core.market.clock import DAY, ServerTime
from core.market.timeframes import Timeframe

T = TypeVar("T")

_OLDEST_SQLITE = (3, 35)  # for RETURNING

_adapter: Callable[..., TypeAdapter[Any]] = cache(TypeAdapter)

BARS_KEPT = 20_000  # for each market: three years of H1
FORECASTS_KEPT = 1_000  # for each market
EVENTS_KEPT = 20_000
FULL_EQUITY_DAYS = 90  # before that, each day's last reading


class JournalError(BarcastError):
    """The journal cannot be trusted or written, so nothing new may be traded."""


class UnusableJournalError(JournalError):
    """Waiting will not mend it."""


class Database:
    """Writes collect in one transaction until `commit`."""

    def __init__(self, path: Path, *, durable: bool = True, read_only: bool = False) -> None:
        """A `durable` commit survives a power cut. Any commit survives a killed process."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise UnusableJournalError(
                f"The journal needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Install a newer Python, or on Linux a newer libsqlite3."
            )
        self.path = path
        self._kept: dict[str, Callable[[], bytes]] = {}
        self._writers: list[Callable[[], None]] = []
        self._saved: dict[str, bytes] = {}
        try:
            self._connection = sqlite3.connect(path, timeout=10)
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            self.query(f"PRAGMA query_only = {read_only}")
            self._migrate()
            self.query(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        except JournalError:
            self.close()
            raise
        self._committed_changes = self._connection.total_changes

    @classmethod
    def in_memory(cls) -> Self:
        """Return one that needs no disk, and is gone once it is closed."""
        return cls(Path(":memory:"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop whatever was not committed."""
        self._connection.close()

    def check(self) -> None:
        """Read every page, and raise if any is damaged."""
        if (verdict := self.value("PRAGMA quick_check(1)")) != "ok":
            raise self.damaged(" ".join(verdict.split()))

    def freeze(self) -> None:
        """Make all later reads see the journal as of one moment, whatever is committed meanwhile."""
        self.query("BEGIN")

    def clear(self) -> None:
        for (table,) in self.query("SELECT name FROM sqlite_schema WHERE type = 'table'"):
            self.query(f"DELETE FROM {table}")

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def value(self, sql: str, values: Sequence[object] = (), default: Any = None) -> Any:
        """Return the first cell of the answer, or `default` if it has no row."""
        rows = self.query(sql, values)
        return rows[0][0] if rows else default

    def write(self, sql: str, row: Sequence[object]) -> None:
        """Add a row that nothing needs an answer from."""
        self.query(sql, row)

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    @property
    def has_state(self) -> bool:
        return bool(self.query("SELECT 1 FROM state LIMIT 1"))

    def recall(self, name: str, kind: type[T]) -> T | None:
        """Return the state last committed under `name`."""
        rows = self.query("SELECT json FROM state WHERE name = ?", (name,))
        try:
            return _adapter(kind).validate_json(rows[0][0]) if rows else None
        except ValidationError:
            raise self.damaged(f'its "{name}" cannot be read') from None

    def store(self, name: str, value: object) -> None:
        """Write a dataclass as the state `name`."""
        self._store(name, _adapter(type(value)).dump_json(value))

    def keep(self, name: str, initial: T) -> T:
        """Return the dataclass stored under `name`, or `initial`, and store it again with every commit."""
        adapter = _adapter(type(initial))
        stored = self.recall(name, type(initial))
        value = initial if stored is None else stored
        self._kept[name] = lambda: adapter.dump_json(value)
        return value

    def before_commit(self, write: Callable[[], None]) -> None:
        """Have `write` add its rows to every commit."""
        self._writers.append(write)

    def commit(self) -> None:
        """Commit the rows written, along with the kept state. Changes to that state alone wait for a row."""
        if self._connection.total_changes != self._committed_changes:
            for write in self._writers:
                write()
            for name, dump in self._kept.items():
                if (state := dump()) != self._saved.get(name):
                    self._store(name, state)
                    self._saved[name] = state
        if self._connection.in_transaction:
            self.query("COMMIT")
        self._committed_changes = self._connection.total_changes

    def _store(self, name: str, state: bytes) -> None:
        self.query("INSERT OR REPLACE INTO state VALUES (?, ?)", (name, state.decode()))

    def _migrate(self) -> None:
        application_id, version = self.value("PRAGMA application_id"), self.value("PRAGMA user_version")
        if application_id != APPLICATION_ID and self.query("SELECT 1 FROM sqlite_schema"):
            raise UnusableJournalError(
                f"{self.path} is some other program's database. Move it, or choose another home."
            )
        if version > len(MIGRATIONS):
            raise UnusableJournalError(
                f"{self.path} was written by a newer Barcast (journal version {version}). Upgrade."
            )
        self.query("PRAGMA journal_mode = WAL")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
            try:
                self._connection.executescript(f"BEGIN IMMEDIATE; {script} {marks} COMMIT;")
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def _explain(self, error: sqlite3.Error) -> JournalError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self.damaged(str(error))
        remedy = "Free some space." if code == sqlite3.SQLITE_FULL else "Check its folder's free space and permissions."
        return JournalError(f"Cannot use the journal {self.path}: {error}. {remedy} Until then nothing is opened.")

    def damaged(self, cause: str) -> JournalError:
        return damage(self.path, cause)


def damage(path: Path, cause: str) -> JournalError:
    return UnusableJournalError(
        f"The journal {path} is damaged ({cause}), so nothing is opened. It is left as it is. "
        "Restore a copy, or run `barcast flatten` and move the home folder aside to start afresh."
    )


def prune_market(journal: Database, symbol: str, timeframe: Timeframe) -> None:
    """Keep a journal that runs for years at a bounded size. Fills, and the signals that traded, always stay."""
    market, key = "symbol = ?1 AND timeframe = ?2", (symbol, timeframe.name)
    oldest_forecast = f"SELECT bar_time FROM forecasts WHERE {market} ORDER BY 1 DESC LIMIT 1 OFFSET ?3 - 1"
    journal.query(f"DELETE FROM forecasts WHERE {market} AND bar_time < ({oldest_forecast})", (*key, FORECASTS_KEPT))
    oldest_bar = f"SELECT time FROM bars WHERE {market} ORDER BY 1 DESC LIMIT 1 OFFSET ?3 - 1"
    for (time,) in journal.query(oldest_bar, (*key, BARS_KEPT)):
        journal.query(f"DELETE FROM bars WHERE {market} AND time < ?3", (*key, time))
        idle = "(action = 'protect' OR status = 'retry')"
        journal.query(f"DELETE FROM orders WHERE symbol = ? AND sequence < ? AND {idle}", (symbol, time))
        journal.query(
            f"""DELETE FROM signals WHERE {market} AND sequence < ?3 AND expiry IS NULL
            AND sequence < (SELECT max(sequence) FROM signals WHERE {market})
            AND sequence NOT IN (SELECT sequence FROM orders WHERE symbol = ?1)""",
            (*key, time),
        )


def prune_account(journal: Database, now: ServerTime) -> None:
    journal.query("DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?", (EVENTS_KEPT,))
    journal.query("DELETE FROM cash WHERE NOT transfer AND time < ?", (now - FULL_EQUITY_DAYS * DAY,))
    journal.query(
        "DELETE FROM equity WHERE time < ?1 AND time NOT IN (SELECT max(time) FROM equity GROUP BY time / ?2)",
        (now - FULL_EQUITY_DAYS * DAY, DAY),
    )
