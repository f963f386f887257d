"""Compare a checkpoint's forecasts with the PyTorch reference, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from core.arrays import Array
from core.bars import Bars
from core.errors import BarcastError
from core.hours import TradingHours
from core.kronos.config import TokenizerConfig
from core.kronos.forecaster import Kronos
from core.kronos.prices import normalise
from core.kronos.reference import Reference
from core.kronos.tokenizer import code_of
from core.kronos.tracing import Stages, trace
from core.made_up import made_up_bars
from core.options import ForecastOptions
from core.timeframes import Timeframe

TOLERANCE = 1e-4

_USUAL_SIZE = 10  # float32 rounds larger values more coarsely, so the tolerance grows with them
_FEWEST_BARS = 16


@dataclass(frozen=True)
class Comparison:
    """The worst cell of one stage."""

    case: str
    stage: str
    cell: tuple[int, ...]  # path, bar, column
    ours: float
    reference: float
    difference: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.difference <= self.tolerance  # False for NaN


def verify(model: Kronos, bars: Bars | None = None) -> Iterator[Comparison]:
    """Forecast from `bars`, or from made-up ones, with a growing, a sliding and an overfull window."""
    if bars is None:
        bars = made_up_bars(model.context + 8, Timeframe.M20)
    if len(bars) < _FEWEST_BARS:
        raise BarcastError(f"The comparison needs at least {_FEWEST_BARS} bars, but there are {len(bars)}.")
    reference = Reference(model.checkpoint.model_folder, model.checkpoint.tokenizer_folder)
    short, long = min(len(bars), 44), min(len(bars), model.context + 8)
    cases = {
        "growing": ForecastOptions(lookback=min(len(bars), 100), horizon=8, context=model.context, paths=3),
        "sliding": ForecastOptions(lookback=short, horizon=6, context=short + 2, paths=2),
        "overfull": ForecastOptions(lookback=long, horizon=3, context=long - 8, paths=1, top_k=1),
    }
    hours = TradingHours.learn(bars)
    for case, options in cases.items():
        lookback, horizon = model.window(bars.timeframe, options)
        window, times = bars[-lookback:], hours.times_after(bars.last_time, horizon)
        by_path = []
        for ours in trace(model, window, times, options):
            theirs = reference.follow(window, times, options.context or model.context, ours.history, ours.future)
            by_path.append(_stage_cells(ours, theirs, model.checkpoint.tokenizer.config, window, options.top_k == 1))
        for stage in by_path[0]:
            yield _worst(case, stage, [cells[stage] for cells in by_path])


@dataclass(frozen=True, eq=False)
class _Cells:
    ours: Array
    reference: Array
    difference: Array
    tolerance: float


def _stage_cells(ours: Stages, theirs: Stages, config: TokenizerConfig, bars: Bars, greedy: bool) -> dict[str, _Cells]:
    # A bit may differ only where the reference's own latent is too near zero to have a sure sign.
    flipped = code_of(ours.history, config) != code_of(theirs.history, config)
    wrong = flipped & (np.abs(theirs.latent) > TOLERANCE)
    wrong_bits = np.stack([wrong[:, : config.s1_bits].sum(axis=1), wrong[:, config.s1_bits :].sum(axis=1)], axis=1)
    stages = {
        "normalised": _near(ours.normalised, theirs.normalised),
        "stamps": _Cells(ours.stamps, theirs.stamps, np.abs(ours.stamps - theirs.stamps), 0),
        "latent": _near(ours.latent, theirs.latent),
        "tokens": _Cells(np.stack(ours.history, axis=1), np.stack(theirs.history, axis=1), wrong_bits, 0),
        "reconstruction": _near(ours.reconstruction, theirs.reconstruction),
        "coarse logits": _near(ours.coarse_logits, theirs.coarse_logits),
        "fine logits": _near(ours.fine_logits, theirs.fine_logits),
    }
    if greedy:
        stages["greedy coarse"] = _greedy(ours.future.coarse, stages["coarse logits"])
        stages["greedy fine"] = _greedy(ours.future.fine, stages["fine logits"])
    # In deviations of the window, beyond the last digit that float32 has for a price.
    excess = np.abs(ours.forecast - theirs.forecast) - np.abs(np.spacing(theirs.forecast))
    deviations = np.maximum(excess, 0) / normalise(bars, raw=True).deviation
    return stages | {"forecast": _Cells(ours.forecast, theirs.forecast, deviations, TOLERANCE)}


def _near(ours: Array, theirs: Array) -> _Cells:
    return _Cells(ours, theirs, np.abs(ours - theirs), TOLERANCE * max(1, float(np.abs(theirs).max()) / _USUAL_SIZE))


def _greedy(chosen: Array, logits: _Cells) -> _Cells:
    """Our token must be the reference's best, or tie with it to within the logits' tolerance."""
    shortfall = logits.reference.max(axis=1) - logits.reference[np.arange(len(chosen)), chosen]
    return _Cells(chosen, logits.reference.argmax(axis=1), shortfall, logits.tolerance)


def _worst(case: str, stage: str, paths: list[_Cells]) -> Comparison:
    differences = np.stack([cells.difference for cells in paths])
    path, *cell = map(int, np.unravel_index(differences.argmax(), differences.shape))  # a NaN wins
    cells = paths[path]
    ours, reference, difference = (float(array[*cell]) for array in (cells.ours, cells.reference, cells.difference))
    return Comparison(case, stage, (path, *cell), ours, reference, difference, cells.tolerance)
