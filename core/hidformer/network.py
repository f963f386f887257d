"""The two towers and the decoder that joins them. Row 0 of a window is the newest.

L: rows of a window, C: channels, N: tokens, D: model width, G: the real and the imaginary part, W: decoder width.
B: independent series, T: successive windows of a series, oldest first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from core.arrays import Array, namespace
from core.hidformer.attention import LinearAttention, RecursiveAttention, Stack, linear_attention, recursive_attention
from core.hidformer.layers import Linear, TwoLayers, flatten, leaky_relu, standardise
from core.hidformer.sizes import Sizes

History: TypeAlias = tuple[Stack, ...]  # one for each block of the time tower
Dropout: TypeAlias = Callable[[Array], Array]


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
