"""Coverage and skill, from forecasts whose quality is known."""

from dataclasses import replace

import numpy as np
import pytest

from bridge.journal import Journal
from bridge.reporting.dashboard.market import read_record
from core import load_model
from strategies.signal import Target
from tests.synthetic import random_bars
from tests.trading import normal_forecast, signal_for

BARS = random_bars(420)  # moves 0.1% a bar


@pytest.fixture
def record_of(tmp_path):
    def read(forecast_at, ahead=1, origins=range(260, 420), bars=BARS, model="scripted"):
        with Journal(tmp_path / "journal.sqlite") as journal:
            for origin in origins:
                signal = replace(signal_for(Target("")), bar_time=int(bars.seconds[origin]))
                journal.add_forecast(signal, forecast_at(origin))
            return read_record(journal, bars, model, ahead)

    return read


def test_the_random_walk_has_no_skill_over_itself(record_of):
    walk = load_model("random-walk")
    record = record_of(lambda origin: walk.forecast(BARS[: origin + 1], horizon=3), ahead=3, model="random-walk")
    assert len(record) == 157  # the last three have no outcome yet
    assert record.skill.value == pytest.approx(0, abs=1e-9)
    assert record.coverage.low < 0.8 < record.coverage.high


def test_a_forecast_that_knows_the_next_close_is_judged_against_that_close(record_of):
    record = record_of(lambda origin: normal_forecast(BARS.close[origin + 1], 0, 1e-7), origins=range(260, 419))
    assert (record.coverage.value, record.skill.value) == pytest.approx((1, 1), abs=1e-3)


def test_bands_that_stop_holding_show_in_the_rolling_figures(record_of):
    record = record_of(lambda origin: normal_forecast(BARS.close[origin], 0, 0.05 if origin < 379 else 1e-9))
    assert record.rolling_coverage[[0, -41, -1]] == pytest.approx([1, 1, 0.6])
    assert record.skill.high < 0


def test_the_interval_of_independent_outcomes_is_about_the_binomial_one(record_of):
    holds = np.random.default_rng(1).random(420) < 0.8
    record = record_of(lambda at: normal_forecast(BARS.close[at], 0, 0.05 if holds[at] else 1e-9), origins=range(419))
    share = holds[:419].mean()
    margin = 1.96 * np.sqrt(share * (1 - share) / 419)
    assert record.coverage[:3] == pytest.approx((share, share - margin, share + margin), abs=margin / 4)


def test_a_few_outcomes_give_no_verdict(record_of):
    record = record_of(lambda origin: normal_forecast(BARS.close[origin], 0, 1e-3), origins=range(400, 420))
    assert (len(record), record.coverage, record.skill, len(record.rolling_skill)) == (19, None, None, 0)


@pytest.mark.parametrize("asked", [{"ahead": 2}, {"model": "another"}])
def test_forecasts_of_a_shorter_horizon_or_another_model_are_left_out(record_of, asked):
    assert len(record_of(lambda origin: normal_forecast(BARS.close[origin], 0, 1e-3), **asked)) == 0


def test_prices_below_zero_and_forecasts_that_are_not_finite_break_nothing(record_of):
    bars = replace(BARS, **{name: getattr(BARS, name) - 1.1 for name in ("open", "high", "low", "close")})
    record = record_of(lambda origin: normal_forecast(bars.close[origin], 0 if origin % 2 else np.nan, 1.0), bars=bars)
    assert (len(record), record.coverage.value, record.skill) == (79, 1, None)
