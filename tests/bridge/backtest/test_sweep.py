import numpy as np
import pytest

from bridge.backtest import backtest, make_plan
from bridge.backtest.sweep import candidates_from, chance_of_luck
from config.loader import load_settings
from core import BarcastError
from core.market.clock import format_time
from tests.bridge.backtest.conftest import outputs, read_csv
from tests.synthetic import bars_with_momentum
from tests.trading import Scripted

BARS = bars_with_momentum(1000, 0.5)
OPTIONS = ["Strategy.Bars=30, 1,1"]


@pytest.fixture
def config(tmp_path):
    text = "model: {name: scripted, calibrate: false}\nstrategy: {name: trend, enter_deviations: 0.2, bars: 5}"
    (tmp_path / "mine.yaml").write_text(text)
    return tmp_path / "mine.yaml"


def swept(config, bars, folder, model=None):
    plan = make_plan([bars], load_settings(config), lambda chosen: model or Scripted())
    return backtest(plan, folder, candidates_from(config, OPTIONS))


def test_a_sweep_chooses_on_the_earlier_bars_and_reports_the_later_ones(config, tmp_path):
    model = Scripted()
    sweep = swept(config, BARS, tmp_path / "swept", model).sweep
    assert [trial.candidate.values for trial in sweep.trials] == [{"strategy.bars": "1"}, {"strategy.bars": "30"}]
    assert sweep.p_value < 0.05
    assert len(model.shown) == len(BARS) - 19  # one forecast a bar, however many trials
    assert read_csv(tmp_path / "swept/signals.csv")[0]["bar_time"] >= format_time(sweep.split)

    chosen = load_settings(config, changes={"strategy": {"bars": 1}})
    backtest(make_plan([BARS], chosen, lambda _: Scripted(), sweep.split), tmp_path / "plain")
    assert outputs(tmp_path / "swept") == outputs(tmp_path / "plain")

    later = bars_with_momentum(1000, -0.5)[int(BARS.seconds.searchsorted(sweep.split)) :]
    turned = swept(config, BARS.followed_by(later), tmp_path / "turned")
    assert (turned.sweep, turned.verdict.has_edge) == (sweep, False)


def test_the_best_of_many_worthless_trials_is_put_down_to_luck():
    returns = np.random.default_rng(1).normal(0, 0.01, (250, 60))
    best = returns[:, [returns.mean(axis=0).argmax()]]
    assert chance_of_luck(best) < 0.05 < chance_of_luck(returns)
    assert chance_of_luck(np.zeros((250, 3))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["model.paths=1,2"], "under strategy or risk"),
        (["strategy.bars"], "under strategy or risk"),
        (["strategy.barz=1,2"], "Did you mean bars"),
        (["risk.max_lots=1,big"], "With --sweep risk.max_lots=big"),
        (["risk.drawdown=1", "risk.drawdown.trailing=true"], "is a part of"),
        ([f"risk.{key}={','.join(map(str, range(1, 16)))}" for key in ("max_lots", "cooldown_bars")], "225 trials"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_it_starts(config, options, message):
    with pytest.raises(BarcastError, match=message):
        candidates_from(config, options)


def test_a_sweep_needs_enough_days(config, tmp_path):
    with pytest.raises(BarcastError, match="20 trading days"):
        swept(config, BARS[:200], tmp_path / "out")
