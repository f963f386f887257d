"""Segments, merging, the history, and the two heads."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from benchmarks.point_head import point_model, points
from core.models.forecast import LEVELS
from core.models.hidformer.inputs import CHANNELS, COMING_FACTS
from core.models.hidformer.network import Sizes, cut, encode, frequency_tower, pairs, quantiles, windows_of
from core.models.hidformer.weights import Builder, Drawn
from tests.core.models.hidformer.conftest import SMALL, random_builder

NETWORK = random_builder()[0].network(channels=2)
WINDOWS = np.random.default_rng(0).normal(size=(2, 17, SMALL.window, 2))


def afresh(windows):
    return encode(windows, NETWORK, NETWORK.empty_history(len(windows)))[0]


def test_segments_start_at_the_newest_row_and_drop_only_the_oldest():
    assert cut(np.arange(8)[:, None], 3, 2)[..., 0].tolist() == [[0, 1, 2], [2, 3, 4], [4, 5, 6]]


def test_the_last_window_holds_the_newest_row():
    sizes = Sizes(window=3, hop=2, depth=3)
    assert windows_of(np.arange(7)[None, :, None], sizes)[0, :, :, 0].tolist() == [[4, 5, 6], [2, 3, 4], [0, 1, 2]]


def test_merging_halves_the_tokens_and_repeats_an_odd_oldest_one():
    assert pairs(np.arange(5)[:, None]).tolist() == [[0, 1], [2, 3], [4, 4]]
    assert Sizes(window=128, segment=16, stride=8, time_blocks=3).time_tokens == [15, 8, 4]


def test_the_frequency_tower_tells_a_rise_from_a_fall():
    assert not np.allclose(frequency_tower(WINDOWS, NETWORK)[0], frequency_tower(-WINDOWS, NETWORK)[0], atol=0.1)


@pytest.mark.parametrize("at_once", [1, 3, 7])
def test_streaming_equals_one_batch(at_once):
    history, outputs = NETWORK.empty_history(2), []
    for start in range(0, 17, at_once):
        output, history = encode(WINDOWS[:, start : start + at_once], NETWORK, history)
        outputs.append(output)
    np.testing.assert_allclose(np.concatenate(outputs, axis=1), afresh(WINDOWS), atol=1e-10)


def test_a_window_changes_only_later_outputs_of_its_own_series_as_far_as_the_stacks_reach():
    other = WINDOWS.copy()
    other[0, 2] += 1
    changed = (afresh(other) != afresh(WINDOWS)).any(axis=-1)
    assert np.flatnonzero(changed[0]).tolist() == list(range(2, 3 + SMALL.time_blocks * (SMALL.depth - 1)))
    assert not changed[1].any()


def test_a_history_is_a_value_that_later_windows_leave_as_it_was():
    empty = NETWORK.empty_history(2)
    first, history = encode(WINDOWS[:, :1], NETWORK, empty)
    _, history = encode(WINDOWS[:, 1:], NETWORK, history)
    assert not np.allclose(encode(WINDOWS[:, :1], NETWORK, history)[0], first)
    assert (encode(WINDOWS[:, :1], NETWORK, empty)[0] == first).all()


def test_untrained_quantiles_are_those_of_a_gaussian_random_walk():
    model = Builder(SMALL, Drawn(0)).quantile_model()
    forecast = quantiles(np.ones((1, SMALL.reach, CHANNELS)), np.ones((1, 1, 4, COMING_FACTS)), model)
    expected = [[NormalDist(0, step**0.5).inv_cdf(level) for level in LEVELS] for step in (1, 2, 3, 4)]
    np.testing.assert_allclose(forecast[0, 0], expected, atol=1e-9)


@pytest.mark.parametrize("size", [1, 1e6])
def test_quantiles_never_cross_whatever_the_weights_and_inputs(size):
    model, random = random_builder(dtype=np.float32)[0].quantile_model(), np.random.default_rng(0)
    rows = random.normal(0, size, (50, SMALL.reach, CHANNELS)).astype(np.float32)
    forecast = quantiles(rows, random.normal(0, size, (50, 2, 30, COMING_FACTS)).astype(np.float32), model)
    assert np.isfinite(forecast).all()
    assert (np.diff(forecast) >= 0).all()


@pytest.mark.parametrize("towers", [{}, {"time_blocks": 0}, {"frequency_blocks": 0}])
def test_points_follow_the_level_and_the_scale_of_their_series(towers):
    model = point_model(random_builder(replace(SMALL, **towers))[0])
    rows = np.random.default_rng(0).normal(size=(3, SMALL.reach))
    np.testing.assert_allclose(points(40 * rows + 7, model), 40 * points(rows, model) + 7, atol=1e-3)
