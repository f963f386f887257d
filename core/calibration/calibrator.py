"""Corrects one market's forecasts by what came of the earlier ones. All is in log returns from the last close.

H: horizon, K: models, Q: levels, F: the numbers that a forecast leaves for each step to be judged by.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from core.arrays import Floats, Ints
from core.calibration.learners import BAND_80, BANDS, NORMAL, Drift, Mix, Widths
from core.errors import BarcastError
from core.market.bars import Bars
from core.market.clock import ServerTime
from core.models.baselines import log_returns
from core.models.forecast import Evidence, Forecast

LONGEST_HORIZON = 256  # what waits for its outcome grows with the square of this
REFERENCE_BARS = 256

_LEVEL_MEMORY = 2000
_MOST_DEVIATIONS = 4.0  # one wild forecast or one crash earns no more than this
_WIDEST_LOG_RATIO = np.log(8.0)  # of a model's spread to the reference's
_NORMAL_SQUARED = NORMAL @ NORMAL


def check_horizon(horizon: int) -> None:
    if horizon > LONGEST_HORIZON:
        raise BarcastError(
            f"Forecasts are calibrated up to {LONGEST_HORIZON} bars ahead. Shorten the horizon, or do not calibrate."
        )


class Pending(NamedTuple):
    """A forecast that some of the outcomes have not come for."""

    origin: ServerTime  # the last bar that it knew
    rows: Floats  # [H, F]: sample weight, deviation, K expected moves, Q published quantiles, (1 + K) Q spreads


@dataclass
class CalibratorState:
    """All that a calibrator has learned."""

    widths: Widths
    mix: Mix
    drift: Drift
    log_levels: Floats  # [H, K], by how much each model's spread usually falls short of the reference's
    forecasts: int = 0
    last_origin: ServerTime = 0
    seen_until: ServerTime = 0
    earns_after: ServerTime = 0  # the models may have been trained on outcomes up to here
    pending: list[Pending] = field(default_factory=list)

    @classmethod
    def empty(cls, horizon: int, models: int, earns_after: ServerTime) -> "CalibratorState":
        check_horizon(horizon)
        learners = (Widths.untaught(horizon), Mix.untaught(horizon, models), Drift.untaught(horizon, models))
        return cls(*learners, np.zeros((horizon, models)), earns_after=earns_after, seen_until=-(1 << 62))


class Calibrator:
    """Untaught, it publishes the random walk. A model earns its say over the spread and over the direction."""

    def __init__(self, state: CalibratorState) -> None:
        self.state = state
        self._horizon, self._models = state.log_levels.shape
        self._steps = np.arange(1, self._horizon + 1)
        self._farthest_first = list(reversed(range(self._horizon)))

    def calibrate(self, bars: Bars, own: Forecast) -> Forecast:
        """Learn from `bars`, then correct `own`, the forecast that follows them. Call it once for a bar, in order."""
        if not own.is_finite:
            return own
        last = own.last_close
        parts = np.stack([part.quantiles for part in own.members or (own,)], axis=1)
        quantiles = last * np.exp(self.correct(bars, np.log(np.maximum(parts / last, 1e-9))))
        return corrected(own, quantiles, self.evidence)

    def correct(self, bars: Bars, returns: Floats) -> Floats:
        """`calibrate` on the models' quantiles of the log return. [H, K, Q] -> [H, Q]."""
        state = self.state
        recent = log_returns(bars[-REFERENCE_BARS:])
        self._learn_from(bars)
        reference = np.sqrt(max(recent @ recent / len(recent), 1e-18) * self._steps)  # [H]
        medians = returns[:, :, BANDS]
        spreads = self._levelled((returns - medians[:, :, None]) / reference[:, None, None])
        mixed = (state.mix.weights[:, None, :] @ spreads)[:, 0]
        spread = state.widths.apply(mixed)
        # From here on the unit is the published deviation, so that calm and wild times teach alike.
        unit = np.maximum(_deviation(spread), 0.05)[:, None]
        deviation = unit * reference[:, None]
        expected = np.minimum(np.maximum(medians / deviation, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
        published = spread / unit + (state.drift.earned * expected).sum(axis=1, keepdims=True)

        times = bars.seconds.data
        spacing = len(times) - (bisect_right(times, state.last_origin) if state.forecasts else 0)
        sample_weight = np.minimum(spacing / self._steps, 1)[:, None]
        offered = spreads * (np.exp(state.widths.log_factors[:, BAND_80, None]) / unit)[:, :, None]
        rows = np.concatenate([sample_weight, deviation, expected, published, offered.reshape(len(unit), -1)], axis=1)
        if spacing:  # a bar may be forecast again after a crash
            state.pending.append(Pending(times[-1], rows))
            state.forecasts, state.last_origin = state.forecasts + 1, times[-1]
        return np.asarray(published * deviation)

    def forget_direction(self, earns_after: ServerTime) -> None:
        """Start the models' record on direction afresh, as new weights must."""
        self.state.drift, self.state.earns_after = Drift.untaught(self._horizon, self._models), earns_after

    @property
    def evidence(self) -> Evidence:
        """The record at the end of the horizon."""
        state = self.state
        return Evidence(
            outcomes=int(state.drift.outcomes[-1, 0]),
            coverage_80=float(state.widths.covered_80[-1]),
            spread_weights=tuple(state.mix.weights[-1, 1:].tolist()),
            direction_t=max(state.drift.t[-1].tolist()),
        )

    def _levelled(self, spreads: Floats) -> Floats:
        """Bring each model's usual width to the reference's, which goes first. [H, K, Q] -> [H, 1 + K, Q]."""
        state, widths = self.state, _deviation(spreads)
        has_width = widths > 1e-9  # greedy sampling gives none, and then the model has nothing to say of the spread
        log_widths = np.log(np.where(has_width, widths, 1))
        state.log_levels += has_width * (-log_widths - state.log_levels) / min(state.forecasts + 1, _LEVEL_MEMORY)
        wanted = np.minimum(np.maximum(log_widths + state.log_levels, -_WIDEST_LOG_RATIO), _WIDEST_LOG_RATIO)
        levelled = np.empty((self._horizon, 1 + self._models, len(NORMAL)))
        levelled[:] = NORMAL
        np.multiply(spreads, np.exp(wanted - log_widths)[:, :, None], out=levelled[:, 1:], where=has_width[:, :, None])
        return levelled

    def _learn_from(self, bars: Bars) -> None:
        """Judge each waiting forecast at the steps whose bars are new. Each step's outcomes are taken in order."""
        state, count, times = self.state, len(bars), bars.seconds.data
        first_new = bisect_right(times, state.seen_until)
        origins = bars.seconds.searchsorted([pending.origin for pending in state.pending]).tolist()
        batch: list[tuple[Pending, int, range]] = []
        waiting = []
        for pending, origin in zip(state.pending, origins, strict=True):
            if origin >= count or times[origin] != pending.origin:
                continue  # its bar has left the window, or the broker's history
            steps = range(max(first_new - origin - 1, 0), min(count - origin - 1, self._horizon))
            if batch and steps.stop > batch[-1][2].start:
                self._judge(batch, bars)
                batch = []
            if steps:
                batch.append((pending, origin, steps))
            if steps.stop < self._horizon:
                waiting.append(pending)
        if batch:
            self._judge(batch, bars)
        state.pending, state.seen_until = waiting, times[-1]

    def _judge(self, batch: list[tuple[Pending, int, range]], bars: Bars) -> None:
        state, levels = self.state, len(NORMAL)
        rows = np.concatenate([pending.rows[steps.start : steps.stop] for pending, _, steps in batch])
        cells: Ints = np.array([(step, origin) for _, origin, steps in batch for step in steps])
        steps, origins, sample_weight = cells[:, 0], cells[:, 1], rows[:, 0]
        outcomes = np.log(np.maximum(bars.close[origins + steps + 1] / bars.close[origins], 1e-9)) / rows[:, 1]
        expected, rest = rows[:, 2 : 2 + self._models], rows[:, 2 + self._models :]
        published, spreads = rest[:, :levels], rest[:, levels:].reshape(len(rows), -1, levels)
        # Bar by bar, each step has one new outcome, the farthest first. A slice is quicker to index with.
        taught = slice(None, None, -1) if steps.tolist() == self._farthest_first else steps
        state.widths.learn(taught, sample_weight, published, outcomes)
        state.mix.learn(taught, sample_weight, spreads, published, outcomes)
        bounded = np.minimum(np.maximum(outcomes, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
        is_unseen = bars.seconds[origins] >= state.earns_after
        state.drift.learn(taught, sample_weight * is_unseen, expected, bounded)


def corrected(own: Forecast, quantiles: Floats, evidence: Evidence) -> Forecast:
    """Return the forecast that is published in the place of a model's `own`. quantiles: [H, Q] of the close."""
    median = quantiles[:, BANDS, None]
    return Forecast(
        own.model, own.lookback, own.last_close, own.times, ("close",), median, quantiles, own=own, evidence=evidence
    )


def _deviation(spreads: Floats) -> Floats:
    """Return the deviation of the Gaussian that is as wide on average. [..., Q] -> [...]."""
    return np.asarray(spreads @ NORMAL / _NORMAL_SQUARED)
