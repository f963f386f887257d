"""Bars, trading hours and forecasting models.

The names load on first use, so that a command which needs none of them starts without NumPy or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.barfile import read_bars as read_bars
    from core.errors import BarcastError as BarcastError
    from core.evaluation.request import Evaluation as Evaluation
    from core.evaluation.request import evaluate as evaluate
    from core.forecaster import Forecaster as Forecaster
    from core.market.bars import Bars as Bars
    from core.market.hours import TradingHours as TradingHours
    from core.market.timeframes import Timeframe as Timeframe
    from core.models.forecast import Forecast as Forecast
    from core.models.registry import load_model as load_model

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
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'core' has no attribute {name!r}")
    return getattr(import_module(f"core.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
