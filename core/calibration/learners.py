"""Three small learners, each with its own numbers for every step of the horizon.

All take the rows `steps` that have just met their outcomes. Neighbouring forecasts of a far step share most of
their outcome, so a row's `sample_weight` is the share of one independent outcome that it counts as.

R: rows, H: horizon, K: models, Q: levels, J: central bands, widest first.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from core.arrays import Floats, Ints
from core.models.forecast import LEVELS

Steps: TypeAlias = Ints | slice

NORMAL = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
BANDS = len(LEVELS) // 2
BAND_80 = LEVELS.index(0.1)

_LEVELS = np.array(LEVELS)
_DENSITY = np.exp(-(NORMAL**2) / 2) / np.sqrt(2 * np.pi)
_COVERAGE = 1 - 2 * _LEVELS[:BANDS]
_COVERAGE_SLOPE = -2 * (NORMAL * _DENSITY)[:BANDS]  # coverage gained for each unit of log width

# Memories, in independent outcomes.
_WIDTH_MEMORY = 100
_MIX_MEMORY = 1000
_DRIFT_MEMORY = 5000

EARNING_T = 2.5  # the t-statistic that a model's direction must pass. Being looked at every bar, 2 is passed by luck.


@dataclass
class Widths:
    """Widens each central band after a miss and narrows it after a hit, so that it covers what it says."""

    log_factors: Floats  # [H, J]
    outcomes: Floats  # [H]
    covered_80: Floats  # [H], recently

    @classmethod
    def untaught(cls, horizon: int) -> "Widths":
        return cls(np.zeros((horizon, BANDS)), np.zeros(horizon), np.full(horizon, 0.8))

    def apply(self, spread: Floats) -> Floats:
        """Correct quantiles that are centred on their median. [H, Q]."""
        factors = np.exp(self.log_factors)
        corrected: Floats = spread * np.concatenate([factors, factors[:, :1], factors[:, ::-1]], axis=1)
        corrected.sort(axis=1)
        return corrected

    def learn(self, steps: Steps, sample_weight: Floats, published: Floats, outcomes: Floats) -> None:
        """published: [R, Q], outcomes: [R]."""
        inside = (published[:, :BANDS] <= outcomes[:, None]) & (outcomes[:, None] <= published[:, :BANDS:-1])
        seen = self.outcomes[steps] = self.outcomes[steps] + sample_weight
        gain = sample_weight[:, None] / np.minimum(seen[:, None] + 10, _WIDTH_MEMORY)
        # The bound keeps a long stretch of flat prices from closing the bands for good.
        moved = self.log_factors[steps] + gain * (_COVERAGE - inside) / _COVERAGE_SLOPE
        self.log_factors[steps] = np.minimum(np.maximum(moved, -2.5), 2.5)
        rate = sample_weight / np.minimum(seen + 1, 500)
        self.covered_80[steps] += rate * (inside[:, BAND_80] - self.covered_80[steps])


@dataclass
class Mix:
    """Weights on the spreads of the random walk and the K models, moved by Newton steps on the pinball loss."""

    weights: Floats  # [H, 1 + K], on the simplex
    curvature: Floats  # [H]

    @classmethod
    def untaught(cls, horizon: int, models: int) -> "Mix":
        return cls(np.tile(np.eye(1 + models)[0], (horizon, 1)), np.zeros(horizon))

    def learn(self, steps: Steps, sample_weight: Floats, spreads: Floats, published: Floats, outcomes: Floats) -> None:
        """In deviations. spreads: [R, 1 + K, Q], published: [R, Q], outcomes: [R]."""
        differences = spreads - spreads.sum(axis=1, keepdims=True) / spreads.shape[1]
        slopes = (outcomes[:, None] < published) - _LEVELS
        gradient = sample_weight[:, None] * (differences @ slopes[:, :, None])[:, :, 0]
        bend = (differences**2 @ _DENSITY).sum(axis=1) / (spreads.shape[1] - 1)
        kept = 1 - sample_weight / _MIX_MEMORY
        curvature = self.curvature[steps] = self.curvature[steps] * kept + sample_weight * bend
        self.weights[steps] = _onto_simplex(self.weights[steps] - gradient / (curvature + 1)[:, None])


@dataclass
class Drift:
    """How much of each model's expected move has come true, and how sure that is. Each array is [H, K]."""

    agreement: Floats  # the sum of expected times actual
    expectation: Floats  # of expected squared
    noise: Floats  # of the agreement's terms squared
    outcomes: Floats

    @classmethod
    def untaught(cls, horizon: int, models: int) -> "Drift":
        return cls(*np.zeros((4, horizon, models)))

    @property
    def t(self) -> Floats:
        return self.agreement / np.sqrt(self.noise + 1e-12)

    @property
    def earned(self) -> Floats:
        """Return the share of each model's expected move to publish: none without evidence, and never over all."""
        if not np.count_nonzero((t := self.t) > EARNING_T):
            return np.zeros(t.shape)
        trust = 1 - (EARNING_T / np.maximum(t, EARNING_T)) ** 2
        shares = trust * np.minimum(self.agreement / (self.expectation + 1e-12), 1)
        # Models that are right tend to be right about the same thing, so their shares do not add up.
        return np.asarray(shares * trust / np.maximum(trust.sum(axis=1, keepdims=True), 1e-12))

    def learn(self, steps: Steps, sample_weight: Floats, expected: Floats, outcomes: Floats) -> None:
        """In deviations. expected: [R, K], outcomes: [R]."""
        sample_weight = sample_weight[:, None]
        kept = 1 - sample_weight / _DRIFT_MEMORY
        self.outcomes[steps] += sample_weight
        products = expected * outcomes[:, None]
        self.agreement[steps] = kept * self.agreement[steps] + sample_weight * products
        self.expectation[steps] = kept * self.expectation[steps] + sample_weight * expected**2
        self.noise[steps] = kept**2 * self.noise[steps] + sample_weight * products**2


def _onto_simplex(points: Floats) -> Floats:
    """Return the nearest weights that are not negative and sum to 1. [R, 1 + K]."""
    excess = (np.sort(points, axis=1)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.asarray(np.maximum(points - excess.max(axis=1, keepdims=True), 0))
