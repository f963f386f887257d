"""Bars to tokens and back: an encoder, binary spherical quantisation and a decoder.

B: markets, P: paths, T: bars, C: the six columns of a bar, Z: bits of both tokens together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.arrays import Array, namespace
from core.models.kronos.attention import KVCache
from core.models.kronos.blas import Linear, sum_of_squares
from core.models.kronos.config import TokenizerConfig
from core.models.kronos.layers import Transformer, transform

_NEARLY_ZERO = 1e-24


class Tokens(NamedTuple):
    coarse: Array  # [B, P, T]
    fine: Array

    def between(self, start: int, stop: int | None = None) -> "Tokens":
        return Tokens(self.coarse[..., start:stop], self.fine[..., start:stop])


@dataclass(frozen=True)
class Tokenizer:
    config: TokenizerConfig
    from_bars: Linear
    encoder: Transformer
    to_latent: Linear
    from_code: Linear
    decoder: Transformer
    to_bars: Linear


def encode(bars: Array, w: Tokenizer, caches: Sequence[KVCache] = ()) -> Array:
    """Return each normalised bar's latent, a point on the unit sphere. [B, P, T, C] -> [B, P, T, Z]."""
    latent = w.to_latent(transform(w.from_bars(bars), w.encoder, caches))
    return latent * (sum_of_squares(latent) + _NEARLY_ZERO) ** -0.5


def quantise(latent: Array, config: TokenizerConfig) -> Tokens:
    """Read the latent's signs as bits, least significant first. The coarse token comes first."""
    index = ((latent > 0) * (1 << namespace(latent).arange(latent.shape[-1], device=latent.device))).sum(axis=-1)
    return Tokens(index & ((1 << config.s1_bits) - 1), index >> config.s1_bits)


def code_of(tokens: Tokens, config: TokenizerConfig) -> Array:
    """Return the point on the unit sphere that each pair of tokens stands for. [B, P, T, Z]."""
    bits = config.s1_bits + config.s2_bits
    index = tokens.coarse | (tokens.fine << config.s1_bits)
    corner = np.float32(bits**-0.5)
    return np.where(index[..., None] & (1 << np.arange(bits)), corner, -corner)


def decode(code: Array, w: Tokenizer, caches: Sequence[KVCache] = ()) -> Array:
    """Return the normalised bars. [B, P, T, Z] -> [B, P, T, C]."""
    return w.to_bars(transform(w.from_code(code), w.decoder, caches))
