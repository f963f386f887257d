"""The markets of one bar close share a pass through their model."""

import numpy as np
import pytest

from core import load_model
from tests.rig import Rig
from tests.trading import UNCALIBRATED, Batched

SYMBOLS = ["EURUSD", "GBPUSD", "USDJPY"]
MARKETS = [f"{symbol} H1" for symbol in SYMBOLS]


def close_a_bar(folder, model, markets):
    rig = Rig(folder, settings={"markets": markets}, model=model).start()
    model.batches.clear()
    return rig.skip_to("2024-01-09 10:59:50").tick(30)


def test_markets_that_close_together_are_forecast_in_one_batch_and_once(tmp_path):
    rig = close_a_bar(tmp_path, Batched(), MARKETS)
    assert rig.model.batches == [SYMBOLS]
    assert [rig.signal_times(symbol)[-1] for symbol in SYMBOLS] == ["09 10:00"] * 3


def test_a_market_with_other_options_has_a_batch_of_its_own(tmp_path):
    other = {"symbol": "GBPUSD", "timeframe": "H1", "model": UNCALIBRATED | {"horizon": 5}}
    rig = close_a_bar(tmp_path, Batched(), [MARKETS[0], other, MARKETS[2]])
    assert rig.model.batches == [["EURUSD", "USDJPY"], ["GBPUSD"]]
    assert dict(rig.rows("SELECT symbol, length(times) / 8 FROM forecasts")) == {"EURUSD": 3, "GBPUSD": 5, "USDJPY": 3}


def test_a_market_that_breaks_its_batch_spares_the_others_and_is_not_tried_again(tmp_path):
    rig = close_a_bar(tmp_path, Batched(lambda bars: 1 / (bars.symbol != "GBPUSD")), MARKETS)
    assert rig.model.batches == [SYMBOLS, *([symbol] for symbol in SYMBOLS)]
    assert [position.symbol for position in rig.positions] == ["EURUSD", "USDJPY"]
    assert list(rig.runner.health.troubles) == ["GBPUSD H1"]


def test_the_warm_up_goes_in_the_models_batches(tmp_path):
    settings = {"model": {"name": "scripted", "warm_up_forecasts": 10}}
    rig = Rig(tmp_path, settings=settings, model=Batched()).start()
    assert list(map(len, rig.model.batches)) == [4, 4, 4, 1]


def test_a_blends_forecast_does_not_depend_on_a_market_of_another_timeframe(tmp_path):
    def quantiles(*markets):
        (folder := tmp_path / str(len(markets))).mkdir()
        settings = {"markets": markets, "model": {"name": "blend", "calibrate": False}}
        rig = Rig(folder, settings=settings, model=load_model("blend"), loading_seconds=0).start()
        return np.frombuffer(rig.column("SELECT quantiles FROM forecasts WHERE symbol = 'GBPUSD'")[0])

    assert quantiles("EURUSD H1", "GBPUSD H2") == pytest.approx(quantiles("GBPUSD H2"), abs=1e-6)
