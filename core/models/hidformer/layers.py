"""The small parts that the blocks are made of. Tokens are rows, newest first.

N: tokens, D: model width, G: groups, I and O: inputs and outputs. Leading axes are a batch.
"""

from dataclasses import dataclass

from core.arrays import Array, namespace

_LEAK = 0.01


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
