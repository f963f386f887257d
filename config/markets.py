"""Settings for what to forecast, when, and with which model."""

import os
import re
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from config.strategy import ChosenStrategy
from core.errors import BarcastError
from core.market.clock import DAY, ServerTime, from_datetime
from core.market.timeframes import Timeframe
from core.models.options import ForecastOptions
from strategies.parameters import Parameters, Session, parsed_by

MAX_MARKETS = 200

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = f"({'|'.join(_DAYS)})[a-z]*"


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context or Path()
    return (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path's own raises on an unknown user)


def _folder_if_there(name: str, info: ValidationInfo) -> str:
    """A model's folder is looked for beside the settings file. Anything else is a name."""
    folder = _beside_settings(Path(name), info)
    is_path = Path(name).name != name
    return str(folder) if (is_path and folder.is_dir()) or (folder / "model").is_dir() else name


ModelName = Annotated[str, Field(min_length=1), AfterValidator(_folder_if_there)]
LocalPath = Annotated[Path, AfterValidator(_beside_settings)]
TimeframeName = Annotated[Timeframe, parsed_by(Timeframe.parse)]

# `model: garch` is short for `model: {name: garch}`.
NAME_ALONE = BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value)


class Cron:
    """Five fields, as in Unix. Whatever APScheduler would read differently from Unix is refused."""

    def __init__(self, expression: str) -> None:
        from apscheduler.triggers.cron import CronTrigger

        self.expression = expression
        self._answered = (1, 0)  # the last time asked about, and the answer. A backtest asks at every bar.
        fields = expression.lower().split()
        if len(fields) != 5:
            raise BarcastError('needs five fields: minute, hour, day, month and weekday, as in "0 9 * * mon-fri"')
        minute, hour, day, month, weekday = fields
        if day != "*" and weekday != "*":
            raise BarcastError("give a day of the month or a weekday, not both: crons disagree on what both mean")
        try:
            # Server times count as if they were UTC. Without a zone the trigger would take the PC's.
            self._trigger = CronTrigger(
                minute=minute, hour=hour, day=day, month=month, day_of_week=_listed(weekday), timezone=UTC
            )
        except ValueError as error:
            raise BarcastError(f"is not a cron expression: {error}") from None
        if self._trigger.get_next_fire_time(None, datetime(2000, 1, 1, tzinfo=UTC)) is None:
            raise BarcastError("names a date that never comes")

    def __str__(self) -> str:
        return self.expression

    def first_from(self, time: ServerTime) -> ServerTime:
        """Return the first moment at or after `time` that the expression names."""
        asked, fires = self._answered
        if not asked <= time <= fires:
            fires = from_datetime(self._trigger.get_next_fire_time(None, datetime.fromtimestamp(time, UTC)))
            self._answered = time, fires
        return fires


def _listed(weekday: str) -> str:
    """Spell ranges out, since APScheduler refuses one that passes Sunday, such as sun-thu."""
    if weekday == "*":
        return weekday
    days = []
    for part in weekday.split(","):
        if not (named := re.fullmatch(f"{_DAY}(?:-{_DAY})?", part)):
            raise BarcastError("write weekdays as names, such as mon-fri: crons disagree on which day 0 and 1 are")
        first, last = _DAYS.index(named[1]), _DAYS.index(named[2] or named[1])
        days += [_DAYS[(first + ahead) % 7] for ahead in range((last - first) % 7 + 1)]
    return ",".join(days)


CronExpression = Annotated[Cron, parsed_by(Cron), PlainSerializer(str)]


class RetrainSettings(Parameters):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    cron: CronExpression = Field(description="When to retrain, by the broker's clock.")
    bars: int = Field(20_000, ge=1000, le=1_000_000, description="The newest bars to train and judge on.")
    held_out_bars: int = Field(500, ge=100, description="The newest of those, which only judge.")
    minutes: float = Field(20, gt=0, le=1440, description="The longest that training may take.")
    tau: float = Field(1, gt=0, le=1, description="How far to move from the old weights to the new. 1 replaces them.")

    @model_validator(mode="after")
    def _leaves_bars_to_train_on(self) -> Self:
        if 2 * self.held_out_bars > self.bars:
            raise ValueError("held_out_bars may be half of bars at most")
        return self


class ModelSettings(Parameters):
    name: ModelName = Field(description="A model's name, a hub id, or a folder.")
    members: tuple[ModelName, ...] = Field((), description="The models of a `blend`. The default is the shipped two.")
    tokenizer: ModelName | None = Field(None, description="A Kronos tokenizer, if the model does not bring its own.")
    lookback: int | None = Field(None, description="Bars that the model reads.")
    horizon: int | None = Field(None, description="Bars that it forecasts.")
    context: int | None = Field(None, description="Longest window that Kronos attends to.")
    paths: int = Field(ForecastOptions.paths, description="Paths that Kronos samples.")
    temperature: float = Field(ForecastOptions.temperature, description="Below 1 narrows the paths; 0 is greedy.")
    top_k: int = Field(ForecastOptions.top_k, description="Sample from this many likeliest tokens; 0 is all.")
    top_p: float = Field(ForecastOptions.top_p, description="Sample from this share of the probability.")
    seed: int = Field(ForecastOptions.seed, description="Mixed with the newest bar into each forecast's seed.")
    calibrate: bool = Field(True, description="False publishes the model's own forecast, however wrong its bands.")
    warm_up_forecasts: int = Field(100, ge=0, le=5000, description="Past forecasts that calibration starts from.")
    retrain: RetrainSettings | None = None

    @field_validator("lookback", "horizon", "context", "paths", "temperature", "top_k", "top_p", "seed")
    @classmethod
    def _within_limits(cls, value: Any, info: ValidationInfo) -> Any:
        try:
            ForecastOptions(**{str(info.field_name): value})
        except BarcastError as error:
            raise ValueError(str(error).removeprefix(f"{info.field_name} ")) from None
        return value

    @property
    def options(self) -> ForecastOptions:
        return ForecastOptions(**self.model_dump(include={option.name for option in fields(ForecastOptions)}))


class MarketSettings(Parameters):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    symbol: str = Field(min_length=1, max_length=64, description="The symbol, spelt as the broker spells it.")
    timeframe: TimeframeName = Field(description="One of MT5's 21, such as M15, H1 or D1.")
    trade: bool = Field(True, description="False only forecasts. One market at most may trade a symbol.")
    every: int = Field(1, ge=1, le=1000, description="Bars from one forecast to the next.")
    cron: CronExpression | None = Field(None, description="Forecast at these times of the broker's clock instead.")
    hours: Annotated[Session, parsed_by(Session.parse)] = Field(
        Session(), description="Open positions only between these times of the broker's clock."
    )
    model: Annotated[ModelSettings, NAME_ALONE] | None = Field(None, description="This market's own model.")
    strategy: ChosenStrategy | None = Field(None, description="This market's own strategy.")

    def __str__(self) -> str:
        return f"{self.symbol} {self.timeframe}"

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.cron and self.every > 1:
            raise ValueError("give `every` or `cron`, not both")
        opens = range(0, DAY, self.timeframe.seconds)
        if not self.cron and not any(self.hours.deadline(time, time + 1) for time in opens):
            raise ValueError(f"no {self.timeframe} bar opens within these hours. To trade at a time of day, use `cron`")
        return self


def _from_short_form(value: object) -> object:
    """`EURUSD H1` is short for `{symbol: EURUSD, timeframe: H1}`. A symbol may hold spaces."""
    if value is None:
        raise ValueError('this item is empty. Quote a symbol that starts with #, as in "#US500 H1"')
    if not isinstance(value, str):
        return value
    if not (parts := re.fullmatch(r"(.+?)[\s,]+(\w+)", value.strip())):
        raise ValueError(f'give a timeframe too, as in "{value} H1"')
    return {"symbol": parts[1], "timeframe": parts[2]}


ListedMarket = Annotated[MarketSettings, BeforeValidator(_from_short_form)]
