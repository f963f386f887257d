"""Name and shape every tensor. The same description draws new weights and arranges existing ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from core.arrays import Array
from core.models.forecast import LEVELS
from core.models.hidformer.inputs import CHANNELS, COMING_FACTS
from core.models.hidformer.layers import (
    CrossAttention,
    GroupedLinear,
    Linear,
    LinearAttention,
    MultiScaleAttention,
    RecursiveAttention,
    TwoLayers,
)
from core.models.hidformer.network import FrequencyBlock, Network, QuantileModel, Sizes, TimeBlock

# Takes a tensor's name, its shape, and the deviation of its starting values.
Source: TypeAlias = Callable[[str, tuple[int, ...], float], Array]

_PARTS_OF_A_SPECTRUM = 2
_BRANCH_GAIN = 0.3  # a residual branch starts small


class Drawn:
    """A source of starting weights, which it keeps."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self.tensors: dict[str, NDArray[np.float32]] = {}

    def __call__(self, name: str, shape: tuple[int, ...], deviation: float) -> Array:
        self.tensors[name] = self._random.normal(0, deviation, shape).astype(np.float32)
        return self.tensors[name]


def taken_from(tensors: Mapping[str, Array]) -> Source:
    return lambda name, shape, deviation: tensors[name]


@dataclass(frozen=True)
class Builder:
    sizes: Sizes
    source: Source

    def quantile_model(self) -> QuantileModel:
        """Its last layer starts at zero, which makes it a Gaussian random walk."""
        width = self.sizes.decoder_width
        return QuantileModel(
            self.network(CHANNELS),
            self.linear("head.context", width, width),
            self.linear("head.coming", COMING_FACTS, width),
            self.two_layers("head.output", width, width, 1 + len(LEVELS), last_gain=0),
        )

    def network(self, channels: int) -> Network:
        sizes, width = self.sizes, self.sizes.width

        def entry(name: str, index: int) -> Linear:
            return self.linear(f"{name}.entry", 2 * width if index else sizes.segment * channels, width)

        def feed_forward(name: str) -> TwoLayers:
            return self.two_layers(f"{name}.feed_forward", width, 2 * width, width, last_gain=_BRANCH_GAIN)

        time, frequency = [], []
        for index, tokens in enumerate(sizes.time_tokens):
            name = f"time.{index}"
            time.append(TimeBlock(entry(name, index), self.recursive_attention(name, tokens), feed_forward(name)))
        for index in range(sizes.frequency_blocks):
            name = f"frequency.{index}"
            attention = self.linear_attention(name, _PARTS_OF_A_SPECTRUM)
            frequency.append(FrequencyBlock(entry(name, index), attention, feed_forward(name)))
        tokens = sum(sizes.time_tokens) + _PARTS_OF_A_SPECTRUM * sum(sizes.frequency_tokens)
        decoder = self.linear("decoder", tokens * width, sizes.decoder_width, gain=_BRANCH_GAIN)
        return Network(sizes, tuple(time), tuple(frequency), decoder)

    def recursive_attention(self, name: str, tokens: int) -> RecursiveAttention:
        width, head_width = self.sizes.width, self.sizes.head_width
        return RecursiveAttention(
            self.self_attention(f"{name}.present", tokens),
            self.grouped(f"{name}.columns", width, tokens, head_width),
            self.linear(f"{name}.summary", width * head_width, head_width),
            self.cross_attention(f"{name}.past", tokens, head_width),
        )

    def cross_attention(self, name: str, tokens: int, context_width: int) -> CrossAttention:
        projection = self.linear(f"{name}.projection", context_width, self.sizes.width)
        return CrossAttention(projection, self.self_attention(name, tokens))

    def self_attention(self, name: str, tokens: int) -> MultiScaleAttention:
        width, heads, head_width = self.sizes.width, self.sizes.heads, self.sizes.head_width
        joined = heads * head_width

        def bias(part: str) -> TwoLayers:
            # A similarity sums `width` products, and at the usual gain it would saturate the tanh.
            first = self.linear(f"{name}.{part}.first", tokens, width, gain=1 / width)
            return TwoLayers(first, self.linear(f"{name}.{part}.second", width, joined, gain=_BRANCH_GAIN))

        return MultiScaleAttention(
            query=self.linear(f"{name}.query", width, joined),
            key=self.linear(f"{name}.key", width, joined),
            value=self.linear(f"{name}.value", width, joined),
            key_bias=bias("key_bias"),
            value_bias=bias("value_bias"),
            content_bias=self.source(f"{name}.content_bias", (heads, tokens, head_width), 0),
            position_bias=self.source(f"{name}.position_bias", (heads, tokens, head_width), 0),
            pooling=self.two_layers(f"{name}.pooling", joined, width, heads),
            feed_forward=self.two_layers(f"{name}.feed_forward", head_width, 4 * width, width, last_gain=_BRANCH_GAIN),
        )

    def linear_attention(self, name: str, groups: int) -> LinearAttention:
        shape = (groups, self.sizes.width, self.sizes.head_width)
        return LinearAttention(self.grouped(f"{name}.query", *shape), self.grouped(f"{name}.key", *shape))

    def two_layers(self, name: str, inputs: int, hidden: int, outputs: int, last_gain: float = 1) -> TwoLayers:
        first = self.linear(f"{name}.first", inputs, hidden)
        return TwoLayers(first, self.linear(f"{name}.second", hidden, outputs, last_gain))

    def linear(self, name: str, inputs: int, outputs: int, gain: float = 1) -> Linear:
        weight = self.source(f"{name}.weight", (inputs, outputs), gain / max(inputs, 1) ** 0.5)
        return Linear(weight, self.source(f"{name}.bias", (outputs,), 0))

    def grouped(self, name: str, groups: int, inputs: int, outputs: int) -> GroupedLinear:
        weight = self.source(f"{name}.weight", (groups, inputs, outputs), inputs**-0.5)
        return GroupedLinear(weight, self.source(f"{name}.bias", (groups, 1, outputs), 0))
