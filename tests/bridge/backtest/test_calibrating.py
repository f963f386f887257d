"""A backtest calibrates beforehand, and must publish what the engine would bar by bar."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bridge.backtest.playing import play, with_forecasts
from bridge.journal import BacktestJournal
from core.calibration import Calibrator
from core.models.blend import Blend
from strategies.strategy import Strategy
from tests.bridge.backtest.conftest import plan_for
from tests.synthetic import bars_with_momentum, random_bars
from tests.trading import Scripted, momentum

BARS = bars_with_momentum(1400, 0.7)
CALIBRATED = {"name": "scripted", "warm_up_forecasts": 30}


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BARCAST_CACHE", str(tmp_path / "cache"))


def market(**schedule):
    return [{"symbol": "EURUSD", "timeframe": "H1", "model": CALIBRATED} | schedule]


def facts_of(forecast):
    arrays = (forecast.times, forecast.mean, forecast.quantiles)
    parts = [facts_of(part) for part in (forecast.own, *forecast.members) if part]
    return forecast.model, forecast.lookback, forecast.evidence, [array.tobytes() for array in arrays], parts


def shown_to_the_strategy(plan):
    shown = []

    class Watching(Strategy):
        name: str = "follow"  # so that it needs no file of its own

        def decide(self, outlook):
            shown.append(facts_of(outlook.forecast))
            return 0, "only watching"

    with BacktestJournal(Path(":memory:")) as journal:
        play(replace(plan, settings=plan.settings.model_copy(update={"strategy": Watching()})), journal)
    return shown


def sometimes_lost(bars):
    return np.nan if bars.last_time // 3600 % 11 == 0 else momentum(bars)


@pytest.mark.parametrize(
    ("model", "bars", "start", "schedule"),
    [
        (Scripted(momentum), BARS[:150], 0, {}),
        (Scripted(momentum), BARS, 1300, {}),
        (Scripted(momentum), BARS, 1100, {"every": 5}),
        (Scripted(momentum), BARS, 1000, {"cron": "0 9,15 * * mon-thu"}),
        (Scripted(sometimes_lost), BARS, 1300, {}),
        (Blend([Scripted(momentum), Scripted(deviation=0.001)]), BARS, 1300, {}),
    ],
)
def test_made_beforehand_or_read_from_the_cache_every_digit_is_the_engines_own(model, bars, start, schedule):
    plan = plan_for(bars, model=model, start=int(bars.seconds[start]), markets=market(**schedule))
    bar_by_bar = shown_to_the_strategy(plan)
    [ready] = with_forecasts([plan], None, lambda *_: None)
    assert shown_to_the_strategy(ready) == bar_by_bar  # made
    assert shown_to_the_strategy(ready) == bar_by_bar  # read
    assert len(bar_by_bar) > 20


def test_it_is_done_again_only_for_other_forecasts_bars_or_origins(run, monkeypatch):
    calls, calibrate = [], Calibrator.calibrate
    monkeypatch.setattr(Calibrator, "calibrate", lambda *given: calls.append(1) or calibrate(*given))

    def calibrations(bars=BARS[:100], **changes):
        calls.clear()
        run(bars, **{"model": Scripted(), "markets": market()} | changes)
        return len(calls)

    assert calibrations() == 81
    assert calibrations(strategy={"name": "trend", "bars": 5}, risk={"max_lots": 0.1}) == 0
    assert calibrations(strategy={"name": "trend", "bars": 69}) == 30 + 31
    assert calibrations(model=Scripted(deviation=0.004)) == 81
    assert calibrations(random_bars(100)) == 81
