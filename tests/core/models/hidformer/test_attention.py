"""Each block against its formula, spelled out one number at a time."""

import numpy as np
import pytest

from core.models.hidformer.layers import (
    Biases,
    Stack,
    attend,
    attention_weights,
    cross_attention,
    head_windows,
    linear_attention,
    recursive_attention,
    self_attention,
    standardise,
)
from tests.core.models.hidformer.conftest import SMALL, random_builder

WINDOWS = {120: [120, 60, 40, 30], 16: [16, 8, 6, 4], 10: [10, 5, 4, 3], 9: [9, 5, 3, 3], 2: [2, 2, 2, 2]}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def core_inputs(heads=4, tokens=5, keys=10, width=3):
    queries, content, position = noise(3, heads, tokens, width)
    keys, values, key_bias, value_bias = noise(4, heads, keys, width)
    return queries, keys, values, Biases(key_bias, value_bias, content, position)


def norm(x):
    return (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)


def shares(scores):
    return np.exp(scores) / np.exp(scores).sum(axis=-1, keepdims=True)


def affine(x, layer):
    return x @ layer.weight + layer.bias


def core_by_hand(q, k, v, b, windows):
    out = np.zeros_like(q)
    for h, i in np.ndindex(q.shape[:2]):
        scores = [
            q[h, i] @ k[h, j]
            + q[h, i] @ b.key[h, j]
            + k[h, j] @ b.key[h, j]
            + b.content[h, i] @ k[h, j]
            + b.position[h, i] @ b.key[h, j]
            for j in range(windows[h])
        ]
        out[h, i] = shares(np.array(scores) / q.shape[-1] ** 0.5) @ (v + b.value)[h, : windows[h]]
    return out


def layer_by_hand(x, z, w, windows):
    def heads(rows):
        return np.array(np.split(rows, len(windows), axis=1))

    def mlp(rows, layers, activation=np.tanh):
        return affine(activation(affine(rows, layers.first)), layers.second)

    key_bias, value_bias = heads(mlp(z @ x.T, w.key_bias)), heads(mlp(z @ x.T, w.value_bias))
    biases = Biases(key_bias, value_bias, w.content_bias, w.position_bias)
    out = core_by_hand(heads(affine(x, w.query)), heads(affine(z, w.key)), heads(affine(z, w.value)), biases, windows)
    pooled = np.einsum("nh,hnk->nk", shares(mlp(np.hstack(out), w.pooling)), out)
    return norm(x + mlp(pooled, w.feed_forward, lambda rows: np.where(rows > 0, rows, 0.01 * rows)))


@pytest.mark.parametrize(("keys", "windows"), WINDOWS.items())
def test_each_head_spreads_its_weight_over_its_window_alone(keys, windows):
    assert head_windows(keys, 4) == windows
    queries, keys, _, biases = core_inputs(keys=keys)
    weights = attention_weights(queries, keys, biases)
    np.testing.assert_allclose(weights.sum(axis=-1), 1)
    for head, window in zip(weights, windows, strict=True):
        assert (head[:, :window] > 0).all()
        assert (head[:, window:] == 0).all()


def test_core_follows_the_five_term_score():
    np.testing.assert_allclose(attend(*core_inputs()), core_by_hand(*core_inputs(), WINDOWS[10]))


def test_a_key_outside_a_window_does_not_reach_that_head():
    queries, keys, values, biases = core_inputs()
    before = attend(queries, keys, values, biases)
    for tensor in (keys, values, biases.key, biases.value):
        tensor[:, 4] += 50
    changed = (attend(queries, keys, values, biases) != before).any(axis=(1, 2))
    assert changed.tolist() == [True, True, False, False]


@pytest.mark.parametrize("score", [-20.0, -1e4, 1e4])
def test_weights_sum_to_one_however_far_the_scores_are_from_zero(score):
    keys = np.full((4, 10, 1), score, np.float32)
    np.testing.assert_allclose(attention_weights(np.ones((4, 2, 1)), keys, Biases(0 * keys, 0, 0, 0)).sum(axis=-1), 1)


def test_one_head_without_biases_is_ordinary_attention():
    torch = pytest.importorskip("torch")
    *inputs, biases = core_inputs(heads=1)
    ordinary = torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, inputs))
    np.testing.assert_allclose(attend(*inputs, Biases(*map(np.zeros_like, biases))), ordinary)


def test_self_and_cross_attention_follow_their_formulas():
    w, x, context = random_builder()[0].cross_attention("", 9, 2), noise(9, SMALL.width), noise(16, 2)
    np.testing.assert_allclose(self_attention(x, w.attention), layer_by_hand(x, x, w.attention, WINDOWS[9][:3]))
    expected = layer_by_hand(x, affine(context, w.projection), w.attention, WINDOWS[16][:3])
    np.testing.assert_allclose(cross_attention(x, context, w), expected)


def test_recursive_attention_pushes_then_reads_only_the_filled_slots():
    w, windows = random_builder()[0].recursive_attention("", 9), noise(8, 9, SMALL.width)
    outputs, stack = recursive_attention(windows[None], w, Stack(noise(1, SMALL.depth, SMALL.head_width)))
    memory = []
    for x, output in zip(windows, outputs[0], strict=True):
        attended = layer_by_hand(x, x, w.present, WINDOWS[9][:3])
        columns = [attended[:, c] @ w.columns.weight[c] + w.columns.bias[c, 0] for c in range(SMALL.width)]
        memory = [norm(affine(np.concatenate(columns), w.summary)), *memory][: SMALL.depth]
        seen = [min(window, len(memory)) for window in (5, 3, 3)]
        context = affine(np.array(memory), w.past.projection)
        np.testing.assert_allclose(output, layer_by_hand(attended, context, w.past.attention, seen))
    np.testing.assert_allclose(stack.slots[0], memory)
    assert stack.filled == SMALL.depth


@pytest.mark.parametrize("scale", [1, 1 / 7])
def test_linear_attention_equals_its_quadratic_form_in_each_group(scale):
    w, x = random_builder()[0].linear_attention("", 2), noise(3, 2, 7, SMALL.width)
    output = linear_attention(x, w, scale)
    for series, group in np.ndindex(3, 2):
        rows = x[series, group]
        queries = 1 / (1 + np.exp(-(rows @ w.query.weight[group] + w.query.bias[group])))
        keys = np.tanh(rows @ w.key.weight[group] + w.key.bias[group])
        np.testing.assert_allclose(output[series, group], norm(rows + scale * (queries @ keys.T) @ rows))


def test_norm_works_row_by_row_and_leaves_a_constant_row_at_zero():
    np.testing.assert_allclose(standardise(np.array([[1.0, 3.0], [5.0, 5.0], [4e-9, 0.0]])), [[-1, 1], [0, 0], [1, -1]])
