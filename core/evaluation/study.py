"""Scores models on markets, as they would have been published and as they are. N: origins, H: horizon, K: members."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.arrays import Flags, Floats
from core.calibration import new_calibrator
from core.calibration.calibrator import check_horizon
from core.calibration.warming import (
    WARM_UP_FORECASTS,
    calibrated_lookback,
    check_prices_read,
    clear_of_bad_prices,
    warm_up_origins,
)
from core.errors import BarcastError
from core.evaluation.cache import ForecastCache
from core.evaluation.scores import BASIS_POINTS, Resampler, Scores, crps, inside_80, score
from core.evaluation.walk import Walked, walk, walks_of
from core.forecaster import Forecaster
from core.market.bars import Bars, SuspectBar, suspect_bars
from core.market.clock import ServerTime, format_time
from core.models.options import ForecastOptions
from core.models.registry import load_model

BASELINES = ("random-walk", "garch")


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One model on one market."""

    bars: Bars
    model: Forecaster
    origins: range
    published: Scores
    own: Scores | None  # uncalibrated. A baseline is scored only as it is defined.
    suspects: Sequence[SuspectBar] = ()  # in the whole file
    is_spoilt: bool = False  # whether one of them is scored, or read by one of the model's scored forecasts

    @property
    def saw_these_bars(self) -> bool | None:
        """Whether the model was trained on the scored period. None if its checkpoint does not say."""
        return self.model.saw(int(self.bars.seconds[self.origins.start]))

    @property
    def title(self) -> str:
        return f"{self.model.name} on {self.bars.market}"

    def __repr__(self) -> str:
        return f"<Finding of {self.title}: {len(self.origins):,} origins>"


def choose_origins(
    bars: Bars, models: Sequence[Forecaster], options: ForecastOptions, start: ServerTime | None, stride: int = 1
) -> range:
    """Return the origins from `start` on that all the models can be scored on."""
    horizon = options.horizon or 1
    warm_up = max(model.warm_up(bars.timeframe, options) for model in models)
    first = max(warm_up, 0 if start is None else int(bars.seconds.searchsorted(start)))
    if not (origins := range(first, len(bars) - horizon + 1, stride)):
        since = "" if start is None else f" from {format_time(start)} on"
        raise BarcastError(
            f"Nothing to score in {bars!r}: that needs {horizon} bars{since}, with {warm_up} before them."
        )
    check_prices_read(bars, first, warm_up)
    return origins


def study(
    markets: Sequence[Bars],
    models: Sequence[Forecaster],
    *,
    horizon: int = 12,
    start: ServerTime | None = None,
    stride: int = 1,
    cache: ForecastCache | None = None,
    cluster: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[list[Finding]]:
    """Yield each market's findings: the `models`, then the baselines, all on the same origins."""
    options, baselines = ForecastOptions(horizon=horizon), [load_model(name) for name in BASELINES]
    if models:
        check_horizon(horizon)
    chosen = [choose_origins(bars, [*models, *baselines], options, start, stride) for bars in markets]
    # A model and a blend that holds it share their forecasts.
    members = {member.fingerprint: member for model in models for member in model.members or (model,)}
    done, total = 0, sum(len(origins) * (len(members) + 2) + WARM_UP_FORECASTS * len(members) for origins in chosen)

    def count(forecasts: int) -> None:
        nonlocal done
        on_progress(done := done + forecasts, total)

    for whole, in_whole in zip(markets, chosen, strict=True):
        suspects, cut = suspect_bars(whole), clear_of_bad_prices(whole, 0)
        bars, origins = whole[cut:] if cut else whole, range(in_whole.start - cut, in_whole.stop - cut, stride)
        warm_up = max((model.warm_up(bars.timeframe, options) for model in models), default=0)
        past = warm_up_origins(origins.start, warm_up, horizon, WARM_UP_FORECASTS)
        walks = [one for member in members.values() for one in walks_of(member, bars, [*past, *origins], options)]
        walks += [one for baseline in baselines for one in walks_of(baseline, bars, origins, options)]
        returns = [
            _log_returns(one.model, bars, one.origins, walked)
            for one, walked in zip(walks, walk(walks, cache, cluster, count), strict=True)
        ]
        by_member, (random_walk, garch) = dict(zip(members, returns, strict=False)), returns[-2:]
        against = (
            _outcomes(bars, origins, horizon),
            garch,
            random_walk,
            Resampler(len(origins), -(-horizon // stride)),
            stride,
        )
        findings = []
        for model in models:
            parts = np.stack([by_member[member.fingerprint] for member in model.members or (model,)], axis=2)
            calibrator = new_calibrator(model, bars.timeframe, options, int(bars.seconds[origins.start - 1]))
            published = np.array(
                [calibrator.correct(bars[:origin], part) for origin, part in zip([*past, *origins], parts, strict=True)]
            )
            own = parts[len(past) :].mean(axis=2)
            first_read = max(cut, in_whole.start - calibrated_lookback(model, bars.timeframe, options))
            cautions = suspects, any(bar.index >= first_read for bar in suspects)
            findings.append(
                Finding(bars, model, origins, score(published[len(past) :], *against), score(own, *against), *cautions)
            )
        yield findings + [
            Finding(bars, model, origins, score(as_defined, *against), None, suspects)
            for model, as_defined in zip(baselines, returns[-2:], strict=True)
        ]
    on_progress(total, total)


class Losses(NamedTuple):
    crps: Floats  # [N, H], in basis points
    inside_80: Flags


def walk_forward(model: Forecaster, bars: Bars, origins: range, options: ForecastOptions) -> Losses:
    """Score each uncalibrated forecast of one model, made in this process."""
    [one] = walks_of(model, bars, origins, options)
    returns = _log_returns(model, bars, origins, walk([one], here=True)[0])
    outcomes = _outcomes(bars, origins, returns.shape[1])
    return Losses(BASIS_POINTS * crps(returns, outcomes), inside_80(returns, outcomes))


def _log_returns(model: Forecaster, bars: Bars, origins: Sequence[int], walked: Walked) -> Floats:
    if not (is_finite := np.isfinite(walked.quantiles).all(axis=(1, 2))).all():
        when = format_time(int(bars.seconds[origins[int(is_finite.argmin())] - 1]))
        raise BarcastError(f"{model.name} gave no usable forecast after {when}.")
    return np.asarray(np.log(np.maximum(walked.quantiles / bars.close[np.array(origins) - 1, None, None], 1e-9)))


def _outcomes(bars: Bars, origins: range, horizon: int) -> Floats:
    first = np.array(origins)[:, None]
    return np.asarray(np.log(bars.close[first + np.arange(horizon)] / bars.close[first - 1]))
