"""A market's published forecasts, against what happened. N: forecasts, Q: levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bridge.journal import Journal
from bridge.journal.pruning import FORECASTS_KEPT
from core.arrays import Flags, Floats, Ints
from core.bars import Bars
from core.baselines.random_walk import RandomWalk
from core.calibration.calibrator import REFERENCE_BARS
from core.evaluation.scores import crps, inside_80
from core.forecast import LEVELS
from core.options import ForecastOptions

ROLLING = 100  # forecasts
FEWEST = 30  # forecasts for a score, and bars for the random walk's spread

_RESAMPLES = 1000


class Score(NamedTuple):
    value: float
    low: float  # of the 95% interval
    high: float


@dataclass(frozen=True, eq=False)
class Record:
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
    def coverage(self) -> Score | None:
        return self._estimate(self.is_inside.astype(float), np.ones(len(self)))

    @cached_property
    def skill(self) -> Score | None:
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

    def _estimate(self, above: Floats, below: Floats) -> Score | None:
        if len(above) < max(FEWEST, 10 * self.ahead) or not below.all():  # overlapping outcomes count for less
            return None
        return _ratio(above, below, block=max(3 * self.ahead, round(len(above) ** (1 / 3))))


def read_record(journal: Journal, bars: Bars, model: str, ahead: int) -> Record:
    """Return those of the model's latest forecasts whose outcome is among `bars`."""
    size = 8 * len(LEVELS)
    rows = journal.query(
        """SELECT bar_time, substr(quantiles, ?1, ?2) FROM forecasts
        WHERE symbol = ?3 AND timeframe = ?4 AND bar_time >= ?5 AND model = ?6 AND length(quantiles) > ?1
        ORDER BY bar_time DESC LIMIT ?7""",
        ((ahead - 1) * size + 1, size, bars.symbol, bars.timeframe.name, int(bars.seconds[0]), model, FORECASTS_KEPT),
    )[::-1]
    origins = bars.seconds.searchsorted(np.array([time for time, _ in rows], np.int64))
    quantiles = np.frombuffer(b"".join(blob for _, blob in rows), "<f8").reshape(-1, len(LEVELS))
    is_known = (origins + ahead < len(bars)) & np.isfinite(quantiles).all(axis=1)
    return Record(bars, ahead, origins[is_known], quantiles[is_known])


def _ratio(above: Floats, below: Floats, block: int) -> Score:
    """The interval is a circular block bootstrap's. That of `evaluate` would load 95 MB of libraries to stay."""
    starts = np.random.default_rng(0).integers(len(above), size=(_RESAMPLES, len(above) // block))
    top, bottom = (
        np.convolve(np.append(terms, terms[: block - 1]), np.ones(block), "valid")[starts].sum(axis=1)
        for terms in (above, below)
    )
    low, high = np.quantile(top / bottom, (0.025, 0.975)).tolist()
    return Score(float(above.sum() / below.sum()), low, high)


def _rolling(above: Floats, below: Floats) -> Floats:
    if len(above) < FEWEST:
        return np.empty(0)
    top, bottom = (np.convolve(terms, np.ones(ROLLING))[FEWEST - 1 : len(terms)] for terms in (above, below))
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0), np.float64)
