"""Dividing the work, among threads or into the pieces of a product, changes no forecast."""

from concurrent.futures import CancelledError, Future
from threading import Thread

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import load_model
from core.forecaster import forecast_origins
from core.models.kronos import blas, forecaster, parallel
from core.models.kronos.attention import KVCache
from core.models.options import ForecastOptions
from core.models.threads import shares
from tests.synthetic import random_bars, weekday_times


@pytest.fixture
def on_threads(folder, monkeypatch):
    """The small test model, made to share even the least work."""
    model = load_model(folder)
    model.wants_all_cores = True
    monkeypatch.setattr(parallel, "_WORK_FOR_A_THREAD", 5)

    def forecast(threads, markets, context=512, paths=7):
        monkeypatch.setattr(forecaster, "allowed_threads", lambda: threads)
        windows = [random_bars(130, seed=seed) for seed in range(markets)]
        options = [ForecastOptions(context=context, paths=paths, seed=seed) for seed in range(markets)]
        forecasts = model.predict_many(windows, [weekday_times(136)[-6:]] * markets, options)
        return np.array([one.paths[..., :4] for one in forecasts])

    return forecast


@pytest.mark.parametrize("context", [512, 132, 6])
@pytest.mark.parametrize(("threads", "markets"), [(2, 1), (3, 1), (8, 1), (2, 9), (8, 3)])
def test_threads_change_no_path(on_threads, threads, markets, context):
    np.testing.assert_allclose(on_threads(threads, markets, context), on_threads(1, markets, context), rtol=1e-6)


def test_a_markets_paths_are_the_same_among_one_and_among_twenty_eight(on_threads):
    np.testing.assert_allclose(on_threads(2, 28, paths=32)[:1], on_threads(2, 1, paths=32), rtol=1e-6)


def test_a_failing_thread_leaves_none_waiting(on_threads, monkeypatch):
    expected, append = on_threads(2, 1), KVCache.append

    def fail_in_the_first_stretch(self, new):
        if self.length == 0:
            raise MemoryError
        append(self, new)

    with monkeypatch.context() as patch:
        patch.setattr(KVCache, "append", fail_in_the_first_stretch)
        for _ in range(3):  # more failures than the pool has threads
            with pytest.raises(MemoryError):
                on_threads(2, 1)
    assert (on_threads(2, 1) == expected).all()


def test_ctrl_c_stops_a_thread_whose_earlier_stretch_never_began(on_threads, monkeypatch):
    outcome = Future()

    def interrupted(work, stretches, threads):
        if len(stretches) == 1:  # the lone market
            return [work(*stretches)]

        def second_stretch():
            try:
                outcome.set_result(work(stretches[1]))
            except CancelledError:
                outcome.set_result("stopped")

        Thread(target=second_stretch, daemon=True).start()
        raise KeyboardInterrupt

    monkeypatch.setattr(parallel, "in_threads", interrupted)
    with pytest.raises(KeyboardInterrupt):
        on_threads(2, 1)
    assert outcome.result(timeout=5) == "stopped"


@pytest.mark.parametrize("threads", [2, 8])
@pytest.mark.parametrize("context", [512, 82])
def test_later_bars_change_no_digit_of_a_batch_on_threads(folder, monkeypatch, threads, context):
    model, bars = load_model(folder), random_bars(104)
    model.wants_all_cores = True
    monkeypatch.setattr(forecaster, "allowed_threads", lambda: threads)

    def paths(end):
        options = ForecastOptions(lookback=80, horizon=5, context=context, paths=5)
        return np.array([one.paths for one in forecast_origins(model, bars[:end], range(101, end + 1), options)])

    for count in (1, 2, 3):
        assert (paths(100 + count) == paths(104)[:count]).all()


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize(("outputs", "inputs"), [(192, 64), (64, 2048), (20, 7), (1000, 1100)])
@pytest.mark.parametrize("tokens", [1, 5, 8, 16, 17, 50])
def test_panels_give_the_plain_product_on_either_kind_of_blas(monkeypatch, in_place, outputs, inputs, tokens):
    monkeypatch.setattr(blas, "multiplies_in_place", lambda: in_place)
    rng = np.random.default_rng(0)
    weight, bias, x = (rng.normal(size=shape) for shape in ((outputs, inputs), outputs, (1, tokens, inputs)))
    [layer] = blas.linears(blas.Projection(weight.astype(np.float32), bias.astype(np.float32)))
    np.testing.assert_allclose(layer(x.astype(np.float32)), x @ weight.T + bias, atol=1e-3)


@given(st.integers(1, 500), st.integers(0, 60), st.integers(1, 16))
def test_shares_hold_everything_once_and_are_even(total, most, threads):
    found = shares(total, most, threads)
    sizes = [len(share) for share in found]
    assert [index for share in found for index in share] == list(range(total))
    assert max(1, max(sizes) - 1) <= min(sizes) <= max(sizes) <= max(most, 1)
    assert len(found) == total or len(found) % threads == 0
