"""Contracts, forecasts and accounts for tests of decisions and fills."""

from statistics import NormalDist

import numpy as np

from core.forecaster import Forecaster
from core.market.timeframes import Timeframe
from core.models.forecast import LEVELS, Forecast
from core.models.options import Window
from strategies.contract import Contract
from strategies.signal import Mode, Signal

EURUSD = Contract("EURUSD", 5, 1e-5, 100_000, "EUR", "USD", typical_spread_points=10, commission_per_lot=3.5)
UNCALIBRATED = {"name": "scripted", "calibrate": False}  # so that a test can choose the stop by its deviation


class Dollars:
    """A 1:100 account in the profit currency of its one contract."""

    def __init__(self, contract=EURUSD):
        self._contract = contract

    def contract(self, symbol):
        return self._contract

    def profit(self, symbol, lots, open_price, close_price):
        return (close_price - open_price) * lots * self._contract.contract_size

    def margin(self, symbol, lots, price):
        return abs(lots) * self._contract.contract_size * price / 100


def normal_forecast(last_close, edge, deviation, times=("2024-01-01",)):
    """A forecast whose median lies `edge` deviations from the last close."""
    shape = NormalDist(last_close + edge * deviation, deviation)
    quantiles = np.tile([shape.inv_cdf(level) for level in LEVELS], (len(times), 1))
    mean = np.full((len(times), 1), shape.mean)
    return Forecast("scripted", 20, last_close, np.array(times, "datetime64[s]"), ("close",), mean, quantiles)


def signal_for(target, sequence=1, issued=0, symbol="EURUSD", mode=Mode.PAPER):
    return Signal(symbol, Timeframe.H1, sequence, issued - 3600, issued, mode, target)


class Scripted(Forecaster):
    """A model whose edge is any function of its bars. It keeps the bars that it was shown."""

    name = "scripted"

    def __init__(self, edge=lambda bars: 1.0, deviation=0.003):
        self.edge, self.deviation, self.shown = edge, deviation, []

    def window(self, timeframe, options):
        return Window(20, options.horizon or 3)

    def predict(self, bars, times, options):
        self.shown.append(bars)
        return normal_forecast(bars.close[-1], self.edge(bars), self.deviation * bars.close[-1], times)


class Sampling(Scripted):
    """It draws candles around its edge, as Kronos does, so its median moves from seed to seed."""

    def predict(self, bars, times, options):
        self.shown.append(bars)
        horizon, last = len(times), bars.close[-1]
        noise = np.random.default_rng(options.seed).normal(size=(options.paths, horizon)) / np.sqrt(horizon)
        closes = last * (1 + self.deviation * (noise + self.edge(bars) / horizon).cumsum(axis=1))
        candles = closes[..., None] + last * self.deviation * np.array([0.2, -0.2, 0])
        return Forecast.from_paths(self.name, len(bars), float(last), times, ("high", "low", "close"), candles)


class Batched(Scripted):
    """It asks for batches, and keeps the symbols of each."""

    batch_size = 4

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.batches = []

    def predict_many(self, windows, times, options):
        self.batches.append([bars.symbol for bars in windows])
        return super().predict_many(windows, times, options)


def momentum(bars):
    return float(np.log(bars.close[-1] / bars.close[-6]) / 0.003)
