"""The finer kinds of trouble with a real terminal, and the package's own error codes."""

from enum import IntEnum

from bridge.terminal.errors import TerminalLostError
from core.errors import BarcastError


class Code(IntEnum):
    """The values of `last_error()` that Barcast tells apart."""

    INVALID_PARAMETERS = -2
    NOT_FOUND = -4
    INVALID_VERSION = -5
    NOT_AUTHORISED = -6
    UNSUPPORTED = -7
    TRADING_DISABLED = -8
    IPC_FAILED = -10000  # this and all below it concern the package's pipe to the terminal
    IPC_NOT_STARTED = -10003
    IPC_NOT_CONNECTED = -10004
    IPC_TIMEOUT = -10005


class NotReadyError(TerminalLostError):
    """Nothing is wrong, but the time or the bars cannot be trusted yet."""


class NotSentError(TerminalLostError):
    """The call never reached the broker, so it changed nothing."""


class OutcomeUnknownError(TerminalLostError):
    """The call may or may not have taken effect. An order must be reconciled, never just sent again."""


class LoginRefusedError(BarcastError):
    """The broker refused credentials that Barcast sent. Sending them again could lock the account."""


class UnknownSymbolError(BarcastError):
    def __init__(self, symbol: str, near_names: list[str]) -> None:
        names = " and ".join(filter(None, [", ".join(near_names[:-1]), *near_names[-1:]]))
        remedy = f"It has {names}." if names else "View > Symbols in the terminal lists those that it has."
        super().__init__(f'The broker has no symbol "{symbol}". {remedy}')
        self.symbol = symbol
