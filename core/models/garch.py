"""GARCH(1,1) with Student's t and its own residuals as the shocks. H: horizon, Q: levels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from arch import arch_model
from scipy.signal import lfilter

from core.arrays import Floats, Times
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.timeframes import Timeframe
from core.models.baselines import forecast_from_returns, log_returns
from core.models.forecast import LEVELS, Forecast
from core.models.options import ForecastOptions, Window, paper_window

_LOOKBACK = 2304  # 2,016 returns to fit on, and up to 288 since the last fit
_SIMULATED_PATHS = 8192
_FITS_KEPT = 512  # one for each market, and to spare


@dataclass(frozen=True, eq=False)
class _Fit:
    """In units of `scale`, because the optimiser fails on numbers as small as FX returns."""

    scale: float
    drift: float
    omega: float
    alpha: float
    beta: float
    residuals: Floats  # standardised, around zero

    def next_variance(self, returns: Floats) -> float:
        shocks = self.omega + self.alpha * (returns / self.scale - self.drift) ** 2
        return float(lfilter([1], [1, -self.beta], shocks, zi=[self.beta])[0][-1])

    def deviations(self, next_variance: float, horizon: int) -> Floats:
        """Return the deviation of the summed returns up to each step. [H]."""
        decay = (self.alpha + self.beta) ** np.arange(horizon)
        variances: Floats = next_variance * decay + self.omega * (np.cumsum(decay) - decay)
        return np.sqrt(np.cumsum(variances))


class Garch(Forecaster):
    name = "garch"
    fewest_bars = 64

    def window(self, timeframe: Timeframe, options: ForecastOptions) -> Window:
        if options.lookback is not None and options.lookback < self.fewest_bars:
            raise BarcastError(f"garch needs a look-back of at least {self.fewest_bars} bars.")
        return Window(options.lookback or _LOOKBACK, options.horizon or paper_window(timeframe).horizon)

    def warm_up(self, timeframe: Timeframe, options: ForecastOptions) -> int:
        return options.lookback or 256

    def predict(self, bars: Bars, times: Times, options: ForecastOptions) -> Forecast:
        returns, horizon = log_returns(bars), len(times)
        if not returns.any():
            return forecast_from_returns(self.name, bars, times, np.zeros(horizon), np.zeros((horizon, len(LEVELS))))
        sample = returns[_fitting_rows(bars, options.lookback or _LOOKBACK)]
        fit = _fit((sample if sample.any() else returns).tobytes())
        drift = np.cumsum(np.full(horizon, fit.scale * fit.drift))
        deviations = fit.scale * fit.deviations(fit.next_variance(returns), horizon)
        quantiles = drift[:, None] + deviations[:, None] * _standard_quantiles(fit, horizon)
        return forecast_from_returns(self.name, bars, times, drift, quantiles)


def _fitting_rows(bars: Bars, lookback: int) -> slice:
    """Choose returns that end on a calendar boundary.

    Successive bars then share one fit, yet a forecast depends on its bars alone and not on when the program started.
    """
    period = (1 << (len(bars) // 8).bit_length() - 1) * bars.timeframe.seconds
    end = int(np.searchsorted(bars.seconds[1:], bars.last_time // period * period, side="right"))
    return slice(max(0, end - lookback * 7 // 8 + 1), end)


@lru_cache(_FITS_KEPT)
def _fit(sample: bytes) -> _Fit:
    returns = np.frombuffer(sample)
    scale = float(np.sqrt(np.mean(returns**2)))
    result = arch_model(returns / scale, dist="t", rescale=False).fit(disp="off", show_warning=False)
    _, omega, alpha, beta, _ = result.params
    # On quiet, gappy series the optimiser can stop outside its bounds, where variances explode.
    alpha, beta = np.array([alpha, beta]) / max(1.0, alpha + beta)
    residuals = np.asarray(result.std_resid)
    return _Fit(scale, float(returns.mean()) / scale, omega, alpha, beta, residuals - residuals.mean())


@lru_cache(_FITS_KEPT)
def _standard_quantiles(fit: _Fit, horizon: int) -> Floats:
    """Simulate from average variance, and give each step's quantiles in units of its deviation. [H, Q]."""
    random = np.random.default_rng(0)
    evenly_drawn = np.sort(fit.residuals)[np.arange(_SIMULATED_PATHS) * len(fit.residuals) // _SIMULATED_PATHS]
    variance, total = np.ones(_SIMULATED_PATHS), np.zeros(_SIMULATED_PATHS)
    quantiles = np.empty((horizon, len(LEVELS)))
    for step in range(horizon):
        shocks = np.sqrt(variance) * random.permutation(evenly_drawn)
        total += shocks
        variance = fit.omega + fit.alpha * shocks**2 + fit.beta * variance
        quantiles[step] = np.quantile(total, LEVELS)
    return quantiles / fit.deviations(1.0, horizon)[:, None]
