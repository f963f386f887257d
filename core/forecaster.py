"""The contract that every model keeps, and the ways to call a model for several forecasts at once.

A batch may change a forecast's rounding, never its draws. Each history in it must hold the model's `warm_up` bars, and
all must be of one timeframe.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

from core.arrays import Times
from core.errors import BarcastError
from core.market.bars import Bars, wall_clock
from core.market.clock import ServerTime, format_time
from core.market.hours import TradingHours
from core.market.timeframes import Timeframe
from core.models.forecast import Forecast
from core.models.options import ForecastOptions, OptionKeywords, Window
from core.models.threads import one_thread

if TYPE_CHECKING:
    from core.barfile.reader import Source

_HISTORY_KEPT = 1000  # bars, for a forecast's plot


class Forecaster(ABC):
    """A model. Its forecast depends on the bars and the options alone, never on earlier calls."""

    name: str
    trained_until: ServerTime | None = None  # the last bar that its weights may have seen, where that is known
    members: tuple["Forecaster", ...] = ()  # of a blend
    source: tuple[str, str | None] | None = None  # the arguments with which another process can load it
    batch_size = 1  # origins that `predict_many` is best given at once
    wants_all_cores = False
    fewest_bars = 16  # a default look-back shrinks to the bars at hand, but not below this

    @property
    def fingerprint(self) -> str:
        """Text that differs whenever the model's weights do."""
        return self.name

    @property
    def has_weights(self) -> bool:
        return self.fingerprint != self.name

    @property
    def is_dated(self) -> bool:
        """Whether `trained_until` tells the whole of what it may have seen."""
        return all(model.trained_until is not None or not model.has_weights for model in self.members or (self,))

    def saw(self, time: ServerTime) -> bool | None:
        """Whether it was trained on the bars up to `time`. None if its checkpoint does not say."""
        if self.members:
            answers = {member.saw(time) for member in self.members}
            return True if True in answers else None if None in answers else False
        if self.trained_until is None:
            return None if self.has_weights else False
        return time <= self.trained_until

    @abstractmethod
    def window(self, timeframe: Timeframe, options: ForecastOptions) -> Window:
        """Return the look-back and horizon that `options` ask for, with this model's defaults filled in."""

    @abstractmethod
    def predict(self, bars: Bars, times: Times, options: ForecastOptions) -> Forecast:
        """Forecast the bars that open at `times` from all of `bars`, which are already cut to the look-back."""

    def predict_many(
        self, windows: Sequence[Bars], times: Sequence[Times], options: Sequence[ForecastOptions]
    ) -> list[Forecast]:
        """`predict` for several origins, whose options differ in their seeds alone."""
        return [self.predict(*one) for one in zip(windows, times, options, strict=True)]

    def warm_up(self, timeframe: Timeframe, options: ForecastOptions) -> int:
        """Return how many closed bars a market needs before its forecasts are fit to trade on."""
        return self.window(timeframe, options).lookback

    def flops(self, timeframe: Timeframe, options: ForecastOptions) -> float:
        """Return the arithmetic of one forecast, or 0 if it is too little to matter."""
        return sum(member.flops(timeframe, options) for member in self.members)

    def forecast(
        self,
        bars: "Source",
        *,
        times: ArrayLike | None = None,
        calibrate: bool = False,
        **keywords: Unpack[OptionKeywords],
    ) -> Forecast:
        """Forecast the bars after `bars`, which may be anything that `read_bars` takes.

        Their `times` follow the symbol's trading hours unless given. With `calibrate` the result is that of
        `barcast forecast`, and its `own` is the model's own view.
        """
        if not isinstance(bars, Bars):
            from core.barfile import read_bars

            bars = read_bars(bars)
        given = None
        if times is not None:
            given = wall_clock(times, bars.zone)
            keywords.setdefault("horizon", len(given))
        options = ForecastOptions(**keywords)
        if calibrate:
            from core.calibration import calibrated_forecast

            return calibrated_forecast(self, bars, options, given, quick=True).after(bars[-_HISTORY_KEPT:])
        return self.forecast_with(bars, options, given).after(bars[-_HISTORY_KEPT:])

    def forecast_with(self, bars: Bars, options: ForecastOptions, times: Times | None = None) -> Forecast:
        """`forecast`, for callers that hold their options as a value."""
        lookback, horizon = self.window(bars.timeframe, options)
        if options.lookback is not None and len(bars) < lookback:
            raise BarcastError(
                f"The look-back is {lookback} bars, but there are only {len(bars)}. Lower it, or give more bars."
            )
        if options.lookback is None and len(bars) < min(lookback, self.fewest_bars):
            raise BarcastError(f"{self.name} needs at least {self.fewest_bars} bars, but there are {len(bars)}.")
        if times is None:
            times = TradingHours.learn(bars).times_after(bars.last_time, horizon)
        elif times.shape != (horizon,) or not (np.diff(times, prepend=bars.time[-1:]).astype(np.int64) > 0).all():
            raise BarcastError(f"times must be {horizon} rising bar times, all after the last bar.")
        with nullcontext() if self.wants_all_cores else one_thread():
            return self.predict(bars[-lookback:], times, options)

    def __repr__(self) -> str:
        members = f" of {' and '.join(member.name for member in self.members)}" if self.members else ""
        trained = "" if self.trained_until is None else f", trained up to {format_time(self.trained_until)[:10]}"
        return f"<Model {self.name}{members}{trained}>"


def predict_together(
    model: Forecaster, histories: Sequence[Bars], times: Sequence[Times], options: Sequence[ForecastOptions]
) -> list[Forecast]:
    """Show the model its look-back of each history."""
    lookback = model.window(histories[0].timeframe, options[0]).lookback
    with nullcontext() if model.wants_all_cores else one_thread():
        return model.predict_many([bars[-lookback:] for bars in histories], times, options)


def forecast_together(model: Forecaster, histories: Sequence[Bars], options: ForecastOptions) -> list[Forecast]:
    """Forecast as the engine does: at the times that each history's hours give, and seeded by its newest bar."""
    horizon = model.window(histories[0].timeframe, options).horizon
    times = [TradingHours.learn(bars).times_after(bars.last_time, horizon) for bars in histories]
    seeded = [options.seeded_by(bars.last_time, bars.close[-1]) for bars in histories]
    return predict_together(model, histories, times, seeded)


def forecast_origins(
    model: Forecaster, bars: Bars, origins: Sequence[int], options: ForecastOptions
) -> Iterator[Forecast]:
    """Forecast from the first `origin` bars, for each of `origins`."""
    size = model.batch_size
    for first in range(0, len(origins), size):
        known = [bars[:origin] for origin in origins[first : first + size]]
        # A batch always has the same shape, so that later bars change no earlier digit.
        yield from forecast_together(model, known + known[-1:] * (size - len(known)), options)[: len(known)]


def forecast_markets(
    model: Forecaster, histories: Sequence[Bars], options: ForecastOptions
) -> list[Forecast | Exception]:
    """Return each market's forecast, or its own error."""
    if model.batch_size > 1 and len(histories) > 1:
        with suppress(Exception):  # one by one, the market at fault will show
            return [*forecast_together(model, histories, options)]
    outcomes: list[Forecast | Exception] = []
    for bars in histories:
        try:
            outcomes += forecast_together(model, [bars], options)
        except Exception as error:
            outcomes.append(error)
    return outcomes
