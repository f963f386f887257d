"""Torch's gradients of the layers against finite differences of the same layers on NumPy, in float64."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.point_head import point_model, points
from core.models.hidformer.inputs import CHANNELS, COMING_FACTS
from core.models.hidformer.layers import (
    Stack,
    cross_attention,
    linear_attention,
    recursive_attention,
    self_attention,
)
from core.models.hidformer.network import quantiles
from core.models.hidformer.weights import Builder, taken_from
from tests.core.models.hidformer.conftest import SMALL, random_builder

torch = pytest.importorskip("torch")

STEP = 1e-6
ONE_WINDOW = replace(SMALL, depth=1)  # older slots pass no gradient, on purpose


def given(builder, name, *shape):
    return builder.source(name, shape, 1)


def recursive(b):
    slots = given(b, "x", 2, 1, 5, 6)
    history = np.random.default_rng(1).normal(size=(2, 5, 4))
    stack = Stack(torch.tensor(history) if torch.is_tensor(slots) else history, filled=3)
    return recursive_attention(slots, b.recursive_attention("", 5), stack)[0]


BLOCKS = {
    "self": lambda b: self_attention(given(b, "x", 2, 5, 6), b.self_attention("", 5)),
    "cross": lambda b: cross_attention(given(b, "x", 2, 5, 6), given(b, "y", 2, 9, 3), b.cross_attention("", 5, 3)),
    "recursive": recursive,
    "linear": lambda b: linear_attention(given(b, "x", 3, 2, 5, 6), b.linear_attention("", 2)),
    "points": lambda b: points(given(b, "x", 2, 12), point_model(b)),
    "quantiles": lambda b: quantiles(
        given(b, "x", 2, 12, CHANNELS), given(b, "coming", 2, 1, 4, COMING_FACTS), b.quantile_model()
    ),
}


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_every_gradient_matches_finite_differences(block):
    builder, tensors = random_builder(ONE_WINDOW)
    output, random = block(builder), np.random.default_rng(2)
    probe = random.normal(size=output.shape)
    leaves = {name: torch.tensor(tensor, requires_grad=True) for name, tensor in tensors.items()}
    on_torch = block(Builder(ONE_WINDOW, taken_from(leaves)))
    np.testing.assert_allclose(on_torch.detach(), output, rtol=1e-9, atol=1e-12)
    (on_torch * torch.tensor(probe)).sum().backward()

    for name, tensor in tensors.items():
        direction = random.normal(size=tensor.shape)
        up, down = (
            (block(Builder(ONE_WINDOW, taken_from(tensors | {name: tensor + step * direction}))) * probe).sum()
            for step in (STEP, -STEP)
        )
        slope = (leaves[name].grad.numpy() * direction).sum()
        assert slope == pytest.approx((up - down) / (2 * STEP), rel=1e-5, abs=1e-7), name


def test_only_the_newest_slot_passes_a_gradient():
    builder, tensors = random_builder()
    builder.recursive_attention("", 5)
    w = Builder(SMALL, lambda name, *_: torch.tensor(tensors[name])).recursive_attention("", 5)
    windows = torch.tensor(np.random.default_rng(0).normal(size=(1, 3, 5, 6)), requires_grad=True)
    output, _ = recursive_attention(windows, w, Stack(torch.zeros(1, 5, 4, dtype=torch.float64)))
    output[0, -1, 0, 0].backward()
    assert (windows.grad != 0).flatten(2).any(dim=2).tolist() == [[False, False, True]]
