"""The levels below which equity must not fall. Deposits and withdrawals move them, and so count as no result."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from core.servertime import DAY, MINUTE, ServerTime
from core.zones import ClockRule
from strategies.account import Account
from strategies.limits import DailyLoss, RiskLimits


class Floor(NamedTuple):
    equity: float
    name: str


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
    day_transfers: float = 0.0

    def after_transfers(self, total: float) -> "Marks":
        """Allow for deposits less withdrawals that now come to `total`."""
        moved = total - self.transfers
        names = ("peak_equity", "day_balance", "day_equity", "day_transfers")
        return replace(self, transfers=total, **{name: getattr(self, name) + moved for name in names})

    def in_new_day(self, start: ServerTime, now: ServerTime, account: Account, result_since_start: float) -> "Marks":
        """Work back to the reset, which may have passed while Barcast was not running."""
        balance, equity = account.balance - result_since_start, account.equity
        if now - start > MINUTE:  # no one saw the equity then, so take the most that it is likely to have been
            had_positions = bool(account.margin or result_since_start)
            equity = max(balance + self.last_floating * had_positions, balance, equity - result_since_start)
        return replace(self, day_start=start, day_balance=balance, day_equity=equity, day_transfers=0.0)

    def after_looking_at(self, account: Account) -> "Marks":
        floating = account.equity - account.balance
        if floating == self.last_floating and account.equity <= self.peak_equity:
            return self
        peak, day = max(self.peak_equity, account.equity), (self.day_start, self.day_balance, self.day_equity)
        return Marks(self.first_equity, peak, floating, self.transfers, *day, self.day_transfers)


def day_start(now: ServerTime, rule: DailyLoss, server_clock: ClockRule) -> ServerTime:
    """Return the latest reset at or before `now`."""
    if rule.clock is None:
        return now - (now - rule.reset) % DAY
    wall = rule.clock.from_utc(server_clock.to_utc(now))
    return int(server_clock.from_utc(rule.clock.to_utc(wall - (wall - rule.reset) % DAY)))


def floors(marks: Marks, limits: RiskLimits) -> list[Floor]:
    initial, found = limits.initial_capital or marks.first_equity, []
    if drawdown := limits.drawdown:
        level = max(marks.peak_equity - marks.transfers, initial) if drawdown.trailing else initial
        found.append(Floor(level * (1 - drawdown.percent / 100) + marks.transfers, "drawdown"))
    if daily := limits.daily_loss:
        levels = {"balance": marks.day_balance, "equity": marks.day_equity}
        level = levels.get(daily.level, max(levels.values()))
        base = level - marks.day_transfers if daily.of == "day" else initial
        found.append(Floor(level - base * daily.percent / 100, "daily_loss"))
    return found
