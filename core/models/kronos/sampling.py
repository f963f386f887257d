"""Choose tokens from logits. B: markets, P: paths, V: vocabulary."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from core.arrays import Array
from core.models.options import ForecastOptions

_COLDEST = 1e-6  # below this temperature the noise is lost in the logits' rounding
# Words between two draws. The stride of NumPy's own `jumped`, as a power of two would give related streams.
_DRAW_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835


class Sampler:
    """Draws by the Gumbel-max trick: the largest of the logits plus noise.

    Rounding in the logits changes a token only where the best two nearly tie, while one uniform number against a
    cumulative sum has V boundaries to cross. The noise depends on the market's seed, the draw and the path alone,
    so it is the same in any batch.
    """

    def __init__(self, options: ForecastOptions, seeds: Sequence[int]) -> None:
        self._options = options
        self._streams = [_Stream(seed) for seed in seeds]
        self.is_greedy = options.temperature < _COLDEST or options.top_k == 1

    def of_markets(self, markets: range) -> Self:
        """Return a sampler that makes the same draws for these markets, and that another thread may use."""
        own = copy(self)
        own._streams = [_Stream(self._streams[market].seed) for market in markets]
        return own

    def choose(self, logits: Array, draw: int, paths: range) -> Array:
        """Return a token for each path. Step t makes the draws 2t and 2t + 1. [B, P, V] -> [B, P]."""
        if self.is_greedy:
            return logits.argmax(axis=-1)
        options = self._options
        scores = self._negative_gumbel(draw, paths, logits.shape[-1])
        scores *= -float(options.temperature)
        scores += truncate(logits, options.temperature, options.top_k, options.top_p)
        return scores.argmax(axis=-1)

    def _negative_gumbel(self, draw: int, paths: range, size: int) -> Array:
        words = size // 2  # for one path; each gives two numbers
        noise = np.empty((len(self._streams), len(paths), size), dtype=np.float32)
        for row, stream in zip(noise, self._streams, strict=True):
            bits = stream.read(draw * _DRAW_STRIDE + paths.start * words, len(paths) * words).view(np.uint32)
            bits >>= 8
            bits |= 1  # odd multiples of 2**-24 are exact in float32, and neither 0 nor 1
            row[...] = bits.view(np.int32).reshape(row.shape)
        noise *= 2.0**-24
        np.log(noise, out=noise)
        np.negative(noise, out=noise)
        return np.log(noise, out=noise)


class _Stream:
    """Random 64-bit words that can be read in any order."""

    def __init__(self, seed: int) -> None:
        self.seed, self._position = seed, 0

    @cached_property
    def _generator(self) -> np.random.PCG64DXSM:
        return np.random.PCG64DXSM(self.seed)

    def read(self, start: int, count: int) -> Array:
        self._generator.advance((start - self._position) % (1 << 128))
        self._position = start + count
        return self._generator.random_raw(count)


def truncate(logits: Array, temperature: float, top_k: int, top_p: float) -> Array:
    """Keep the `top_k` likeliest tokens, and of those the fewest that hold over `top_p` of their probability."""
    if top_p >= 1 and not 0 < top_k < logits.shape[-1]:
        return logits
    best = np.sort(logits, axis=-1)[..., ::-1][..., : top_k or None]
    least = best[..., -1:]
    if top_p < 1:
        mass = np.cumsum(np.exp((best - best[..., :1]) / temperature), axis=-1)
        last_kept = (mass[..., :-1] <= top_p * mass[..., -1:]).sum(axis=-1, keepdims=True)
        least = np.take_along_axis(best, last_kept, axis=-1)
    return np.where(logits < least, -np.inf, logits)
