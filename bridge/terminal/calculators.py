"""Calculators that spare a terminal its calls."""

from functools import cache

from bridge.terminal.protocol import Sum
from strategies.account import Calculator


class Remembering:
    """It asks each question once. Every new position asks about all the others."""

    def __init__(self, calculator: Calculator) -> None:
        self._profit, self._margin = cache(calculator.profit), cache(calculator.margin)

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        return self._profit(symbol, lots, open_price, close_price)

    def margin(self, symbol: str, lots: float, price: float) -> float:
        return self._margin(symbol, lots, price)


class Listening:
    """It notes the questions and answers 0, so all that is worked out with it must be thrown away."""

    def __init__(self) -> None:
        self.asked: list[Sum] = []

    def profit(self, symbol: str, lots: float, open_price: float, close_price: float) -> float:
        self.asked.append(Sum("profit", symbol, lots, (open_price, close_price)))
        return 0.0

    def margin(self, symbol: str, lots: float, price: float) -> float:
        self.asked.append(Sum("margin", symbol, lots, (price,)))
        return 0.0
