"""What one lot of a symbol is, and the grids that its prices and volumes lie on."""

import math
from dataclasses import dataclass
from enum import StrEnum

from strategies.account import Calculator, money_per_price

# 0.29 / 0.01 is a hair under 29, and must still count as 29 steps.
_GRID_TOLERANCE = 1e-7


class SwapUnit(StrEnum):
    """What a night's swap is counted in, per lot."""

    NONE = "none"
    POINTS = "points"
    BASE_CURRENCY = "base currency"
    PROFIT_CURRENCY = "profit currency"
    ACCOUNT_CURRENCY = "account currency"
    PERCENT_OF_CURRENT = "percent of the current price"  # a year of 360 days
    PERCENT_OF_OPEN = "percent of the open price"


@dataclass(frozen=True, slots=True)
class Swap:
    unit: SwapUnit = SwapUnit.NONE
    long: float = 0.0  # negative is a charge
    short: float = 0.0
    triple_weekday: int | None = 2  # Monday = 0. None charges all seven nights once.


class TradeMode(StrEnum):
    """What the broker lets be opened, in the order of MT5's `SYMBOL_TRADE_MODE`."""

    DISABLED = "disabled"
    LONG_ONLY = "long only"
    SHORT_ONLY = "short only"
    CLOSE_ONLY = "close only"
    FULL = "full"

    def refusal(self, lots: float) -> str:
        """Return why `lots` may not be opened, or "" if they may."""
        is_allowed = self in (TradeMode.FULL, TradeMode.LONG_ONLY if lots > 0 else TradeMode.SHORT_ONLY)
        return "" if is_allowed else f"the broker has set trading in this symbol to {self}"


@dataclass(frozen=True, slots=True)
class Contract:
    symbol: str
    digits: int
    tick_size: float
    contract_size: float  # units in a lot
    base_currency: str  # many a CFD has its profit currency here
    profit_currency: str
    volume_min: float = 0.01
    volume_step: float = 0.01
    volume_max: float = 1000.0
    stops_level_points: int = 0
    typical_spread_points: float = 0.0  # stands in for a bar's spread of 0. It is 0 where that is a true spread.
    commission_per_lot: float = 0.0  # each way, in the account currency
    swap: Swap = Swap()
    commission_percent: float = 0.0  # each way, of the order's value
    trade_mode: TradeMode = TradeMode.FULL

    @property
    def point(self) -> float:
        return 10.0**-self.digits

    def spread(self, points: float) -> float:
        """Return a bar's spread as a price distance."""
        return (points or self.typical_spread_points) * self.point

    def commission(self, price: float, calculator: Calculator) -> float:
        """Return what one lot pays for a deal at `price`, in the account currency."""
        if not self.commission_percent:
            return self.commission_per_lot
        value = price * money_per_price(self.symbol, price, calculator)
        return self.commission_per_lot + value * self.commission_percent / 100

    @property
    def commission_in_words(self) -> str:
        per_lot, percent = f"{self.commission_per_lot:g} a lot", f"{self.commission_percent:g}% of the value"
        if not self.commission_percent:
            return per_lot
        return f"{per_lot} plus {percent}" if self.commission_per_lot else percent

    def slippage(self, points: float) -> float:
        """Return `points` as a price distance of whole ticks."""
        return self.round_price(points * self.point, 1)

    def round_price(self, price: float, direction: int) -> float:
        """Round to the tick grid: up if `direction` is 1, down if it is -1."""
        ticks = direction * math.ceil(direction * price / self.tick_size - _GRID_TOLERANCE)
        return round(ticks * self.tick_size, self.digits)

    def floor_lots(self, lots: float) -> float:
        """Return the largest volume that may be ordered without exceeding `lots`, or 0 if there is none."""
        steps = math.floor(min(lots, self.volume_max) / self.volume_step + _GRID_TOLERANCE)
        allowed = round(steps * self.volume_step, 8)
        return allowed if allowed >= self.volume_min else 0.0
