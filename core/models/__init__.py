"""The forecasting models. To add one, write a `core.Forecaster` and name it in `registry.py`."""
