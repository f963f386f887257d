"""A stand-in for the MetaTrader5 package and the terminal behind it.

    standin = StandIn(stopwatch, symbols=["EURUSDm"])  # in this process, on a FakeStopwatch
    terminal = Mt5Terminal(settings, ["EURUSDm"], stopwatch=stopwatch, open_link=standin.open_link)

    standin = ProcessStandIn(tmp_path, start="2024-03-05 09:59:55")  # in the real child, in real time
    barcast("run", settings_file, env=os.environ | standin.environment)

    StandIn(stopwatch, symbols=["KAS"], listings={"KAS": {"price": 0.2, "digits": 5, "weekends": True}})
    StandIn(stopwatch, listings={"EURUSD": {"bars": "EURUSD_M1.csv.gz"}})  # real prices and spreads

Both take the fields of `Scenario`, and have `change(**fields)`, `fail(function, effect)` and `events`.
`trading.py` adds order faults, what a person does to the account, and the truth about it.
"""

from tests.standin.controls import ProcessStandIn, StandIn
from tests.standin.scenario import FX_PAIRS, Scenario

__all__ = ["FX_PAIRS", "ProcessStandIn", "Scenario", "StandIn"]
