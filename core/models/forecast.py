"""What a model expects of the next bars. H: horizon, C: columns, Q: levels, P: paths."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from core.arrays import Floats, Times
from core.errors import BarcastError
from core.market.bars import Bars, time_index
from core.market.clock import format_time

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

LEVELS = tuple(step / 20 for step in range(1, 20))  # 0.05, 0.10, ..., 0.95

DEVIATIONS_IN_80_BAND = 2.5631031310892

# In standard errors. A move is looked at every bar, and luck passes 2 of them on one bar in 22.
_CLEAR_OF_NOISE = 2.5


def level_name(level: float) -> str:
    """Return the column of a quantile in a table: `forecast_05` to `forecast_95`."""
    return f"forecast_{round(100 * level):02}"


@dataclass(frozen=True)
class Evidence:
    """What calibration has seen of a model, at the end of the horizon."""

    outcomes: int  # independent ones, that direction has been tested on
    coverage_80: float  # of the published band, recently
    spread_weights: tuple[float, ...]  # of each model. The rest is the random walk's.
    direction_t: float  # the t-statistic of the best model's direction, on bars that it was not trained on


@dataclass(frozen=True, eq=False, repr=False)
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
    move_noise: float = 0.0  # how much of `move` the draw of the paths could account for
    # Set by `after` alone, so that the forecasts of the trading loop neither set nor pickle it.
    history: Bars | None = field(default=None, init=False)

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
        noise = _noise_of_median(closes[:, -1])
        return cls(model, lookback, last_close, times, columns, paths.mean(axis=0), quantiles, paths, move_noise=noise)

    @property
    def horizon(self) -> int:
        return len(self.times)

    @property
    def is_finite(self) -> bool:
        finite = np.count_nonzero(np.isfinite(self.quantiles)) + np.count_nonzero(np.isfinite(self.mean))
        return bool(finite == self.quantiles.size + self.mean.size)

    @property
    def move(self) -> float:
        """The median change of the price, to the end of the horizon."""
        return self.quantiles.item(-1, self.levels.index(0.5)) - self.last_close

    @property
    def clear_move(self) -> float:
        """The part of `move` that is clear of its sampling error, and so does not depend on the seed's luck."""
        move = self.move
        return math.copysign(clear, move) if (clear := abs(move) - self.move_noise) > 0 else 0.0

    @property
    def deviation(self) -> float:
        """The standard deviation of the price at the end of the horizon, read off its 80% band."""
        at, index = self.quantiles.item, self.levels.index
        return (at(-1, index(0.9)) - at(-1, index(0.1))) / DEVIATIONS_IN_80_BAND

    @property
    def sampler(self) -> "Forecast | None":
        """This forecast if it has paths, or else the first behind it that has."""
        if self.paths is not None:
            return self
        for part in (self.own, *self.members):
            if part and (sampler := part.sampler):
                return sampler
        return None

    @property
    def sampled_closes(self) -> Floats | None:
        """The paths of the first model behind it that samples any, as that model drew them. [P, H]."""
        one = self.sampler
        return None if one is None or one.paths is None else one.paths[:, :, one.columns.index("close")]

    def quantile(self, level: float) -> Floats:
        """Return the close at one of `levels`, for each step. [H]."""
        if (nearest := round(level, 9)) not in self.levels:
            raise BarcastError(f"There is no quantile at {level}. The levels are {', '.join(map(str, self.levels))}.")
        return self.quantiles[:, self.levels.index(nearest)]

    def after(self, bars: Bars) -> "Forecast":
        """Return this forecast with the bars that it follows as its `history`."""
        members = tuple(member.after(bars) for member in self.members)
        forecast = replace(self, members=members, own=self.own and self.own.after(bars))
        object.__setattr__(forecast, "history", bars)
        return forecast

    def to_frame(self) -> "pd.DataFrame":
        """Return, by time, the mean of each of `columns`, and the close's quantiles `forecast_05` to `forecast_95`."""
        return self._frame(np.hstack([self.mean, self.quantiles]), [*self.columns, *map(level_name, self.levels)])

    def paths_frame(self, column: str = "close") -> "pd.DataFrame":
        """Return, by time, a column for each sampled path."""
        if (sampler := self.sampler) is None or sampler.paths is None:
            raise BarcastError(f"{self.model} samples no paths. Use its quantiles, or a Kronos model.")
        if column.lower() not in sampler.columns:
            raise BarcastError(f'The paths have no "{column}". They have {", ".join(sampler.columns)}.')
        return self._frame(sampler.paths[:, :, sampler.columns.index(column.lower())].T).rename_axis(columns="path")

    def plot(self, bars: "Bars | pd.DataFrame | None" = None, *, history: int = 96, paths: int = 16) -> "Figure":
        """Draw the fan and some paths after the last `history` candles. Later `bars` show what happened."""
        from plotly.graph_objects import Figure

        from core.barfile import read_bars
        from core.models.charts import forecast_figure

        shown = self.history if bars is None else read_bars(bars)
        return Figure(forecast_figure(self, shown, history=history, paths=paths))

    def _frame(self, values: Floats, names: list[str] | None = None) -> "pd.DataFrame":
        import pandas as pd

        steps = time_index(self.times, self.history.zone if self.history else None)
        return pd.DataFrame(values, steps, names, copy=True)

    def __repr__(self) -> str:
        market = f" for {self.history.market}" if self.history else ""
        end = format_time(int(self.times[-1].astype("datetime64[s]").astype(np.int64)))
        low, median, high = (self.quantile(level)[-1] for level in (0.1, 0.5, 0.9))
        band = "80% band" if self.own else "uncalibrated 10% to 90%:"
        return (
            f"<Forecast of {self.model}{market}: from {self.last_close:.6g} to {median:.6g} "
            f"({band} {low:.6g} to {high:.6g}) in {self.horizon} bar{'s' * (self.horizon > 1)}, at {end}>"
        )


def _noise_of_median(draws: Floats) -> float:
    """Return the margin of error of the median of `draws`. One draw says nothing of its own error."""
    if (count := len(draws)) < 2:
        return math.inf
    # Few draws may lie close by luck. This is near Student's t and above it, and SciPy is slow to import.
    errors = math.sqrt((count - 1) * math.expm1(_CLEAR_OF_NOISE**2 / (count - 1.5)))
    return errors * math.sqrt(math.pi / 2 / count) * float(draws.std(ddof=1))
