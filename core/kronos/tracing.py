"""Record each stage of a forecast.

L: look-back, H: horizon, C: the six columns of a bar, Z: bits of both tokens, V: a token's vocabulary.
"""

from dataclasses import dataclass, replace

import numpy as np

from core.arrays import Array, Times
from core.bars import Bars
from core.kronos.forecaster import Kronos
from core.kronos.prices import normalise
from core.kronos.sampling import Sampler
from core.kronos.tokenizer import Tokens, code_of, decode, encode, quantise
from core.options import ForecastOptions
from core.stamps import calendar_stamps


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
