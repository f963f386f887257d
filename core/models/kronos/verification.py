"""Compare a checkpoint's forecasts, stage by stage, with the authors' PyTorch code as sktime ships it.

L: look-back, H: horizon, C: the six columns of a bar, Z: bits of both tokens, V: a token's vocabulary.
"""

from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from core.arrays import Array, Times
from core.errors import BarcastError, install_command
from core.market.bars import Bars, made_up_bars
from core.market.hours import TradingHours, calendar_stamps
from core.market.timeframes import Timeframe
from core.models.kronos.config import TokenizerConfig
from core.models.kronos.forecaster import COLUMNS, Kronos, normalise
from core.models.kronos.sampling import Sampler
from core.models.kronos.tokenizer import Tokens, code_of, decode, encode, quantise
from core.models.options import ForecastOptions

TOLERANCE = 1e-4

_USUAL_SIZE = 10  # float32 rounds larger values more coarsely, so the tolerance grows with them
_FEWEST_BARS = 16


@dataclass(frozen=True, eq=False)
class Stages:
    """One path, from the bars to the forecast."""

    normalised: Array  # [L, C]
    stamps: Array  # [L + H, 5]
    latent: Array  # [L, Z]
    history: Tokens  # [L]
    reconstruction: Array  # [L, C]
    coarse_logits: Array  # [H, V]
    fine_logits: Array  # [H, V]
    future: Tokens  # [H]
    forecast: Array  # [H, C]


def trace(model: Kronos, bars: Bars, times: Times, options: ForecastOptions) -> list[Stages]:
    """Make an ordinary raw forecast, and return the stages of each path. A greedy forecast has one."""
    recorder = _Recorder(options)
    [forecast] = model.predict_batch([bars], [times], replace(options, raw=True), recorder)
    assert forecast.paths is not None
    tokenizer = model.checkpoint.tokenizer
    normalised = normalise(bars, raw=True).values
    latent = encode(normalised[None, None], tokenizer)
    history = quantise(latent, tokenizer.config)
    reconstruction = decode(code_of(history, tokenizer.config), tokenizer)
    return [
        Stages(
            normalised=normalised,
            stamps=calendar_stamps(np.concatenate([bars.time, times])),
            latent=latent[0, 0],
            history=Tokens(history.coarse[0, 0], history.fine[0, 0]),
            reconstruction=reconstruction[0, 0],
            coarse_logits=np.stack(recorder.logits[path][::2]),
            fine_logits=np.stack(recorder.logits[path][1::2]),
            future=Tokens(np.array(tokens[::2]), np.array(tokens[1::2])),
            forecast=forecast.paths[path],
        )
        for path, tokens in sorted(recorder.tokens.items())
    ]


class _Recorder(Sampler):
    """Keeps, for each path of one market, what was offered and chosen at every draw."""

    def __init__(self, options: ForecastOptions) -> None:
        super().__init__(options, [options.seed])
        self.logits: dict[int, list[Array]] = {}
        self.tokens: dict[int, list[int]] = {}

    def choose(self, logits: Array, draw: int, paths: range) -> Array:
        chosen = super().choose(logits, draw, paths)
        for path, offered, token in zip(paths, logits[0], chosen[0], strict=True):
            self.logits.setdefault(path, []).append(offered)
            self.tokens.setdefault(path, []).append(token)
        return chosen


class Reference:
    """Only this needs the `reference` extra."""

    def __init__(self, model_folder: Path, tokenizer_folder: Path) -> None:
        try:
            import einops  # noqa: F401  # sktime would put a mock in the place of a missing one
            import torch  # noqa: F401
            from sktime.libs import kronos
        except ImportError as error:
            raise BarcastError(
                f"The PyTorch reference is not installed ({error}). Run: {install_command('reference')}"
            ) from error
        try:
            with redirect_stdout(None):  # the hub library announces each folder there
                self.model = kronos.Kronos.from_pretrained(model_folder).eval().requires_grad_(False)
                self.tokenizer = kronos.KronosTokenizer.from_pretrained(tokenizer_folder).eval().requires_grad_(False)
        except (TypeError, ValueError, AssertionError, RuntimeError) as error:
            raise BarcastError(
                f"The PyTorch reference cannot load this checkpoint: {error}. It needs every published key of "
                "config.json, also those that only steer training."
            ) from error
        self._predictor = kronos.KronosPredictor

    def predictor(self, context: int) -> Any:
        return self._predictor(self.model, self.tokenizer, device="cpu", max_context=context)

    def follow(self, bars: Bars, times: Times, context: int, history: Tokens, future: Tokens) -> Stages:
        """Return the stages of a forecast that is made to choose the given tokens.

        Left to choose, it could part from ours at a near tie, and nothing after that could be compared.
        """
        import torch

        coarse, fine = (torch.tensor(np.concatenate(pair))[None] for pair in zip(history, future, strict=True))
        # `decode(half=True)` splits the bits evenly, which is wrong where the two tokens differ in size.
        index = coarse + (fine << self.tokenizer.s1_bits)
        inputs = []

        def generate(x: Array, x_stamp: Array, y_stamp: Array, *_: object) -> Array:
            inputs.extend([torch.tensor(x), torch.tensor(np.concatenate([x_stamp, y_stamp], axis=1))])
            return self.tokenizer.decode(index[:, -context:]).numpy()[:, -len(times) :]

        predictor = self.predictor(context)
        predictor.generate = generate
        forecast = predictor.predict(*frames(bars, times), len(times))
        normalised, stamps = inputs

        coarse_logits, fine_logits = [], []
        for now in range(len(bars), len(bars) + len(times)):
            window = slice(max(0, now - context), now)
            logits, hidden = self.model.decode_s1(coarse[:, window], fine[:, window], stamps[:, window])
            coarse_logits.append(logits[0, -1].numpy())
            fine_logits.append(self.model.decode_s2(hidden, coarse[:, now : now + 1])[0, -1].numpy())

        latent, tokens = self._encode(normalised)
        return Stages(
            normalised=normalised[0].numpy(),
            stamps=stamps[0].numpy(),
            latent=latent,
            history=tokens,
            reconstruction=self.tokenizer.decode(index[:, : len(bars)])[0].numpy(),
            coarse_logits=np.stack(coarse_logits),
            fine_logits=np.stack(fine_logits),
            future=future,
            forecast=forecast.to_numpy(),
        )

    def _encode(self, normalised: Any) -> tuple[Array, Tokens]:
        latents = []
        with self.tokenizer.tokenizer.bsq.register_forward_pre_hook(lambda _, given: latents.append(given[0])):
            coarse, fine = self.tokenizer.encode(normalised, half=True)
        return latents[0][0].numpy(), Tokens(coarse[0].numpy(), fine[0].numpy())


def frames(bars: Bars, times: Times) -> tuple[pd.DataFrame, Any, Any]:
    """Return the first three arguments of the reference's `predict`."""
    columns = {name: column for name in COLUMNS if (column := getattr(bars, name)) is not None}
    return pd.DataFrame(columns), pd.Series(bars.time), pd.Series(times)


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
