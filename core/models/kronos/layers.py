"""The transformer that the tokenizer and the predictor are both made of.

B: markets, P: paths, T: tokens of a path, D: model width, F: feed-forward width, A: heads, K: head width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from core.arrays import Array, namespace
from core.models.kronos.attention import Heads, KeysValues, KVCache, causal_attention
from core.models.kronos.blas import Linear, as_complex, as_real, sum_of_squares

_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Block:
    """The norms' gains and the constant factors are inside these weights: see `folding`."""

    queries_keys_values: Linear  # D -> 3 D
    mix: Linear  # D -> D
    half_gate: Linear  # D -> F
    up: Linear  # D -> F
    down: Linear  # F -> D


@dataclass(frozen=True)
class Transformer:
    blocks: tuple[Block, ...]
    heads: int
    frequencies: Array  # [K / 2], in radians for each position

    @property
    def layers(self) -> list[Heads]:
        return [Heads(self.heads, 2 * len(self.frequencies))] * len(self.blocks)


def rms_norm(x: Array) -> Array:
    """Scale each token to a root mean square of 1. [..., D]."""
    return x * (sum_of_squares(x) / x.shape[-1] + _NORM_EPSILON) ** -0.5


def rotation(w: Transformer, first_position: int, count: int) -> Array:
    """Return the rotary embedding, as a complex factor for each pair of the queries and keys. [T, D]."""
    xp = namespace(w.frequencies)
    positions = xp.arange(first_position, first_position + count, dtype=xp.float32, device=w.frequencies.device)
    angles = positions[:, None] * w.frequencies
    return xp.tile(xp.cos(angles) + 1j * xp.sin(angles), (1, 2 * w.heads))


def split_heads(x: Array, heads: int) -> Array:
    """[B, P, T, A * K] -> [A, B, P, T, K]."""
    return namespace(x).permute_dims(x.reshape(*x.shape[:-1], heads, -1), (3, 0, 1, 2, 4))


def join_heads(x: Array) -> Array:
    """[A, B, P, T, K] -> [B, P, T, A * K]."""
    return namespace(x).permute_dims(x, (1, 2, 3, 0, 4)).reshape(*x.shape[1:-1], -1)


def self_attention(x: Array, w: Block, heads: int, turns: Array, cache: KVCache | None) -> Array:
    width = x.shape[-1]
    projected = w.queries_keys_values(x)
    rotated = split_heads(as_real(as_complex(projected[..., : 2 * width]) * turns), 2 * heads)
    queries, new = rotated[:heads], KeysValues(rotated[heads:], split_heads(projected[..., 2 * width :], heads))
    if cache is None:
        return w.mix(join_heads(causal_attention(queries, new)))
    cache.append(new)
    return w.mix(join_heads(cache.attend(queries)))


def swiglu(x: Array, w: Block) -> Array:
    # silu(g) = g/2 * (1 + tanh(g/2)), which is quicker than the exponential and cannot overflow.
    half_gate = w.half_gate(x)
    gated = namespace(x).tanh(half_gate) + 1
    gated *= half_gate
    gated *= w.up(x)
    return w.down(gated)


def transform(x: Array, w: Transformer, caches: Sequence[KVCache] = ()) -> Array:
    """Run the blocks. With a cache for each, `x` continues what they have read, and is added to them. [B, P, T, D]."""
    turns = rotation(w, caches[0].length if caches else 0, x.shape[2])
    for index, block in enumerate(w.blocks):
        x = x + self_attention(rms_norm(x), block, w.heads, turns, caches[index] if caches else None)
        x = x + swiglu(rms_norm(x), block)
    return x
