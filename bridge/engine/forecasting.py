"""A market's forecasts: its model, and the calibrator that corrects it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from types import TracebackType
from typing import NamedTuple, Protocol

from bridge.journal import Journal
from bridge.journal.calibration import CalibrationStore, StoredCalibrator
from config.markets import MarketSettings, ModelSettings
from core.calibration import Calibrator, new_calibrator
from core.calibration.calibrator import CalibratorState
from core.calibration.warming import calibrated_lookback, learn_from_history, origins_to_learn_from, warm_up_reach
from core.forecaster import Forecaster, forecast_markets
from core.market.bars import Bars
from core.market.clock import ServerTime
from core.market.hours import bars_to_learn_from
from core.market.timeframes import Timeframe
from core.models.forecast import Forecast
from core.models.options import ForecastOptions


class Recorded(Protocol):
    """Forecasts that were made beforehand."""

    def after(self, bars: Bars) -> Forecast: ...


@dataclass
class _WarmUp:
    bars: Bars
    origins: list[int]  # how many of them each remaining forecast sees


class _Attempt(NamedTuple):
    bar_time: ServerTime
    made: Forecast | Exception
    traceback: TracebackType | None  # the error's as it first was, since it would grow with every raise


def calibration_store(
    market: MarketSettings, chosen: ModelSettings, model: Forecaster, journal: Journal
) -> CalibrationStore:
    window = model.window(market.timeframe, chosen.options)
    sampling = chosen.model_dump_json(include={"context", "paths", "temperature", "top_k", "top_p"})
    return CalibrationStore(journal, market.symbol, market.timeframe, f"{model.fingerprint} {tuple(window)} {sampling}")


def bars_read(market: MarketSettings, chosen: ModelSettings, model: Forecaster) -> int:
    """Return how far back a market's forecasts, and those of its warm-up, can reach."""
    horizon = model.window(market.timeframe, chosen.options).horizon
    reach = warm_up_reach(horizon, chosen.warm_up_forecasts) + horizon if chosen.calibrate else 0
    return (
        max(calibrated_lookback(model, market.timeframe, chosen.options), bars_to_learn_from(market.timeframe)) + reach
    )


class Forecasting:
    """Given `recorded` forecasts, which are calibrated already if they are to be, it only hands those on."""

    def __init__(
        self,
        market: MarketSettings,
        chosen: ModelSettings,
        model: Forecaster,
        journal: Journal,
        recorded: Recorded | None = None,
    ) -> None:
        self.model, self.chosen, self._options, self._timeframe = model, chosen, chosen.options, market.timeframe
        self._recorded = recorded
        self._store = calibration_store(market, chosen, model, journal) if chosen.calibrate and not recorded else None
        self._stored = self._store.load() if self._store else None
        self._is_unsaved = False
        self._plan: _WarmUp | None = None
        self._latest: _Attempt | None = None
        journal.before_commit(self._save)

    @property
    def warm_up_left(self) -> int:
        return len(self._plan.origins) if self._plan else 0

    def warm_up(self, bars: Bars, until: float) -> bool:
        """Teach the calibrator from history until `time.perf_counter` passes `until`. Return whether it is done."""
        if self._store is None or (self._stored and self._stored.is_warm):
            return True
        self._stored = stored = self._stored or StoredCalibrator(
            new_calibrator(self.model, self._timeframe, self._options, bars.last_time).state
        )
        self._plan = plan = self._plan or _WarmUp(bars, self._origins_left(bars, stored.state))
        size, self._is_unsaved = self.model.batch_size, True
        while plan.origins and time.perf_counter() < until:
            batch, plan.origins = plan.origins[:size], plan.origins[size:]
            learn_from_history(Calibrator(stored.state), self.model, plan.bars, batch, self._options)
        stored.is_warm = not plan.origins
        return stored.is_warm

    @staticmethod
    def run_models(due: Iterable[tuple["Forecasting", Bars]]) -> None:
        """Make the forecasts that follow each market's bars, in one batch where the markets have the same to ask.

        A model runs once for each bar, however often the signal has to be tried.
        """
        batches: dict[tuple[int, ForecastOptions, Timeframe], dict[Forecasting, Bars]] = {}
        for one, bars in due:
            if one._recorded is None and (one._latest is None or one._latest.bar_time != bars.last_time):
                batches.setdefault((id(one.model), one._options, one._timeframe), {})[one] = bars
        for batch in batches.values():
            first = next(iter(batch))
            outcomes = forecast_markets(first.model, list(batch.values()), first._options)
            for (one, bars), own in zip(batch.items(), outcomes, strict=True):
                made = one._calibrated(bars, own)
                one._latest = _Attempt(bars.last_time, made, getattr(made, "__traceback__", None))

    def forecast(self, bars: Bars) -> Forecast:
        """Return what `run_models` made of `bars`, or raise what went wrong."""
        if self._recorded:
            return self._recorded.after(bars)
        assert self._latest and self._latest.bar_time == bars.last_time
        if isinstance(made := self._latest.made, Exception):
            raise made.with_traceback(self._latest.traceback)
        return made

    def retrained(self, model: Forecaster) -> None:
        """Use other weights. What the old ones earned on direction is not theirs."""
        self.model = model
        if self._stored:
            Calibrator(self._stored.state).forget_direction(
                max(model.trained_until or 0, self._stored.state.last_origin + 1)
            )
            self._is_unsaved = True

    def _origins_left(self, bars: Bars, state: CalibratorState) -> list[int]:
        origins = origins_to_learn_from(self.model, bars, self._options, self.chosen.warm_up_forecasts)
        return [origin for origin in origins if not state.forecasts or bars.seconds[origin - 1] > state.last_origin]

    def _calibrated(self, bars: Bars, own: Forecast | Exception) -> Forecast | Exception:
        if self._stored is None or isinstance(own, Exception):
            return own
        self._is_unsaved = True
        try:
            return Calibrator(self._stored.state).calibrate(bars, own)
        except Exception as error:
            return error

    def _save(self) -> None:
        if self._store and self._stored and self._is_unsaved:
            self._store.save(self._stored)
            self._is_unsaved = False
