import json
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go
import pytest

from core.market.timeframes import Timeframe
from core.models.charts import bars_figure, forecast_figure, price_decimals, time_axis
from core.models.forecast import Forecast
from tests.synthetic import random_bars, weekday_times

BARS = random_bars(130)  # bar 119 is Friday 5 January, 23:00


def forecast_after(count, horizon=4):
    """Nineteen straight paths, so that the k-th is the quantile at k / 20."""
    last = float(BARS.close[count - 1])
    paths = last + 0.001 * np.arange(-9, 10)[:, None, None] * np.arange(1, horizon + 1)[None, :, None]
    return Forecast.from_paths("fan", count, last, BARS.time[count : count + horizon], ("close",), paths)


def trace(figure, name):
    [found] = [one for one in figure["data"] if one["name"] == name]
    return found


def test_plotly_accepts_the_figures():
    assert len(go.Figure(forecast_figure(forecast_after(120), BARS[:120])).data) == 7
    assert len(go.Figure(bars_figure(BARS)).data) == 1


def test_monday_follows_friday_without_a_hole():
    axis = forecast_figure(forecast_after(120, 2), BARS[:120], history=2)["layout"]["xaxis"]
    assert axis["type"] == "category"
    assert axis["categoryarray"] == ["2024-01-05 22:00", "2024-01-05 23:00", "2024-01-08 00:00", "2024-01-08 01:00"]


def test_the_fan_starts_at_the_last_close_and_spans_its_levels():
    figure, last = forecast_figure(forecast_after(120), BARS[:120]), BARS.close[119]
    assert trace(figure, "Median")["x"][0] == "2024-01-05 23:00"
    for name, slope in {"80% band": 8, "80% band, low": -8, "50% band": 5, "50% band, low": -5, "Median": 0}.items():
        assert trace(figure, name)["y"] == pytest.approx(last + 0.001 * slope * np.arange(5))


def test_bars_within_the_horizon_show_what_happened():
    figure = forecast_figure(forecast_after(120), BARS, history=10)
    assert trace(figure, "Price")["close"] == BARS.close[110:124].tolist()
    assert trace(figure, "Median")["x"][0] == "2024-01-05 23:00"


def test_a_calibrated_forecast_says_that_its_paths_are_not():
    own = forecast_after(120)
    figure = forecast_figure(replace(own, paths=None, own=own), BARS[:120], paths=3)
    assert trace(figure, "Model's own paths, before calibration")["y"].count(None) == 3


def test_a_forecast_without_bars_paths_or_finite_numbers_is_still_json():
    forecast = replace(forecast_after(120), paths=None, quantiles=np.full((4, 19), np.nan))
    figure = json.loads(json.dumps(forecast_figure(forecast), allow_nan=False))
    assert trace(figure, "Median")["y"][1:] == [None] * 4
    assert figure["layout"]["xaxis"]["categoryarray"][:2] == ["last close", "2024-01-08 00:00"]


def test_a_hostile_name_stays_text():
    bars = replace(BARS[:120], symbol='<a href="x">$a$%{y}&</a>')
    title = forecast_figure(forecast_after(120), bars)["layout"]["title"]["text"]
    assert title == '&lt;a href="x"&gt;&#36;a&#36;&#37;{y}&amp;&lt;/a&gt; H1: fan, 4 bars ahead'


@pytest.mark.parametrize(
    ("timeframe", "count", "first_two"),
    [
        (Timeframe.H1, 110, ["02 Jan", "03 Jan"]),
        (Timeframe.M5, 72, ["01:00<br>01 Jan", "02:00"]),
        (Timeframe.D1, 110, ["Feb 2024", "Mar 2024"]),
        (Timeframe.D1, 1100, ["2025", "2026"]),
    ],
)
def test_ticks_fall_on_round_times(timeframe, count, first_two):
    ticks = time_axis(weekday_times(count, timeframe))["ticktext"]
    assert ticks[:2] == first_two
    assert len(ticks) <= 6


def test_prices_have_a_brokers_decimals():
    assert [price_decimals(price) for price in (1.1, 150.2, 2500, -37.6, 0)] == [5, 3, 2, 4, 2]
