"""The package's records and error codes, turned into Barcast's values and errors."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Any, TypeAlias

from bridge.terminal.protocol import TerminalLostError
from core.errors import BarcastError
from core.market.clock import weekday_from_mql5
from strategies.contract import Contract, Swap, SwapUnit, TradeMode

Record: TypeAlias = Mapping[str, Any]

log = logging.getLogger(__name__)

BUY, SELL = 0, 1  # the type of an order, a deal or a position

_HEDGING = 2
_SWAP_UNITS = {
    0: SwapUnit.NONE,
    1: SwapUnit.POINTS,
    4: SwapUnit.ACCOUNT_CURRENCY,
    5: SwapUnit.PERCENT_OF_CURRENT,
    6: SwapUnit.PERCENT_OF_OPEN,
    7: SwapUnit.POINTS,  # these two reopen the position, that many points away
    8: SwapUnit.POINTS,
    9: SwapUnit.PROFIT_CURRENCY,  # MQL5 has it, and the package has no name for it
}
_TRADE_MODES = dict(enumerate(TradeMode))
_SWAP_CURRENCY_FIELDS = {2: "currency_base", 3: "currency_margin"}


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


class AccountKind(StrEnum):
    DEMO = "demo"
    CONTEST = "contest"
    REAL = "real"


@dataclass(frozen=True, slots=True)
class Facts:
    """The account and the terminal, as last seen."""

    login: int
    server: str
    currency: str
    leverage: int
    equity: float
    kind: AccountKind
    hedging: bool
    fifo: bool
    algo_trading: bool  # the terminal's Algo Trading button
    python_trading: bool  # off when the terminal's options disable trading through the Python API
    account_trading: bool  # off with an investor password
    expert_trading: bool  # off when the broker forbids robots on this account
    build: int
    max_bars: int
    data_folder: Path
    common_files: Path

    def __str__(self) -> str:
        return f"account {self.login} at {self.server}"


def read_facts(terminal: Record, account: Record, to_local: Callable[[str], Path]) -> Facts:
    return Facts(
        login=account["login"],
        server=account["server"],
        currency=account["currency"],
        leverage=account["leverage"],
        equity=account["equity"],
        # An unknown kind gets the caution that real money does.
        kind={0: AccountKind.DEMO, 1: AccountKind.CONTEST}.get(account["trade_mode"], AccountKind.REAL),
        hedging=account["margin_mode"] == _HEDGING,
        fifo=bool(account["fifo_close"]),
        algo_trading=bool(terminal["trade_allowed"]),
        python_trading=not terminal["tradeapi_disabled"],
        account_trading=bool(account["trade_allowed"]),
        expert_trading=bool(account["trade_expert"]),
        build=terminal["build"],
        max_bars=terminal["maxbars"],
        data_folder=to_local(terminal["data_path"]),
        common_files=to_local(terminal["commondata_path"]) / "Files",
    )


def read_contract(
    info: Record, account_currency: str, spread_points: float, commission_per_lot: float, commission_percent: float = 0
) -> Contract:
    return Contract(
        symbol=info["name"],
        digits=info["digits"],
        tick_size=info["trade_tick_size"] or info["point"],
        contract_size=info["trade_contract_size"],
        base_currency=info["currency_base"],
        profit_currency=info["currency_profit"],
        volume_min=info["volume_min"],
        volume_step=info["volume_step"],
        volume_max=min(info["volume_max"], info["volume_limit"] or info["volume_max"]),
        stops_level_points=info["trade_stops_level"],
        typical_spread_points=spread_points,
        commission_per_lot=commission_per_lot,
        swap=_read_swap(info, account_currency),
        commission_percent=commission_percent,
        trade_mode=_TRADE_MODES.get(info["trade_mode"], TradeMode.DISABLED),
    )


def _read_swap(info: Record, account_currency: str) -> Swap:
    mode, day = info["swap_mode"], info["swap_rollover3days"]
    if mode in _SWAP_CURRENCY_FIELDS:
        # A CFD's "base currency" is often just the money that it is priced in.
        units = {info["currency_profit"]: SwapUnit.PROFIT_CURRENCY, account_currency: SwapUnit.ACCOUNT_CURRENCY}
        unit = units.get(info[_SWAP_CURRENCY_FIELDS[mode]], SwapUnit.BASE_CURRENCY)
    elif mode in _SWAP_UNITS:
        unit = _SWAP_UNITS[mode]
    else:
        log.warning("%s has the unknown swap mode %s, so the paper account charges it no swap.", info["name"], mode)
        unit = SwapUnit.NONE
    return Swap(unit, info["swap_long"], info["swap_short"], weekday_from_mql5(day) if 0 <= day <= 6 else None)
