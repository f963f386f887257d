"""Calibration in the running loop."""

import pytest

from bridge.engine import loop as engine
from bridge.journal import Journal
from bridge.live.doctor import evidence
from bridge.setup import Setup
from config.loader import load_settings
from core import Timeframe
from core.calibration import calibrated_forecast
from core.market.bars import Bars
from core.models.options import ForecastOptions
from tests.rig import Rig
from tests.trading import Scripted, momentum

CALIBRATED = {"model": "scripted"}


def rig_in(folder, edge=momentum, **settings):
    folder.mkdir(exist_ok=True)
    return Rig(folder, settings=CALIBRATED | settings, model=Scripted(edge, deviation=1e-5), loading_seconds=0)


def next_bar(rig):
    return rig.tick(every=3600 - rig.stopwatch.true_utc % 3600).tick(3)


def latest_forecast(rig):
    with Journal(rig.home.journal, read_only=True) as journal:
        return journal.forecast_behind(journal.last_signal("EURUSD", Timeframe.H1))


def test_the_first_signal_is_calibrated_from_history_with_the_own_view_beside_it(tmp_path):
    rig = rig_in(tmp_path).start()
    assert len(rig.model.shown) == 101
    closed = Bars.from_rates(rig.standin.true_rates("EURUSD", Timeframe.H1, 3000)[:-1], Timeframe.H1, "EURUSD")
    forecast = latest_forecast(rig)
    assert (forecast.quantiles == calibrated_forecast(rig.model, closed, ForecastOptions()).quantiles).all()
    assert forecast.deviation > 20 * forecast.own.deviation


def test_a_restart_neither_warms_up_again_nor_changes_a_digit(tmp_path):
    steady, restarted = rig_in(tmp_path / "a").start(), rig_in(tmp_path / "b").start()
    for _ in range(6):
        next_bar(steady)
        next_bar(restarted.start())
    assert len(restarted.model.shown) == len(steady.model.shown) == 107
    assert (latest_forecast(steady).quantiles == latest_forecast(restarted).quantiles).all()


def test_another_horizon_starts_a_new_calibrator(tmp_path):
    rig = next_bar(rig_in(tmp_path).start().start(model={"name": "scripted", "horizon": 5}))
    assert (len(rig.model.shown), latest_forecast(rig).horizon) == (202, 5)


def test_positions_are_managed_while_it_warms_up(tmp_path, monkeypatch):
    rig = rig_in(tmp_path, lambda bars: 300.0).start()
    assert len(rig.positions) == 1
    monkeypatch.setattr(engine, "_WARM_UP_SLICE_SECONDS", 0)
    rig.start(model={"name": "scripted", "horizon": 5})
    assert rig.runner.health.warming_up == {"EURUSD H1": 100}
    rig.standin.push_price("EURUSD", -0.05)
    assert rig.tick(2).positions == ()


def test_edge_says_why_it_is_silent(tmp_path):
    rig = rig_in(tmp_path, lambda bars: 300.0 if bars.last_time // 3600 % 2 else -300.0, strategy="edge").start()
    assert rig.positions == ()
    assert "has not shown that it can call direction" in rig.column("SELECT reason FROM signals")[-1]


@pytest.mark.parametrize(("strategy", "words"), [("follow", "trades since 2024-01-09"), ("trend", "no closed trades")])
def test_the_evidence_for_live_comes_from_paper_with_the_same_model_and_strategy(tmp_path, strategy, words):
    rig = rig_in(tmp_path, lambda bars: 300.0 if bars.last_time // 3600 % 2 else -300.0).start()
    next_bar(next_bar(rig))
    common = "markets: [EURUSD H1]\nmodel: scripted\n"
    (tmp_path / "paper.yaml").write_text(f"{common}home: home")
    (tmp_path / "live.yaml").write_text(f"{common}mode: direct\nstrategy: {strategy}")
    live = Setup(tmp_path / "live.yaml", load_settings(tmp_path / "live.yaml"))
    found = evidence(live, live.settings.markets[0], rig.model)
    assert found.startswith("On paper: NO skill at direction over 10")
    assert words in found
    rig.model.name = "another"
    assert evidence(live, live.settings.markets[0], rig.model).startswith("NONE")
