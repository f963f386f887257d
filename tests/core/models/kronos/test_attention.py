"""The softmax skips its usual subtraction, which must not show however large or small the scores are."""

import numpy as np
import pytest
from scipy.special import softmax

from core.models.kronos.attention import KeysValues, causal_attention

TOKENS = 60  # more than one block of queries
OFFSETS = [-1e3, -100, -47, 0, 54, 86, 1e3]  # on both sides of each bound of the totals, and of float32's


def inputs(offset):
    """Queries, keys and values, in which every other query's scores lie around `offset`."""
    queries, keys, values = np.random.default_rng(0).normal(size=(3, 2, 1, 1, TOKENS, 4)).astype(np.float32)
    keys[..., 0], queries[..., ::2, 0] = 1, offset
    return queries, keys, values


@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("shared", [0, 7])
def test_extreme_scores_give_the_plain_softmax(offset, shared):
    queries, keys, values = inputs(offset)
    scores = np.where(np.tri(TOKENS), queries.astype(float) @ keys.mT, -np.inf)
    own, before = KeysValues(keys[..., shared:, :], values[..., shared:, :]), KeysValues(keys, values).first(shared)
    attended = causal_attention(queries[..., shared:, :], own, before if shared else None)
    np.testing.assert_allclose(attended, (softmax(scores, axis=-1) @ values)[..., shared:, :], atol=3e-4)


def test_an_extreme_query_changes_no_digit_of_the_others():
    usual, extreme = (causal_attention(queries, KeysValues(*rest)) for queries, *rest in map(inputs, (0, 1e3)))
    assert (usual[..., 1::2, :] == extreme[..., 1::2, :]).all()


@pytest.mark.parametrize("offset", OFFSETS)
def test_extreme_scores_give_torchs_own_gradients(offset):
    torch = pytest.importorskip("torch")
    ours = [torch.tensor(part, requires_grad=True) for part in inputs(offset)]
    theirs = [part.detach().double().requires_grad_() for part in ours]
    causal_attention(ours[0], KeysValues(*ours[1:])).square().mean().backward()
    torch.nn.functional.scaled_dot_product_attention(*theirs, is_causal=True, scale=1).square().mean().backward()
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found.grad, expected.grad, atol=1e-3 * float(expected.grad.abs().max()))
