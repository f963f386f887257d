"""Trades, signals and forecasts as CSV files, from any journal."""

from bridge.exports.forecasts import write_forecast
from bridge.exports.journal import SHEETS, export_home, export_journal, refuse_strangers
from bridge.exports.market import Described

__all__ = ["SHEETS", "Described", "export_home", "export_journal", "refuse_strangers", "write_forecast"]
