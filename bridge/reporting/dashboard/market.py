"""One market's bars, fills and decisions, and its forecasts against what happened. N: forecasts, Q: levels."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from bridge.journal import Journal, views
from bridge.journal.database import FORECASTS_KEPT
from bridge.journal.views import DecisionOutcome
from bridge.reporting.dashboard.subject import Subject
from config.markets import MarketSettings
from core.arrays import Flags, Floats, Ints
from core.calibration.calibrator import REFERENCE_BARS
from core.evaluation.scores import Estimate, Resampler, crps, inside_80
from core.market.bars import Bars
from core.market.clock import ServerTime
from core.models.baselines import RandomWalk
from core.models.forecast import LEVELS, Forecast
from core.models.options import ForecastOptions
from strategies.account import Fill, Position

ROLLING = 100  # forecasts
FEWEST = 30  # forecasts for a score, and bars for the random walk's spread
MOST_CANDLES = 1000

_MOST_BARS = 5 * FORECASTS_KEPT + REFERENCE_BARS  # a market may forecast less often than at each bar
_MOST_FILLS = 2000
_DECISIONS_SHOWN = 12
_NEVER = 1 << 62

_resampler = lru_cache(8)(partial(Resampler, most_groups=100))  # each takes 0.8 MB, and some 20 ms to draw


@dataclass(frozen=True, eq=False)
class TrackRecord:
    bars: Bars
    ahead: int
    origins: Ints  # [N], the index of the newest bar that each forecast knew
    quantiles: Floats  # [N, Q], of the close `ahead` bars later

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def targets(self) -> Ints:
        return self.origins + self.ahead

    @property
    def is_inside(self) -> Flags:
        return inside_80(self.quantiles, self.bars.close[self.targets])

    @cached_property
    def coverage(self) -> Estimate | None:
        return self._estimate(self.is_inside.astype(float), np.ones(len(self)))

    @cached_property
    def skill(self) -> Estimate | None:
        """The share by which the CRPS is below the random walk's."""
        ours, walks = self._losses
        return self._estimate(walks - ours, walks)

    @property
    def rolling_coverage(self) -> Floats:
        """For the last so many of the forecasts: those with enough before them."""
        return _rolling(self.is_inside.astype(float), np.ones(len(self)))

    @property
    def rolling_skill(self) -> Floats:
        ours, walks = self._losses
        return _rolling(walks - ours, walks)

    @cached_property
    def _losses(self) -> tuple[Floats, Floats]:
        """Ours and the random walk's, as `evaluate` takes them: on log returns, which need prices above zero."""
        is_judged, close = self.origins >= FEWEST, self.bars.close
        origins, quantiles = self.origins[is_judged], self.quantiles[is_judged]
        if not len(origins) or min(close.min(), quantiles.min()) <= 0:
            return np.empty(0), np.empty(0)
        walk, times, options = RandomWalk(), self.bars.time[: self.ahead], ForecastOptions()
        known = (self.bars[max(0, origin + 1 - REFERENCE_BARS) : origin + 1] for origin in origins.tolist())
        walks = np.array([walk.predict(bars, times, options).quantiles[-1] for bars in known])
        outcomes = np.log(close[origins + self.ahead])
        return crps(np.log(quantiles), outcomes), crps(np.log(walks), outcomes)

    def _estimate(self, above: Floats, below: Floats) -> Estimate | None:
        if len(above) < max(FEWEST, 10 * self.ahead) or not below.all():  # overlapping outcomes count for less
            return None
        return _resampler(len(above), self.ahead).ratio(above, below)


def read_record(journal: Journal, bars: Bars, model: str, ahead: int) -> TrackRecord:
    """Return those of the model's latest forecasts whose outcome is among `bars`."""
    size = 8 * len(LEVELS)
    step = slice((ahead - 1) * size, ahead * size)
    rows = views.forecast_slices(
        journal, bars.symbol, bars.timeframe, model, int(bars.seconds[0]), step, FORECASTS_KEPT
    )
    origins = bars.seconds.searchsorted(np.array([time for time, _ in rows], np.int64))
    quantiles = np.frombuffer(b"".join(blob for _, blob in rows), "<f8").reshape(-1, len(LEVELS))
    is_known = (origins + ahead < len(bars)) & np.isfinite(quantiles).all(axis=1)
    return TrackRecord(bars, ahead, origins[is_known], quantiles[is_known])


def _rolling(above: Floats, below: Floats) -> Floats:
    if len(above) < FEWEST:
        return np.empty(0)
    top, bottom = (np.convolve(terms, np.ones(ROLLING))[FEWEST - 1 : len(terms)] for terms in (above, below))
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0), np.float64)


@dataclass(frozen=True)
class Choice:
    """What the viewer has asked to see."""

    candles: int = 96
    is_to_horizon: bool = False  # judge the forecasts at their last bar, not their first
    bar_time: ServerTime | None = None  # of an earlier forecast
    before: int | None = None  # the sequence that the list of decisions stops short of


@dataclass(frozen=True)
class MarketView:
    choice: Choice
    bars: Bars | None = None
    forecast: Forecast | None = None
    is_earlier: bool = False  # than the latest forecast
    record: TrackRecord | None = None
    fills: tuple[Fill, ...] = ()
    held: tuple[Position, ...] = ()
    decisions: tuple[DecisionOutcome, ...] = ()
    has_older: bool = False
    is_replay: bool = False


def read_market(subject: Subject, market: MarketSettings, choice: Choice) -> MarketView:
    symbol, timeframe = market.symbol, market.timeframe
    with subject.journal() as journal:
        if journal is None:
            return MarketView(choice)
        # The signal is read first, so that the bars are never behind its forecast.
        signal = journal.last_signal(symbol, timeframe)
        if (bars := journal.latest_bars(symbol, timeframe, _MOST_BARS)) is None:
            return MarketView(choice)
        latest = journal.forecast_behind(signal) if signal else None
        earlier = None
        if signal and choice.bar_time and bars.seconds[0] <= choice.bar_time < signal.bar_time:
            earlier = journal.forecast_behind(replace(signal, bar_time=choice.bar_time))
        health = subject.health(journal)
        shown = int(bars.seconds.searchsorted(choice.bar_time or _NEVER)) if earlier else len(bars)
        since, until = bars.seconds[max(0, shown - choice.candles)], _NEVER
        if earlier:
            until = timeframe.close_time(int(earlier.times[-1].astype(int)))
        ahead = latest.horizon if latest and choice.is_to_horizon else 1
        before, now = choice.before or _NEVER, (health and health.server_time) or 0
        decisions = views.decisions(journal, symbol, timeframe, before, int(bars.seconds[0]), now, _DECISIONS_SHOWN + 1)
        return MarketView(
            choice,
            bars,
            forecast=earlier or latest,
            is_earlier=earlier is not None,
            record=read_record(journal, bars, latest.model, ahead) if latest else None,
            fills=tuple(views.fills_between(journal, symbol, int(since), until, _MOST_FILLS)),
            held=tuple(health.account.held(symbol)) if health and health.account and not earlier else (),
            decisions=tuple(decisions[:_DECISIONS_SHOWN]),
            has_older=len(decisions) > _DECISIONS_SHOWN,
            is_replay=subject.is_replay,
        )
