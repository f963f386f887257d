"""The layers that the towers are made of: small parts first, then multi-scale, recursive and linear attention.

Tokens are rows, newest first, and leading axes are a batch.
N: tokens, M: keys, D: model width, A: heads, K: head width, S: slots of history, G: groups.
I and O: inputs and outputs, B: independent series, T: successive windows of a series, oldest first.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from core.arrays import Array, namespace

_LEAK = 0.01
_FEWEST_KEYS = 3


@dataclass(frozen=True)
class Linear:
    weight: Array  # [I, O]
    bias: Array  # [O]

    def __call__(self, x: Array) -> Array:
        """[..., I] -> [..., O]."""
        # One large product, where NumPy would loop over the leading axes.
        return (x.reshape(-1, x.shape[-1]) @ self.weight + self.bias).reshape(*x.shape[:-1], -1)


@dataclass(frozen=True)
class GroupedLinear:
    """An affine map for each group."""

    weight: Array  # [G, I, O]
    bias: Array  # [G, 1, O]

    def __call__(self, x: Array) -> Array:
        """[..., G, N, I] -> [..., G, N, O]."""
        groups_first = x.swapaxes(0, -3)
        y = groups_first.reshape(len(groups_first), -1, x.shape[-1]) @ self.weight + self.bias
        return y.reshape(*groups_first.shape[:-1], -1).swapaxes(0, -3)


@dataclass(frozen=True)
class TwoLayers:
    first: Linear
    second: Linear

    def with_tanh(self, x: Array) -> Array:
        return self.second(namespace(x).tanh(self.first(x)))

    def with_leaky_relu(self, x: Array) -> Array:
        return self.second(leaky_relu(self.first(x)))


def leaky_relu(x: Array) -> Array:
    return namespace(x).maximum(x, _LEAK * x)


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * namespace(x).tanh(0.5 * x)  # unlike the exponential, this cannot overflow


def softmax(x: Array) -> Array:
    """Along the last axis. A score of minus infinity gets a weight of exactly 0."""
    xp = namespace(x)
    raised = xp.exp(x - xp.max(constant(x), axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def standardise(x: Array) -> Array:
    """Give each row mean 0 and deviation 1, with no gain, bias or epsilon. A constant row becomes zeros."""
    centred = x - x.sum(axis=-1, keepdims=True) / x.shape[-1]
    variance = (centred * centred).sum(axis=-1, keepdims=True) / x.shape[-1]
    return centred * (variance + (variance == 0)) ** -0.5


def constant(x: Array) -> Array:
    """Return `x`, through which no gradient then flows."""
    return x.detach() if hasattr(x, "detach") else x


def flatten(x: Array, axes: int = 2) -> Array:
    """Join the last `axes` axes."""
    return x.reshape(*x.shape[:-axes], -1)


class Biases(NamedTuple):
    """The relative terms. None depends on the distance between a query and a key."""

    key: Array  # [..., A, M, K]
    value: Array  # [..., A, M, K]
    content: Array  # [A, N, K]
    position: Array  # [A, N, K]


@dataclass(frozen=True)
class MultiScaleAttention:
    query: Linear  # D -> A K
    key: Linear
    value: Linear
    key_bias: TwoLayers  # N -> D -> A K
    value_bias: TwoLayers
    content_bias: Array  # [A, N, K]
    position_bias: Array
    pooling: TwoLayers  # A K -> D -> A
    feed_forward: TwoLayers  # K -> 4 D -> D


@dataclass(frozen=True)
class CrossAttention:
    projection: Linear  # the context's width -> D
    attention: MultiScaleAttention


@dataclass(frozen=True)
class RecursiveAttention:
    present: MultiScaleAttention
    columns: GroupedLinear  # [D, N, K]
    summary: Linear  # D K -> K
    past: CrossAttention


@dataclass(frozen=True)
class LinearAttention:
    query: GroupedLinear  # [G, D, K]
    key: GroupedLinear


@dataclass(frozen=True)
class Stack:
    """What one recursive layer remembers of earlier windows. It is a value: a layer returns the next one."""

    slots: Array  # [B, S, K], newest first
    filled: int = 0


def head_windows(keys: int, heads: int) -> list[int]:
    """Return how many of the newest keys each head sees."""
    return [max(-(-keys // (head + 1)), min(_FEWEST_KEYS, keys)) for head in range(heads)]


def attention_weights(queries: Array, keys: Array, biases: Biases, known: Array = None) -> Array:
    """Score with the five terms, within each head's window and the `known` keys. -> [..., A, N, M]."""
    xp = namespace(keys)
    heads, count, width = keys.shape[-3:]
    scores = (
        (queries + biases.content) @ keys.mT
        + (queries + biases.position) @ biases.key.mT
        + (keys * biases.key).sum(axis=-1)[..., None, :]
    )
    age = xp.arange(count, device=keys.device)
    visible = xp.stack([age < window for window in head_windows(count, heads)])[:, None, :]  # [A, 1, M]
    return softmax(xp.where(visible if known is None else visible & known, scores / math.sqrt(width), -math.inf))


def attend(queries: Array, keys: Array, values: Array, biases: Biases, known: Array = None) -> Array:
    """The core. queries: [..., A, N, K], keys and values: [..., A, M, K] -> [..., A, N, K]."""
    return attention_weights(queries, keys, biases, known) @ (values + biases.value)


def self_attention(x: Array, w: MultiScaleAttention) -> Array:
    """[..., N, D]."""
    return _multi_scale(x, x, w)


def cross_attention(x: Array, context: Array, w: CrossAttention, known: Array = None) -> Array:
    """x: [..., N, D], context: [..., M, any width] -> [..., N, D]."""
    return _multi_scale(x, w.projection(context), w.attention, known)


def recursive_attention(x: Array, w: RecursiveAttention, stack: Stack) -> tuple[Array, Stack]:
    """Push a summary of each window in turn, and let its tokens read the stack as it then stands. [B, T, N, D]."""
    xp = namespace(x)
    windows, depth = x.shape[1], stack.slots.shape[1]
    attended = self_attention(x, w.present)
    columns = w.columns(attended.mT[..., None, :])  # [B, T, D, 1, K]
    summaries = standardise(w.summary(flatten(columns, 3)))  # [B, T, K]

    # A summary depends on its own window alone, so all T stacks are slices of one list. Only slot 0 learns.
    pushed = constant(xp.concat([xp.flip(summaries, axis=1), stack.slots], axis=1))  # [B, T + S, K]
    rows = xp.arange(windows - 1, -1, -1, device=x.device)[:, None] + xp.arange(depth, device=x.device)  # [T, S]
    memory = xp.concat([summaries[:, :, None], pushed[:, rows[:, 1:]]], axis=2)  # [B, T, S, K]
    known = (rows < windows + stack.filled)[:, None, None, :]
    return cross_attention(attended, memory, w.past, known), Stack(
        pushed[:, :depth], min(depth, stack.filled + windows)
    )


def linear_attention(x: Array, w: LinearAttention, scale: float = 1.0) -> Array:
    """Mix tokens in time linear in their number. Unscaled, the update grows with that number. [..., G, N, D]."""
    queries = sigmoid(w.query(x))  # [..., G, N, K]
    keys = namespace(x).tanh(w.key(x))
    return standardise(x + queries @ (keys.mT @ x * scale))


def _multi_scale(x: Array, context: Array, w: MultiScaleAttention, known: Array = None) -> Array:
    def by_head(rows: Array) -> Array:
        return rows.reshape(*rows.shape[:-1], len(w.content_bias), -1).swapaxes(-2, -3)

    similarity = context @ x.mT  # [..., M, N]
    key_bias, value_bias = by_head(w.key_bias.with_tanh(similarity)), by_head(w.value_bias.with_tanh(similarity))
    biases = Biases(key_bias, value_bias, w.content_bias, w.position_bias)
    heads = attend(by_head(w.query(x)), by_head(w.key(context)), by_head(w.value(context)), biases, known)
    heads = heads.swapaxes(-2, -3)  # [..., N, A, K]
    shares = softmax(w.pooling.with_tanh(flatten(heads)))  # [..., N, A]
    return standardise(x + w.feed_forward.with_leaky_relu((shares[..., None] * heads).sum(axis=-2)))
