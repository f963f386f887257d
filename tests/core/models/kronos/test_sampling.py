import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from core.models.kronos.sampling import Sampler, truncate
from core.models.options import ForecastOptions

ODDS = np.array([0.05, 0.4, 0.1, 0.3, 0.15, 1e-30])


def draws(count, seed=0, draw=0, **options):
    logits = np.broadcast_to(np.log(ODDS).astype(np.float32) + 3, (1, count, len(ODDS)))
    return Sampler(ForecastOptions(**options), [seed]).choose(logits, draw, range(count))[0]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.05, 0.4, 0.1, 0.3, 0.15, 0]),
        ({"temperature": 0.5}, [0.05**2, 0.4**2, 0.1**2, 0.3**2, 0.15**2, 0]),
        ({"top_k": 3}, [0, 0.4, 0, 0.3, 0.15, 0]),
        ({"top_k": 99}, [0.05, 0.4, 0.1, 0.3, 0.15, 0]),
        ({"top_p": 0.8}, [0, 0.4, 0, 0.3, 0.15, 0]),
        # Of the best three, two hold 0.7 / 0.85 = 82%. Either limit alone would keep the third.
        ({"top_k": 3, "top_p": 0.8}, [0, 0.4, 0, 0.3, 0, 0]),
        # Cooled first, two hold 0.25 / 0.285 = 88%.
        ({"temperature": 0.5, "top_p": 0.8}, [0, 0.4**2, 0, 0.3**2, 0, 0]),
    ],
)
def test_tokens_come_with_the_odds_worked_by_hand(options, weights):
    counts, weights = np.bincount(draws(40_000, **options), minlength=len(ODDS)), np.array(weights)
    assert not counts[weights == 0].any()
    assert chisquare(counts[weights > 0], 40_000 * weights[weights > 0] / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("options", [{"temperature": 0}, {"temperature": 1e-60}, {"top_k": 1}, {"top_p": 1e-9}])
def test_greedy_takes_the_likeliest(options):
    assert set(draws(100, **options)) == {1}


@pytest.mark.parametrize("other", [{"seed": 1}, {"draw": 1}, {"draw": 2}])
def test_seeds_and_draws_are_independent(other):
    assert np.mean(draws(40_000) == draws(40_000, **other)) == pytest.approx(ODDS @ ODDS, abs=0.01)


def test_a_draw_does_not_depend_on_the_batch_or_the_order():
    logits = np.random.default_rng(0).normal(size=(3, 20, 64)).astype(np.float32)
    together = Sampler(ForecastOptions(), [7, 8, 9]).choose(logits, 5, range(20))
    alone = Sampler(ForecastOptions(), [8])
    alone.choose(logits[1:2], 9, range(20))
    assert (alone.choose(logits[1:2, 12:], 5, range(12, 20)) == together[1, 12:]).all()


def test_rounding_rarely_changes_a_token():
    random = np.random.default_rng(0)
    logits = random.normal(size=(1, 2000, 1024)).astype(np.float32)
    rounded = logits + random.normal(0, 1e-4, logits.shape).astype(np.float32)
    first, second = (Sampler(ForecastOptions(), [0]).choose(each, 0, range(2000)) for each in (logits, rounded))
    assert (first != second).sum() <= 2


@given(st.lists(st.integers(-40, 40), min_size=2, max_size=12, unique=True), st.integers(0, 13), st.floats(0.01, 1))
def test_truncation_keeps_the_fewest_best_tokens_that_pass_top_p(tenths, top_k, top_p):
    logits = np.array(tenths) / 10
    candidates = sorted(logits, reverse=True)[: top_k or None]
    expected = []
    while candidates[len(expected) :] and np.exp(expected).sum() <= top_p * np.exp(candidates).sum():
        expected.append(candidates[len(expected)])
    kept = truncate(logits, 1.0, top_k, top_p)
    assert sorted(kept[np.isfinite(kept)], reverse=True) == expected
