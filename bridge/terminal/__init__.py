"""What the engine asks of a terminal. `bridge.mt5` has the real one, and `bridge.simulation` the replay."""
