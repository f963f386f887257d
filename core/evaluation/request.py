"""From the bars, models and dates that a user names to their evaluation."""

from collections.abc import Callable, Sequence
from copy import copy
from datetime import date
from numbers import Integral
from typing import TypeAlias

from core.barfile.reader import Source, read_bars
from core.bars import Bars
from core.errors import BarcastError
from core.evaluation.cache import ForecastCache
from core.evaluation.results import Evaluation
from core.evaluation.study import BASELINES, study
from core.forecaster import Forecaster
from core.frames import wall_clock
from core.models import Name, load_model
from core.servertime import ServerTime, format_time

Model: TypeAlias = Forecaster | Name


def evaluate(
    bars: Source | list[Source] | tuple[Source, ...],
    models: Model | list[Model] | tuple[Model, ...] = (),
    *,
    start: str | date | None = None,
    horizon: int = 12,
    stride: int = 1,
    include_training: bool = False,
    tokenizer: Name | None = None,
    cluster: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """Score one or several models over the history of one or several markets, beside a random walk and GARCH.

    Bars that any of the models was trained on are left out, unless `include_training`.
    """
    if not isinstance(stride, Integral) or stride < 1:
        raise BarcastError(f"stride must be a whole number, 1 or more, not {stride!r}.")
    if not (markets := [read_bars(source) for source in (bars if isinstance(bars, list | tuple) else [bars])]):
        raise BarcastError("There are no bars to score. Give a path, a DataFrame or a list of them.")
    loaded = _models(models if isinstance(models, list | tuple) else [models], tokenizer)
    asked = None if start is None else int(wall_clock([start], markets[0].zone).astype("int64")[0])
    first, period = _first_bar(asked, loaded, markets, include_training)
    by_market = study(
        markets,
        loaded,
        horizon=horizon,
        start=first,
        stride=stride,
        cache=ForecastCache(),
        cluster=cluster,
        on_progress=on_progress,
    )
    return Evaluation(tuple(finding for market in by_market for finding in market), horizon, period)


def _models(given: Sequence[Model], tokenizer: Name | None) -> list[Forecaster]:
    """Leave out the baselines, which are scored anyway, and tell apart models of one name."""
    loaded = {
        one: one if isinstance(one, Forecaster) else load_model(one, tokenizer)
        for one in dict.fromkeys(given)
        if str(one.name if isinstance(one, Forecaster) else one).lower() not in BASELINES
    }
    if len({model.name for model in loaded.values()}) == len(loaded):
        return list(loaded.values())
    renamed = [copy(model) for model in loaded.values()]
    for number, (one, model) in enumerate(zip(loaded, renamed, strict=True), 1):
        model.name = f"{one.name} {number}" if isinstance(one, Forecaster) else str(one)
    return renamed


def _first_bar(
    start: ServerTime | None, models: Sequence[Forecaster], markets: Sequence[Bars], include_training: bool
) -> tuple[ServerTime | None, str]:
    """Return where scoring starts, and that in words."""
    cutoff, name = max(
        ((model.trained_until, model.name) for model in models if model.trained_until), default=(None, "")
    )
    asked = f"from {format_time(start)}" if start else "from the first that every model can forecast"
    if cutoff is None or (start is not None and start > cutoff):
        return start, f"Scored the bars {asked}{', all after the training data' if cutoff else ''}."
    if include_training:
        return start, f"Scored the bars {asked}, although {name} was trained on those up to {format_time(cutoff)}."
    for bars in markets:
        if bars.last_time <= cutoff:
            raise BarcastError(
                f"{name} may have been trained on bars up to {format_time(cutoff)}, and {bars!r} ends before that. "
                "Give later bars, or --include-training (include_training=True) for scores that are no evidence."
            )
    return cutoff + 1, f"Scored only the bars after {format_time(cutoff)}, where the training data of {name} end."
