"""A real MetaTrader 5 terminal, reached through the official package in a child process."""

from bridge.mt5.records import AccountKind, Facts, NotReadyError, NotSentError, OutcomeUnknownError, UnknownSymbolError
from bridge.mt5.terminal import Mt5Terminal

__all__ = [
    "AccountKind",
    "Facts",
    "Mt5Terminal",
    "NotReadyError",
    "NotSentError",
    "OutcomeUnknownError",
    "UnknownSymbolError",
]
