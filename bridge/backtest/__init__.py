"""The live engine over history, and what its trades come to. A second, vectorised one could decide differently."""

from bridge.backtest.plan import Plan, make_plan
from bridge.backtest.run import Result, backtest

__all__ = ["Plan", "Result", "backtest", "make_plan"]
