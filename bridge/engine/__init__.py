"""The one loop that serves `run`, `demo` and `backtest`. Start reading at `loop.py`."""
