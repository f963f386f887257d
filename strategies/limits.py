"""The user's risk limits."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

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
    min_stop_ranges: float = Field(1.5, ge=0.5, le=100, description="Nearest stop, in average bar ranges.")
    min_stop_spreads: float = Field(4, ge=2, le=1000, description="Nearest stop, in spreads.")
    daily_loss: Annotated[DailyLoss, _PERCENT_ALONE] | None = None
    drawdown: Annotated[Drawdown, _PERCENT_ALONE] | None = None
    initial_capital: float | None = Field(None, gt=0, description="The default is the equity at the first start.")
