"""Scores of quantile forecasts of the log return, with intervals. N: origins, H: horizon, Q: levels, R: resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Floats, Ints
from core.models.forecast import DEVIATIONS_IN_80_BAND, LEVELS

BASIS_POINTS = 10_000
FEWEST_CALLS = 100  # for a score of direction to be shown. Luck moves the hit rate of so many by ten points.

_LEVELS = np.array(LEVELS)
_LOW, _MEDIAN, _HIGH = (LEVELS.index(level) for level in (0.1, 0.5, 0.9))
_RESAMPLES = 1000


def crps(quantiles: Floats, outcomes: Floats) -> Floats:
    """Return twice the mean pinball loss over the levels. [..., Q], [...] -> [...]."""
    misses = outcomes[..., None] - quantiles
    losses: Floats = 2 * np.maximum(_LEVELS * misses, (_LEVELS - 1) * misses).mean(axis=-1)
    return losses


def inside_80(quantiles: Floats, outcomes: Floats) -> Flags:
    return (quantiles[..., _LOW] <= outcomes) & (outcomes <= quantiles[..., _HIGH])


class Estimate(NamedTuple):
    """Each is [H], and NaN where the score has no meaning."""

    value: Floats
    low: Floats  # of the 95% interval
    high: Floats
    error: Floats  # the standard error


def stationary_bootstrap(count: int, mean_block: int, resamples: int) -> Iterator[Ints]:
    """Yield the indices of each resample: blocks of random length that wrap round (Politis and Romano, 1994). [N].

    These are the draws of arch's `StationaryBootstrap` at seed 0. Importing that would cost the dashboard 95 MB.
    """
    random, places = np.random.default_rng(0), np.arange(count)
    for _ in range(resamples):
        jumps, starts_block = random.integers(count, size=count), random.random(count) <= 1 / mean_block
        start = np.maximum.accumulate(places * starts_block)
        yield (jumps[start] + places - start) % count


class Resampler:
    """A block bootstrap of the origins. All scores of a market share its draws, so that ratios keep their pairing."""

    def __init__(self, count: int, overlap: int, most_groups: int = 2000) -> None:
        size = -(-count // most_groups)  # neighbours go together in any case, so they can be summed first
        self._starts = np.arange(0, count, size)
        groups = len(self._starts)
        block = max(1, round(max(3 * overlap, count ** (1 / 3)) / size))
        draws = stationary_bootstrap(groups, block, _RESAMPLES)
        self._counts = np.array([np.ones(groups), *(np.bincount(drawn, minlength=groups) for drawn in draws)])

    def ratio(self, above: Floats, below: Floats | None = None) -> Estimate:
        """Estimate the sum of `above` over the sum of `below`, or else the mean of `above`. [N, H]."""
        below = np.ones_like(above) if below is None else below
        top, bottom = (self._counts @ np.add.reduceat(terms, self._starts) for terms in (above, below))
        ratios = np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom != 0)  # [1 + R, H]
        low, high = np.quantile(ratios[1:], (0.025, 0.975), axis=0)
        return Estimate(ratios[0], low, high, ratios[1:].std(axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    crps: Estimate  # in basis points
    against_garch: Estimate  # the share by which the CRPS is lower
    against_random_walk: Estimate
    coverage_80: Estimate
    error_ratio: Estimate  # the median's absolute error, over that of "no change"
    hit_rate: Estimate  # of the direction, where both the median and the price moved
    rank_correlation: Estimate  # of the median with the return
    volatility_loss: Estimate  # QLIKE, less that of garch
    direction_gain: Estimate  # the mean return, in deviations, of taking the median's side
    calls: Ints  # [H], the outcomes that do not overlap and in which both the median and the price moved

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Estimate)}

    def __repr__(self) -> str:
        return (
            f"<Scores at step {len(self.crps.value)}: CRPS {self.crps.value[-1]:.2f}, "
            f"{self.against_garch.value[-1]:+.1%} against garch, 80% band held {self.coverage_80.value[-1]:.1%}>"
        )


def score(
    quantiles: Floats, outcomes: Floats, garch: Floats, random_walk: Floats, resampler: Resampler, stride: int = 1
) -> Scores:
    """The forecasts are [N, H, Q], and the outcomes [N, H]. The origins are `stride` bars apart."""
    median, losses, ratio = quantiles[..., _MEDIAN], crps(quantiles, outcomes), resampler.ratio
    garch_losses, walk_losses = crps(garch, outcomes), crps(random_walk, outcomes)
    sides = np.sign(median) * np.sign(outcomes)
    in_deviations = np.clip(outcomes / _deviation(random_walk), -4, 4)
    calls = np.array([count_apart(np.flatnonzero(one) * stride, step) for step, one in enumerate(sides.T, 1)])

    def if_enough(estimate: Estimate) -> Estimate:
        return Estimate(*(np.where(calls >= FEWEST_CALLS, part, np.nan) for part in estimate))

    return Scores(
        crps=ratio(BASIS_POINTS * losses),
        against_garch=ratio(garch_losses - losses, garch_losses),
        against_random_walk=ratio(walk_losses - losses, walk_losses),
        coverage_80=ratio(inside_80(quantiles, outcomes).astype(float)),
        error_ratio=ratio(np.abs(outcomes - median), np.abs(outcomes)),
        hit_rate=if_enough(ratio(np.maximum(sides, 0), np.abs(sides))),
        rank_correlation=if_enough(ratio(_standard_ranks(median) * _standard_ranks(outcomes))),
        volatility_loss=ratio(_qlike(quantiles, outcomes) - _qlike(garch, outcomes)),
        direction_gain=if_enough(ratio(np.sign(median) * in_deviations)),
        calls=calls,
    )


def count_apart(origins: Ints, bars_ahead: int) -> int:
    """Count the origins whose outcomes are independent. Those within one span of `bars_ahead` count as one."""
    return len(np.unique(origins // bars_ahead))


def _deviation(quantiles: Floats) -> Floats:
    return np.maximum((quantiles[..., _HIGH] - quantiles[..., _LOW]) / DEVIATIONS_IN_80_BAND, 1e-9)


def _qlike(quantiles: Floats, outcomes: Floats) -> Floats:
    """A band says little of the tails, so each forecaster's variances are first scaled to be right on average."""
    variance = _deviation(quantiles) ** 2
    variance *= np.maximum((outcomes**2 / variance).mean(axis=0), 1e-9)
    return np.asarray(np.log(variance) + outcomes**2 / variance)


def _standard_ranks(values: Floats) -> Floats:
    from scipy.stats import rankdata  # 60 MB, which the dashboard does without

    ranks = rankdata(values, axis=0)
    deviation = ranks.std(axis=0)
    return np.asarray((ranks - ranks.mean(axis=0)) / np.where(deviation > 0, deviation, np.nan))
