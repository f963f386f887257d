import re
from dataclasses import replace

import numpy as np
import pytest

from bridge.home import Health
from config.loader import load_settings
from core import BarcastError
from strategies import Outlook
from strategies.built_in import Edge, Follow, Trend
from tests.conftest import ROOT
from tests.synthetic import random_bars, write_export
from tests.trading import normal_forecast

BARS = random_bars(200)


def side(strategy, move, held=0, own_move=None, bars=BARS):
    """The forecast's deviation is 0.002, and a round trip costs 0.0002."""
    own = None if own_move is None else normal_forecast(1.1, own_move / 1e-5, 1e-5)
    return strategy.view(Outlook(bars, replace(normal_forecast(1.1, move / 0.002, 0.002), own=own), held, 0.0002))


def test_follow_takes_the_models_own_side_and_the_calibrated_stop():
    view = side(Follow(), 0.0, own_move=-0.001)
    assert (view.direction, view.stop_distance) == (-1, pytest.approx(0.003))
    assert side(Follow(), 0.0, own_move=-0.0006).direction == 0
    assert side(Follow(), 0.0, held=-1, own_move=-0.0001).direction == -1


@pytest.mark.parametrize(("move", "held", "wanted"), [(0.00029, 0, 0), (0.00031, 0, 1), (0.0001, 1, 1), (0, 1, 0)])
def test_edge_ignores_the_own_view_and_wants_more_than_the_costs(move, held, wanted):
    assert side(Edge(), move, held, own_move=0.01).direction == wanted


@pytest.mark.parametrize(("rise", "held", "wanted"), [(0.0039, 0, 0), (0.0041, 0, 1), (-0.0041, 1, -1), (0.001, 1, 1)])
def test_trend_measures_the_move_in_forecast_deviations(rise, held, wanted):
    # Over 4 bars, one deviation is 0.002 x 2.
    bars = replace(BARS, close=np.append(np.full(196, 1.1), np.full(4, 1.1 + rise)))
    assert side(Trend(bars=4), 0.0, held, bars=bars).direction == wanted


def test_a_mistake_inside_a_strategy_names_its_line():
    class Mine(Follow):
        def decide(self, outlook):
            return outlook.bars.closes

    with pytest.raises(BarcastError, match=rf"line {Mine.decide.__code__.co_firstlineno + 1}\. AttributeError"):
        side(Mine(), 0.0)


def test_the_documented_strategy_of_ones_own_trades(barcast, tmp_path):
    page = (ROOT / "docs/strategies.md").read_text()
    code, settings = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "text"))
    assert len(code.splitlines()) <= 20
    (tmp_path / "breakout.py").write_text(code)
    (tmp_path / "mine.yaml").write_text(settings)
    bars = write_export(random_bars(700), tmp_path / "EURUSD_H1.csv")
    result = barcast.json("demo", "--bars", bars, "--model", "random-walk", "--settings", tmp_path / "mine.yaml")
    assert result["trades"] > 2


@pytest.mark.parametrize(
    ("strategy", "code", "message"),
    [
        ("folow", "", "not a strategy. Use follow, edge, trend"),
        ("{name: trend, enter_edge: 1}", "", "strategy.enter_edge: there is no such setting. It belongs to another"),
        ("missing.py:Mine", "", "FileNotFoundError"),
        ("mine.py:Mine", "1 / 0", "ZeroDivisionError"),
        ("mine.py:Mine", "class Mine: pass", "derives from strategies.Strategy"),
    ],
)
def test_a_strategy_that_cannot_be_had_is_explained_and_does_not_stop_a_halt(
    barcast, tmp_path, strategy, code, message
):
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "my.yaml").write_text(f"markets: [EURUSD H1]\nmodel: garch\nstrategy: {strategy}")
    with pytest.raises(BarcastError, match="line 3") as caught:
        load_settings(tmp_path / "my.yaml")
    assert message in str(caught.value)
    (tmp_path / "barcast-paper").mkdir()
    Health(signal_folder=tmp_path / "1001_paper").write(tmp_path / "barcast-paper/health.json")
    assert barcast("halt", tmp_path / "my.yaml").returncode == 0
    assert (tmp_path / "barcast-paper/control.json").exists()
