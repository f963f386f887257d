"""What a strategy is shown in a backtest, and which prices its forecasts read."""

from dataclasses import fields, replace

import numpy as np
import pytest

from bridge.backtest import backtest, make_plan
from bridge.backtest.replay import replay
from bridge.home import Home
from config.schema import Settings
from core import BarcastError, Bars, Forecast, Timeframe, load_model
from core.models.blend import Blend
from strategies.strategy import Strategy
from tests.bridge.backtest.conftest import time_of
from tests.rig import Rig
from tests.stopwatch import utc
from tests.synthetic import random_bars
from tests.trading import Sampling, Scripted, momentum

SHOWN = []


@pytest.fixture(autouse=True)
def _nothing_cached_or_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("BARCAST_CACHE", str(tmp_path / "cache"))
    SHOWN.clear()


class Watching(Strategy):
    name: str = "follow"  # so that it needs no file of its own

    def decide(self, outlook):
        SHOWN.append(outlook.forecast)
        return 0, "only watching"


def plan_with(bars, model, chosen, start=None):
    return make_plan([bars], Settings.model_validate({"model": chosen, "strategy": Watching()}), lambda _: model, start)


def shown_by(play):
    SHOWN.clear()
    play()
    return list(SHOWN)


def assert_same(ours, theirs, rtol=0.0, place="forecast"):
    if isinstance(theirs, Forecast):
        for field in fields(Forecast):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name), rtol, f"{place}.{field.name}")
    elif isinstance(theirs, list) or place.endswith("members"):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, rtol, f"{place}[{index}]")
    elif np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=rtol, err_msg=place, strict=True)
    else:
        assert np.array_equal(ours, theirs), place


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize("is_blend", [True, False])
def test_a_paper_run_and_a_backtest_show_a_strategy_the_same_forecast(tmp_path, calibrate, is_blend):
    model = Blend([Scripted(), Sampling(momentum)]) if is_blend else Sampling(momentum)
    chosen = {"name": "scripted", "calibrate": calibrate, "warm_up_forecasts": 10}
    settings = {"markets": ["EURUSD H1"], "model": chosen, "strategy": Watching()}
    rig = Rig(tmp_path, "2024-01-10 10:00", settings, model).start()
    while rig.standin.server_time < utc("2024-01-10 16:00"):
        rig.tick(every=3600 - rig.stopwatch.true_utc % 3600).tick(every=11)
    live = list(SHOWN)
    bars = Bars.from_rates(rig.standin.true_rates("EURUSD", Timeframe.H1, 2000)[:-1], Timeframe.H1, "EURUSD")
    plan = plan_with(bars, model, chosen, int(bars.seconds[-len(live)]))
    assert_same(shown_by(lambda: backtest(plan, tmp_path / "out")), live)
    assert len(live) > 3


def test_the_demo_and_a_backtest_show_a_strategy_the_same_forecast_of_the_shipped_blend(tmp_path):
    model, chosen = load_model("blend"), {"name": "blend", "horizon": 2, "paths": 4}
    plan = plan_with(random_bars(266), model, chosen)
    demo = shown_by(lambda: replay(plan.tracks[0].recording, model, plan.settings, Home(tmp_path / "demo")))
    for folder in ("drawn", "cached"):
        played = shown_by(lambda: backtest(plan, tmp_path / folder))  # noqa: B023
        assert_same([one.own for one in played], [one.own for one in demo], rtol=1e-3)  # batches round differently
    assert {"high", "low"} < set(demo[-1].own.members[0].columns)


def test_paths_are_drawn_again_only_for_a_strategy_that_reads_them(tmp_path):
    model = Sampling()
    played = shown_by(lambda: backtest(plan_with(random_bars(320), model, {"name": "scripted"}), tmp_path / "out"))
    assert len(model.shown) == len(played) == 301
    for forecast in played:
        assert np.median(forecast.sampled_closes[:, -1]) == pytest.approx(forecast.own.quantile(0.5)[-1], rel=1e-12)
    assert len(model.shown) == 2 * 301


def with_a_price_below_zero(index):
    bars = random_bars(900)
    return replace(
        bars, **{name: np.where(np.arange(900) == index, -1, getattr(bars, name)) for name in ("low", "close")}
    )


@pytest.mark.parametrize(("calibrate", "lookback"), [(True, 256), (False, 32)])
def test_a_price_below_zero_refuses_a_run_only_if_it_is_read_and_is_then_named(tmp_path, calibrate, lookback):
    bars, chosen = with_a_price_below_zero(500), {"name": "random-walk", "lookback": 32, "calibrate": calibrate}

    def signals(start):
        plan = plan_with(bars, load_model("random-walk"), chosen, int(bars.seconds[start]))
        return len(shown_by(lambda: backtest(plan, tmp_path / str(start))))

    assert signals(500 + lookback) == 400 - lookback
    assert signals(880) == 20
    for start in (100, 499 + lookback):
        with pytest.raises(BarcastError, match=f"EURUSD H1 bar of {time_of(bars, 500)} .*--start") as refusal:
            signals(start)
        assert time_of(bars, 501 + lookback) in str(refusal.value)


def test_one_forecast_is_calibrated_by_the_bars_after_a_price_below_zero():
    model = load_model("random-walk")
    assert model.forecast(with_a_price_below_zero(300), calibrate=True).evidence.outcomes > 20
    with pytest.raises(BarcastError, match=time_of(random_bars(900), 700)):
        model.forecast(with_a_price_below_zero(700), lookback=32, calibrate=True)
