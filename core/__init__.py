"""Bars, trading hours and forecasting models.

The names load on first use, so that a command which needs none of them starts without NumPy or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.barfile import read_bars
    from core.errors import BarcastError
    from core.evaluation.request import Evaluation, evaluate
    from core.forecaster import Forecaster
    from core.market.bars import Bars
    from core.market.hours import TradingHours
    from core.market.timeframes import Timeframe
    from core.models.forecast import Forecast
    from core.models.registry import load_model

__all__ = [
    "BarcastError",
    "Bars",
    "Evaluation",
    "Forecast",
    "Forecaster",
    "Timeframe",
    "TradingHours",
    "evaluate",
    "load_model",
    "read_bars",
]

_MODULES = {
    "BarcastError": "errors",
    "Bars": "market.bars",
    "Evaluation": "evaluation.request",
    "Forecast": "models.forecast",
    "Forecaster": "forecaster",
    "Timeframe": "market.timeframes",
    "TradingHours": "market.hours",
    "evaluate": "evaluation.request",
    "load_model": "models.registry",
    "read_bars": "barfile",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'core' has no attribute {name!r}")
    return getattr(import_module(f"core.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
