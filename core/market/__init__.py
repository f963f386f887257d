"""Bars, timeframes, clocks, trading hours and symbols."""
