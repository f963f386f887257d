"""Several models as one. Its own view is their plain average; calibration weighs them by their records."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from core.arrays import Times
from core.errors import BarcastError
from core.forecaster import Forecaster, predict_together
from core.market.bars import Bars
from core.market.timeframes import Timeframe
from core.models.forecast import Forecast
from core.models.options import ForecastOptions, Window

MOST_MEMBERS = 8


class Blend(Forecaster):
    def __init__(self, members: Sequence[Forecaster], name: str = "blend") -> None:
        if not 2 <= len(members) <= MOST_MEMBERS or any(member.members for member in members):
            raise BarcastError(f"A blend takes 2 to {MOST_MEMBERS} models, none of them a blend.")
        self.name, self.members = name, tuple(members)
        self.wants_all_cores = any(member.wants_all_cores for member in members)
        self.batch_size = max(member.batch_size for member in members)
        self.fewest_bars = max(member.fewest_bars for member in members)
        self.trained_until = max(filter(None, (member.trained_until for member in members)), default=None)

    @property
    def fingerprint(self) -> str:
        return "+".join(member.fingerprint for member in self.members)

    @property
    def has_weights(self) -> bool:
        return any(member.has_weights for member in self.members)

    def window(self, timeframe: Timeframe, options: ForecastOptions) -> Window:
        horizon = min(member.window(timeframe, options).horizon for member in self.members)
        shared = replace(options, horizon=horizon)
        return Window(max(member.window(timeframe, shared).lookback for member in self.members), horizon)

    def warm_up(self, timeframe: Timeframe, options: ForecastOptions) -> int:
        shared = replace(options, horizon=self.window(timeframe, options).horizon)
        return max(member.warm_up(timeframe, shared) for member in self.members)

    def predict(self, bars: Bars, times: Times, options: ForecastOptions) -> Forecast:
        return self.predict_many([bars], [times], [options])[0]

    def predict_many(
        self, windows: Sequence[Bars], times: Sequence[Times], options: Sequence[ForecastOptions]
    ) -> list[Forecast]:
        shared = [replace(one, horizon=len(times[0])) for one in options]
        by_member = [predict_together(member, windows, times, shared) for member in self.members]
        return [blended(self.name, len(bars), parts) for bars, *parts in zip(windows, *by_member, strict=True)]


def blended(name: str, lookback: int, parts: Sequence[Forecast]) -> Forecast:
    """Return the plain average of the members' forecasts of the same bars."""
    first = parts[0]
    mean = reduce(add, (part.mean[:, part.columns.index("close"), None] for part in parts)) / len(parts)
    quantiles = reduce(add, (part.quantiles for part in parts)) / len(parts)
    # Members draw from one seed, so their errors may well coincide.
    noise = sum(part.move_noise for part in parts) / len(parts)
    close, members = first.last_close, tuple(parts)
    return Forecast(name, lookback, close, first.times, ("close",), mean, quantiles, members=members, move_noise=noise)
