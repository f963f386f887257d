"""Bars, trading hours and forecasting models.

The names load on first use, so that a command which needs none of them starts without NumPy or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.barfile import read_bars
    from core.bars import Bars
    from core.errors import BarcastError
    from core.evaluation.request import evaluate
    from core.evaluation.results import Evaluation
    from core.forecast import Forecast
    from core.forecaster import Forecaster
    from core.hours import TradingHours
    from core.models import load_model
    from core.timeframes import Timeframe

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
    "Bars": "bars",
    "Evaluation": "evaluation.results",
    "Forecast": "forecast",
    "Forecaster": "forecaster",
    "Timeframe": "timeframes",
    "TradingHours": "hours",
    "evaluate": "evaluation.request",
    "load_model": "models",
    "read_bars": "barfile",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'core' has no attribute {name!r}")
    return getattr(import_module(f"core.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
