"""What a model expects of the next bars. H: horizon, C: columns, Q: levels, P: paths."""

from dataclasses import dataclass

import numpy as np

from core.arrays import Floats, Times

LEVELS = tuple(step / 20 for step in range(1, 20))  # 0.05, 0.10, ..., 0.95

DEVIATIONS_IN_80_BAND = 2.5631031310892


@dataclass(frozen=True)
class Evidence:
    """What calibration has seen of a model, at the end of the horizon."""

    outcomes: int  # independent ones, that direction has been tested on
    coverage_80: float  # of the published band, recently
    spread_weights: tuple[float, ...]  # of each model. The rest is the random walk's.
    direction_t: float  # the t-statistic of the best model's direction, on bars that it was not trained on


@dataclass(frozen=True, eq=False)
class Forecast:
    model: str
    lookback: int  # the number of bars that the model read
    last_close: float
    times: Times  # [H] open times of the bars to come
    columns: tuple[str, ...]  # [C], always with "close"
    mean: Floats  # [H, C]
    quantiles: Floats  # [H, Q] of the close
    paths: Floats | None = None  # [P, H, C], from the models that sample
    levels: tuple[float, ...] = LEVELS  # [Q]
    members: tuple["Forecast", ...] = ()  # of a blend
    own: "Forecast | None" = None  # of a calibrated forecast: the model's own view
    evidence: Evidence | None = None

    @classmethod
    def from_paths(
        cls,
        model: str,
        lookback: int,
        last_close: float,
        times: Times,
        columns: tuple[str, ...],
        paths: Floats,
    ) -> "Forecast":
        """Summarise sampled paths and keep them."""
        closes = paths[:, :, columns.index("close")]
        # The k-th of P draws has on average k / (P + 1) of the distribution below it. NumPy's default
        # method would make the 80% band of 32 paths cover 75%.
        quantiles = np.quantile(closes, LEVELS, axis=0, method="weibull").T
        return cls(model, lookback, last_close, times, columns, paths.mean(axis=0), quantiles, paths)

    @property
    def horizon(self) -> int:
        return len(self.times)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.quantiles).all() and np.isfinite(self.mean).all())

    @property
    def move(self) -> float:
        """The median change of the price, to the end of the horizon."""
        return float(self.quantiles[-1, self.levels.index(0.5)]) - self.last_close

    @property
    def deviation(self) -> float:
        """The standard deviation of that change, read off its 80% band."""
        return float(self.quantile(0.9)[-1] - self.quantile(0.1)[-1]) / DEVIATIONS_IN_80_BAND

    @property
    def sampled_closes(self) -> Floats | None:
        """The paths of the first model behind it that samples any, as that model drew them. [P, H]."""
        if self.paths is not None:
            return self.paths[:, :, self.columns.index("close")]
        behind = (part.sampled_closes for part in (self.own, *self.members) if part)
        return next((closes for closes in behind if closes is not None), None)

    def quantile(self, level: float) -> Floats:
        """Return the close at one of `levels`, for each step. [H]."""
        return self.quantiles[:, self.levels.index(level)]
