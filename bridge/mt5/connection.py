"""A link that is kept open and on one account, and that spares the terminal the calls that keep losing it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from bridge.mt5 import child
from bridge.mt5.link import Link, OpenLink, Reply, Request, Wine
from bridge.mt5.login import attach, is_account
from bridge.mt5.records import Code, Facts, LoginRefusedError, NotSentError, OutcomeUnknownError, Record, read_facts
from bridge.terminal.protocol import Stopwatch, SymbolError, TerminalLostError
from config.schema import TerminalSettings
from core.errors import BarcastError

REST_SECONDS = 600

_FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60.0
_REFUSALS = (Code.INVALID_PARAMETERS, Code.INVALID_VERSION, Code.UNSUPPORTED, Code.TRADING_DISABLED, child.REFUSED)
_INSPECTION: tuple[Request, ...] = (("terminal_info", (), {}), ("account_info", (), {}))

Call: TypeAlias = tuple[Any, ...]  # a function that reads about one symbol, and its arguments


class Rests:
    """A function rests for a symbol once one kind of call to it has lost the terminal twice running.

    Such a call would hang or crash after every restart, and starve all the other symbols.
    """

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._losses: Counter[Hashable] = Counter()
        self._until: dict[tuple[str, str | None], float] = {}

    def is_resting(self, request: Request) -> bool:
        until = self._until.get((request[0], symbol_of(request)))
        return until is not None and self._stopwatch.elapsed() < until

    def note_loss(self, request: Request) -> None:
        if symbol := symbol_of(request):
            self._losses[kind := _kind_of(request)] += 1
            if self._losses[kind] >= 2:
                self._until[request[0], symbol] = self._stopwatch.elapsed() + REST_SECONDS

    def note_answer(self, request: Request) -> None:
        if self._losses:
            del self._losses[_kind_of(request)]


def symbol_of(request: Request) -> str | None:
    for argument in request[1]:
        if isinstance(argument, str):
            return argument
    return None


def _kind_of(request: Request) -> Hashable:
    name, arguments, _ = request
    if name != "copy_rates_from_pos":
        return name, symbol_of(request)
    # The newest bar is asked for first, and that it came says nothing for a history thousands of bars deep.
    symbol, timeframe, skip, count = arguments
    return name, symbol, timeframe, len(str(skip + count))


class Connection:
    def __init__(self, settings: TerminalSettings, stopwatch: Stopwatch, open_link: OpenLink, trading: bool) -> None:
        self._settings, self._stopwatch, self._open_link, self._trading = settings, stopwatch, open_link, trading
        self._link: Link | None = None
        self._facts: Facts | None = None
        self._to_local: Callable[[str], Path] = Path
        self._trouble = "The terminal is not connected."  # empty while all is well
        self._mistake: BarcastError | None = None
        self._opened_at = self._retry_at = stopwatch.elapsed()
        self._wait_seconds = _FIRST_WAIT_SECONDS
        self._rests = Rests(stopwatch)
        self._answers: dict[Call, Reply] = {}  # those that were read ahead
        self._is_vouched_for = False  # nothing has been read since the account was last inspected
        self.recoveries = 0  # what was read before the last one may no longer be true

    @property
    def facts(self) -> Facts:
        if self._facts is None:
            raise TerminalLostError(self._trouble)
        return self._facts

    def check(self, *, back_off: bool) -> None:
        """Open the link if it is closed, and see that the terminal is online and on the right account."""
        if self._mistake:
            raise self._mistake.with_traceback(None)
        if self._link is None and back_off and self._stopwatch.elapsed() < self._retry_at:
            raise TerminalLostError(self._trouble)
        try:
            if self._link is None:
                self._open()
            self._inspect(*self._exchange(_INSPECTION))
        except TerminalLostError as error:
            self._trouble = str(error)
            raise
        except BarcastError as error:
            self.close()
            if self._facts is None or isinstance(error, LoginRefusedError):
                self._mistake = error
                raise
            # These settings have worked, so the terminal or the package is more likely being updated than gone.
            self._trouble = str(error)
            raise TerminalLostError(self._trouble) from None
        if self._trouble:
            self._trouble = ""
            self.recoveries += 1

    def confirm(self) -> None:
        """See that the terminal is still online and on the right account, without waiting for a reconnection."""
        if self._trouble:
            raise NotSentError(self._trouble)
        try:
            self.check(back_off=True)
        except TerminalLostError as error:
            raise NotSentError(str(error)) from None

    def vouch(self) -> None:
        """See that all that has been read came from the right account."""
        if not self._is_vouched_for:
            self.confirm()

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Reply:
        """Call a function of the package. A value of None is that call's own failure, never an empty result."""
        if self._trouble:
            raise NotSentError(self._trouble)
        request = (name, arguments, keywords)
        if (symbol := symbol_of(request)) and (reply := self._answers.get((name, *arguments))):
            return reply
        if self._rests.is_resting(request):
            raise SymbolError(f"{name} for {symbol} keeps losing the terminal, so it rests for {REST_SECONDS} s.")
        [reply] = self._exchange([request])
        return reply

    @contextmanager
    def reading_ahead(self, *rounds: Iterable[Call], vouching: bool = False) -> Iterator[None]:
        """Make each round's calls in one exchange, which costs little more than one call does.

        Until the block ends, `call` gives their answers. So a lazy round may build on the ones before it.
        With `vouching`, the last exchange also inspects the account, which spares `vouch` one of its own.
        """
        try:
            for number, calls in enumerate(rounds, 1):
                self._read_ahead(calls, vouching and number == len(rounds))
            yield
        finally:
            self.forget_answers()

    def forget_answers(self) -> None:
        self._answers.clear()

    def send_order(self, request: Record) -> Record:
        """Check the account again, and return `order_send`'s result, whatever its return code."""
        self.confirm()
        reply = self.call("order_send", dict(request))
        if reply.value is not None:
            return dict(reply.value)
        if reply.code in _REFUSALS:
            raise NotSentError(f"The order was not sent: {reply.error}.")
        raise OutcomeUnknownError(f"The terminal did not say what became of the order ({reply.error}).")

    def close(self) -> None:
        link, self._link = self._link, None
        self._trouble = self._trouble or "The terminal is not connected."
        if link:
            link.close()

    def _open(self) -> None:
        try:
            self._link = self._open_link(self._settings, trading=self._trading)
            attach(self._link, self._settings, may_switch_account=self._facts is None)
        except BaseException:
            self._opened_at = self._stopwatch.elapsed()
            self._drop()
            raise
        self._opened_at = self._stopwatch.elapsed()
        if self._settings.wine:
            self._to_local = cache(Wine(self._settings.wine).to_local)

    def _drop(self) -> None:
        self.close()
        now = self._stopwatch.elapsed()
        if now - self._opened_at > _LONGEST_WAIT_SECONDS:  # a link that fails soon after each start has not recovered
            self._wait_seconds = _FIRST_WAIT_SECONDS
        self._retry_at = now + self._wait_seconds
        self._wait_seconds = min(2 * self._wait_seconds, _LONGEST_WAIT_SECONDS)

    def _read_ahead(self, calls: Iterable[Call], vouching: bool) -> None:
        requests: dict[Call, Request] = {call: (call[0], call[1:], {}) for call in calls}
        wanted = {call: request for call, request in requests.items() if not self._rests.is_resting(request)}
        if not wanted or self._trouble:
            return
        replies = self._exchange([*wanted.values(), *(_INSPECTION if vouching else ())])
        self._answers.update(zip(wanted, replies, strict=False))
        if vouching:
            try:
                self._inspect(*replies[len(wanted) :])
            except TerminalLostError as error:
                self._trouble = str(error)
                raise

    def _exchange(self, requests: Sequence[Request]) -> list[Reply]:
        """Return a reply to each request, or drop the link at the first that gets none from the terminal."""
        assert self._link
        self._is_vouched_for = False
        replies: list[Reply] = []
        try:
            with closing(self._link.call_each(requests, self._settings.timeout_seconds)) as coming:
                for request, reply in zip(requests, coming, strict=True):
                    if reply.code <= Code.IPC_FAILED:
                        kind = NotSentError if reply.code == Code.IPC_NOT_CONNECTED else OutcomeUnknownError
                        raise kind(f"The terminal has closed or stopped answering ({reply.error}).")
                    self._rests.note_answer(request)
                    replies.append(reply)
        except TerminalLostError as error:
            if isinstance(error, OutcomeUnknownError):
                self._rests.note_loss(requests[len(replies)])
            self._trouble = str(error)
            self._drop()
            raise
        return replies

    def _inspect(self, terminal: Reply, account: Reply) -> None:
        if terminal.value is None:
            self._drop()
            raise TerminalLostError(f"The terminal does not describe itself ({terminal.error}).")
        if not terminal.value["connected"] or account.value is None:
            raise TerminalLostError(
                "The terminal has no connection to the broker. Check the network, and the terminal's Journal tab."
            )
        facts = read_facts(terminal.value, account.value, self._to_local)
        first = self._facts
        if first is None and not is_account(account.value, self._settings):
            raise BarcastError(
                f"The terminal is on {facts}, which is not the one in the settings. Log it in to the right account, "
                "or correct terminal.login and terminal.server."
            )
        if first and (first.login, first.server) != (facts.login, facts.server):
            # Someone chose that account, and may be trading on it, so it is theirs to switch back.
            raise TerminalLostError(
                f"The terminal has been switched to {facts}. Log it in to {first.login} at {first.server} again."
            )
        self._facts, self._is_vouched_for = facts, True
