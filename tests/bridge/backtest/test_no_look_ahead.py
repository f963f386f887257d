from dataclasses import replace

import pytest

from bridge.backtest import playing
from core import load_model
from core.models.hidformer.checkpoint import save_checkpoint
from tests.bridge.backtest.conftest import time_of
from tests.checkpoints import write_random_checkpoint
from tests.core.models.hidformer.conftest import random_checkpoint
from tests.synthetic import bars_with_momentum, random_bars
from tests.trading import Scripted

BARS, START, CUT = bars_with_momentum(400, 0.3), 300, 371
OTHER = random_bars(400, seed=9)
CHANGED = BARS[:CUT].followed_by(replace(OTHER, spread=OTHER.spread * 3)[CUT:])
STRATEGIES = {"follow": {"enter_edge": 0.001}, "edge": {"cost_multiple": 1}, "trend": {"bars": 6}}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    save_checkpoint(random_checkpoint(), folder / "hidformer")
    names = {"random-walk": "random-walk", "garch": "garch", "hidformer": folder / "hidformer"}
    names["kronos"] = write_random_checkpoint(folder / "kronos")
    blend = load_model("blend", members=[names["kronos"], names["hidformer"]])
    return {name: load_model(source) for name, source in names.items()} | {"blend": blend}


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setattr("core.evaluation.walk._FEWEST_TO_SHARE", 100)


def before(cut, run):
    """The forecasts from the bars before `cut`, and the signals, entries and whole trades that came before it."""
    # A signal that is issued at an open knows that price, as it does live: a gap may have hit the stop.
    decided = ("lots", "stop", "take_profit", "reason")
    signals = [
        row if row["time"] < cut else row | dict.fromkeys(decided) for row in run.signals if row["bar_time"] < cut
    ]
    entries = [(row["open_time"], row["side"], row["lots"], row["open_price"]) for row in run.trades]
    ended = [row for row in run.trades if "" < row["close_time"] < cut]
    return signals, [entry for entry in entries if entry[0] < cut], ended


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ["random-walk", "garch", "kronos", "hidformer", "blend"])
def test_cutting_off_or_changing_later_bars_changes_nothing_earlier(run, models, name, strategy):
    settings = {
        "model": models[name],
        "start": int(BARS.seconds[START]),
        "markets": [{"symbol": "EURUSD", "timeframe": "H1", "model": _options(name)}],
        "strategy": {"name": strategy} | STRATEGIES[strategy],
    }
    whole, short, changed = (run(bars, **settings) for bars in (BARS, BARS[:CUT], CHANGED))
    signals, _, ended = expected = before(time_of(BARS, CUT), whole)
    assert before(time_of(BARS, CUT), short) == expected == before(time_of(BARS, CUT), changed)
    assert len(signals) == CUT - START
    assert all(row["forecast_90"] for row in signals)
    assert whole.signals[-1] != changed.signals[-1]
    assert ended or strategy != "trend"


def _options(name):
    return {"name": name, "lookback": 64, "horizon": 3, "paths": 4, "warm_up_forecasts": 20}


@pytest.mark.parametrize("strategy", ["follow", "edge"])
def test_nor_do_they_for_a_model_that_has_earned_its_drift(run, strategy):
    bars, other = bars_with_momentum(700, 0.7), bars_with_momentum(700, 0.7, seed=1)
    model = Scripted(lambda known: (known.close[-1] / known.close[-2] - 1) / 0.002)
    market = {"symbol": "EURUSD", "timeframe": "H1", "model": "scripted"}
    whole, short, changed = (
        before(time_of(bars, 600), run(one, model=model, markets=[market], strategy=strategy))
        for one in (bars, bars[:600], bars[:600].followed_by(other[600:]))
    )
    assert whole == short == changed
    assert len(whole[2]) > 20


def test_the_end_of_one_market_or_of_its_exchange_rate_changes_nothing_earlier(run):
    cross, rate = random_bars(300, price=1.7, symbol="GBPCAD"), random_bars(300, price=1.35, seed=1, symbol="USDCAD")
    cut = time_of(cross, 200)
    whole, short = (before(cut, run(cross, one)) for one in (rate, rate[:202]))
    assert whole == short
    assert {row["symbol"] for row in whole[2]} == {"GBPCAD", "USDCAD"}


@pytest.mark.parametrize("schedule", [{}, {"every": 5}, {"cron": "0 9,15 * * mon-thu"}])
def test_every_forecast_is_made_beforehand_and_none_in_vain(run, monkeypatch, schedule):
    model, play, made = Scripted(), playing.play, []
    monkeypatch.setattr("bridge.backtest.run.play", lambda *given: made.append(len(model.shown)) or play(*given))
    market = {"symbol": "EURUSD", "timeframe": "H1", "model": {"name": "scripted", "warm_up_forecasts": 30}}
    bars = random_bars(1500)
    signals = run(bars, model=model, start=int(bars.seconds[1400]), markets=[market | schedule]).signals
    assert made == [len(model.shown)] == [30 + len(signals)]
    assert len(signals) > 4
