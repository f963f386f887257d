"""The forecasting models: `kronos/`, `hidformer/`, `garch`, the random walk in `baselines`, and `blend`.

To add one, write a `core.Forecaster` in a file here, as `baselines.RandomWalk` is, and give it a line in `registry.py`.
"""
