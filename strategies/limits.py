"""The user's risk limits. The daily loss limit and the maximum drawdown become floors under the equity."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from core.market.clock import DAY, MINUTE, ClockRule, ServerTime
from strategies.account import Account
from strategies.parameters import ClockName, Parameters, Percent, TimeOfDay

# `daily_loss: 5` is short for `daily_loss: {percent: 5}`.
_PERCENT_ALONE = BeforeValidator(lambda value: {"percent": value} if isinstance(value, str | int | float) else value)


class DailyLoss(Parameters):
    percent: Percent = Field(gt=0, lt=100, description="How far equity may fall below the day's opening level.")
    of: Literal["day", "initial"] = Field("day", description="A percent of that level, or of the initial capital.")
    level: Literal["balance", "equity", "higher"] = Field("higher", description="What is read at the reset.")
    reset: TimeOfDay = Field(0, description="When the day starts.")
    clock: ClockName | None = Field(None, description="The clock of the reset. The default is the broker's.")
    resume_at_reset: bool = Field(False, description="Trade again on the next day, without `barcast resume`.")


class Drawdown(Parameters):
    percent: Percent = Field(gt=0, lt=100, description="How far equity may fall below the initial capital.")
    trailing: bool = Field(False, description="Measure from the highest equity so far instead.")


class RiskLimits(Parameters):
    risk_per_trade_percent: Percent = Field(0.5, gt=0, le=10, description="Share of equity lost at a trade's stop.")
    max_lots: float | None = Field(None, gt=0, description="Largest position, in lots.")
    max_open_positions: int | None = Field(None, ge=1, description="Most symbols held at once.")
    max_margin_percent: Percent = Field(50, gt=0, le=100, description="Share of equity that margin may take.")
    max_exposure_percent: Percent | None = Field(None, gt=0, description="Net amount of any one currency, to equity.")
    max_spread_points: float | None = Field(None, gt=0, description="Widest spread to open at.")
    max_entries_per_hour: int = Field(120, ge=1, description="Most positions opened in any hour.")
    cooldown_bars: int = Field(1, ge=0, le=1000, description="Signals that open nothing after a stop.")
    flat_before_weekend: TimeOfDay | None = Field(None, description="Close on Friday, unless it trades at weekends.")
    min_stop_ranges: float = Field(1.5, ge=0.5, le=100, description="Nearest stop-loss, in ATRs of 20 bars.")
    min_stop_spreads: float = Field(4, ge=2, le=1000, description="Nearest stop-loss, in spreads.")
    daily_loss: Annotated[DailyLoss, _PERCENT_ALONE] | None = None
    drawdown: Annotated[Drawdown, _PERCENT_ALONE] | None = None
    initial_capital: float | None = Field(None, gt=0, description="The default is the equity at the first start.")


class Floor(NamedTuple):
    equity: float
    name: str

    def breach(self, account: Account) -> str:
        """Say that the account has reached this floor, or return "". A fall that no deal explains is a withdrawal."""
        if self.equity <= 0 or account.equity - min(account.unexplained, 0) > self.equity:
            return ""
        return f"equity of {account.equity:,.2f} reached the {self.name} floor of {self.equity:,.2f}"


@dataclass(frozen=True, slots=True)
class Marks:
    """What the floors are measured from. The peak and the day's levels have moved with the `transfers` since then."""

    first_equity: float
    peak_equity: float
    last_floating: float  # equity less balance, at the last look
    transfers: float = 0.0
    day_start: ServerTime = 0
    day_balance: float = 0.0
    day_equity: float = 0.0
    capital: float | None = None  # the initial capital, once a transfer has been allowed for

    def initial(self, limits: RiskLimits) -> float:
        return (limits.initial_capital or self.first_equity) if self.capital is None else self.capital

    def after_transfer(self, amount: float, before: Account, limits: RiskLimits) -> "Marks":
        """Allow for a deposit, or a withdrawal if `amount` is negative. `before` is the account just before it."""
        initial, equity = self.initial(limits), before.equity
        capital = _moved(initial, amount, equity, profit=max(before.balance, equity) - initial)
        if limits.initial_capital and amount > 0:  # a deposit up to the stated capital only funds it
            capital = max(initial, min(capital, equity + amount))

        def day_level(level: float) -> float:
            if amount < 0 and level > equity and limits.daily_loss and limits.daily_loss.of == "initial" and initial:
                return (
                    equity + amount + (level - equity) * capital / initial
                )  # the day's loss shrinks as its limit does
            return _moved(level, amount, equity, profit=equity - level)

        return replace(
            self,
            capital=capital,
            transfers=self.transfers + amount,
            peak_equity=_moved(self.peak_equity, amount, equity, profit=0.0),
            day_balance=day_level(self.day_balance),
            day_equity=day_level(self.day_equity),
        )

    def in_new_day(self, start: ServerTime, now: ServerTime, account: Account, result_since_start: float) -> "Marks":
        """Work back to the reset, which may have passed while Barcast was not running."""
        balance, equity = account.balance - result_since_start, account.equity
        if now - start > MINUTE:  # no one saw the equity then, so take the most that it is likely to have been
            had_positions = bool(account.margin or result_since_start)
            equity = max(balance + self.last_floating * had_positions, balance, equity - result_since_start)
        return replace(self, day_start=start, day_balance=balance, day_equity=equity)

    def after_looking_at(self, account: Account) -> "Marks":
        floating = account.equity - account.balance
        if floating == self.last_floating and account.equity <= self.peak_equity:
            return self
        peak, day = max(self.peak_equity, account.equity), (self.day_start, self.day_balance, self.day_equity)
        return Marks(self.first_equity, peak, floating, self.transfers, *day, self.capital)


def _moved(level: float, amount: float, equity: float, profit: float) -> float:
    """A deposit adds to a level. A withdrawal is a payout of `profit` first, and the rest shrinks it in proportion."""
    if amount > 0:
        return level + amount
    payout = min(-amount, max(profit, 0.0))
    if payout == -amount:
        return level
    return level * (equity + amount) / (equity - payout) if equity + amount > 0 else 0.0


def day_start(now: ServerTime, rule: DailyLoss, server_clock: ClockRule) -> ServerTime:
    """Return the latest reset at or before `now`."""
    if rule.clock is None:
        return now - (now - rule.reset) % DAY
    wall = rule.clock.from_utc(server_clock.to_utc(now))
    return int(server_clock.from_utc(rule.clock.to_utc(wall - (wall - rule.reset) % DAY)))


def floors(marks: Marks, limits: RiskLimits) -> list[Floor]:
    initial, found = marks.initial(limits), []
    if drawdown := limits.drawdown:
        level = max(marks.peak_equity, initial) if drawdown.trailing else initial
        found.append(Floor(level * (1 - drawdown.percent / 100), "drawdown"))
    if daily := limits.daily_loss:
        levels = {"balance": marks.day_balance, "equity": marks.day_equity}
        level = levels.get(daily.level, max(levels.values()))
        base = level if daily.of == "day" else initial
        found.append(Floor(level - base * daily.percent / 100, "daily_loss"))
    return found
