"""The two towers, the decoder that joins them, and the head that gives every step's quantiles in one pass.

L: rows of a window (row 0 is the newest), C: channels, N: tokens, D: model width, G: the real and the imaginary part.
W: decoder width, H: horizon, F: facts about a coming bar, Q: levels.
B: independent series, T: successive windows of a series, oldest first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from core.arrays import Array, namespace
from core.models.forecast import LEVELS
from core.models.hidformer.layers import (
    Linear,
    LinearAttention,
    RecursiveAttention,
    Stack,
    TwoLayers,
    flatten,
    leaky_relu,
    linear_attention,
    recursive_attention,
    standardise,
)

History: TypeAlias = tuple[Stack, ...]  # one for each block of the time tower
Dropout: TypeAlias = Callable[[Array], Array]

_NORMAL_GAPS = np.diff([NormalDist().inv_cdf(level) for level in LEVELS], prepend=0.0).clip(min=0).tolist()
_MEDIAN = LEVELS.index(0.5)
_LARGEST_LOG = 5.0  # bounds each output, so that no input can overflow
_DRIFT = 0.1  # slows the median's learning: nearly all of its gradient is noise


@dataclass(frozen=True)
class Sizes:
    """The defaults are those of the shipped model."""

    window: int = 64  # rows that the towers read at once
    segment: int = 8  # rows of a token
    stride: int = 4  # rows from one token to the next
    width: int = 32  # of a token
    heads: int = 4
    head_width: int = 8
    depth: int = 4  # slots of a history stack
    hop: int = 31  # rows from one window to the next
    time_blocks: int = 3
    frequency_blocks: int = 2
    decoder_width: int = 96
    horizon: int = 24  # steps that it is trained on

    @property
    def reach(self) -> int:
        """Rows in all the windows that fill the history."""
        return self.window + (self.depth - 1) * self.hop

    @property
    def time_tokens(self) -> list[int]:
        return self._tokens(self.window, self.time_blocks)

    @property
    def frequency_tokens(self) -> list[int]:
        return self._tokens(self.window // 2 + 1, self.frequency_blocks)

    def _tokens(self, rows: int, blocks: int) -> list[int]:
        """Return the count in each block: a merge halves it, rounding up."""
        first = (rows - self.segment) // self.stride + 1
        return [-(-first // 2**block) for block in range(blocks)]


@dataclass(frozen=True)
class TimeBlock:
    entry: Linear  # embeds segments in a tower's first block, and merges pairs of tokens in the others
    attention: RecursiveAttention
    feed_forward: TwoLayers


@dataclass(frozen=True)
class FrequencyBlock:
    entry: Linear
    attention: LinearAttention
    feed_forward: TwoLayers


@dataclass(frozen=True)
class Network:
    sizes: Sizes
    time: tuple[TimeBlock, ...]
    frequency: tuple[FrequencyBlock, ...]
    decoder: Linear  # the MLP's first layer. A head holds the rest.

    def empty_history(self, series: int) -> History:
        like = self.decoder.bias
        shape = (series, self.sizes.depth, self.sizes.head_width)
        return (Stack(namespace(like).zeros(shape, dtype=like.dtype, device=like.device)),) * len(self.time)


def cut(rows: Array, length: int, stride: int) -> Array:
    """Cut runs from row 0 on, so that only the last rows are left over. [..., L, C] -> [..., N, length, C]."""
    xp = namespace(rows)
    starts = xp.arange(0, rows.shape[-2] - length + 1, stride, device=rows.device)
    return rows[..., starts[:, None] + xp.arange(length, device=rows.device), :]


def windows_of(rows: Array, sizes: Sizes) -> Array:
    """Cut the windows that fill the history, the last of which ends at row 0. [B, reach, C] -> [B, T, L, C]."""
    return namespace(rows).flip(cut(rows, sizes.window, sizes.hop), axis=1)


def pairs(x: Array) -> Array:
    """Join neighbouring tokens. An oldest one that is left over pairs with itself. [..., N, D] -> [..., N / 2, 2 D]."""
    if x.shape[-2] % 2:
        x = namespace(x).concat([x, x[..., -1:, :]], axis=-2)
    return x.reshape(*x.shape[:-2], -1, 2 * x.shape[-1])


def time_tower(windows: Array, w: Network, history: History) -> tuple[list[Array], History]:
    """Return each block's tokens, [B, T, N D], and the history after the last window."""
    x = flatten(cut(windows, w.sizes.segment, w.sizes.stride))
    outputs, stacks = [], []
    for block, before in zip(w.time, history, strict=True):
        x, after = recursive_attention(block.entry(x), block.attention, before)
        x = standardise(x + block.feed_forward.with_leaky_relu(x))
        outputs.append(flatten(x))
        stacks.append(after)
        x = pairs(x)
    return outputs, tuple(stacks)


def frequency_tower(windows: Array, w: Network) -> list[Array]:
    """Return each block's tokens. [B, T, G N D]."""
    xp = namespace(windows)
    spectrum = xp.fft.rfft(windows, axis=-2, norm="ortho")
    # Magnitudes alone could not tell a rise from a fall.
    x = flatten(cut(xp.stack([spectrum.real, spectrum.imag], axis=-3), w.sizes.segment, w.sizes.stride))
    outputs = []
    for block in w.frequency:
        x = linear_attention(block.entry(x), block.attention, scale=1 / x.shape[-2])
        x = standardise(x + block.feed_forward.with_leaky_relu(x))
        outputs.append(flatten(x, 3))
        x = pairs(x)
    return outputs


def encode(windows: Array, w: Network, history: History, dropout: Dropout | None = None) -> tuple[Array, History]:
    """Sum up each window and those before it. [B, T, L, C] -> [B, T, W], and the history to carry on from."""
    in_time, history = time_tower(windows, w, history)
    tokens = namespace(windows).concat([*in_time, *frequency_tower(windows, w)], axis=-1)
    return leaky_relu(w.decoder(dropout(tokens) if dropout else tokens)), history


def encode_afresh(rows: Array, w: Network, dropout: Dropout | None) -> Array:
    """Encode with an empty history. [B, reach, C] -> [B, T, W]."""
    return encode(windows_of(rows, w.sizes), w, w.empty_history(len(rows)), dropout)[0]


@dataclass(frozen=True)
class QuantileModel:
    network: Network
    context: Linear  # W -> W
    coming: Linear  # F -> W
    output: TwoLayers  # W -> W -> a step's spread, the median, and the Q - 1 gaps between the levels


def quantiles(rows: Array, coming: Array, w: QuantileModel, dropout: Dropout | None = None) -> Array:
    """Forecast the summed returns after the last T windows. rows: [B, reach, C], coming: [B, T, H, F] -> [B, T, H, Q].

    Variances add up along the horizon and the gaps are positive, so the quantiles cannot cross. No step depends on
    a later one.
    """
    xp = namespace(rows)
    encoded = encode_afresh(rows, w.network, dropout)
    steps = leaky_relu(w.context(encoded[:, -coming.shape[1] :, None]) + w.coming(coming))  # [B, T, H, W]
    output = _LARGEST_LOG * xp.tanh(w.output.with_leaky_relu(steps) / _LARGEST_LOG)
    spread = xp.sqrt(xp.cumulative_sum(xp.exp(2 * output[..., :1]), axis=-2))
    gaps = xp.exp(output[..., 1:]) * xp.asarray(_NORMAL_GAPS, dtype=rows.dtype, device=rows.device)  # the first is 0
    shape = xp.cumulative_sum(gaps, axis=-1)
    return spread * (shape - shape[..., _MEDIAN, None] + _DRIFT * output[..., 1:2])
