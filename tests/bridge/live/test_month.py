import gc
import random
import sys

from core import Timeframe
from tests.rig import Rig
from tests.standin import FX_PAIRS
from tests.stopwatch import utc
from tests.trading import Scripted, momentum


def strike(rig, chance):
    """Break something, and return what mends it."""
    standin, kind = rig.standin, chance.randrange(8)
    if kind < 3:
        function = chance.choice(["copy_rates_from_pos", "symbol_info_tick", "order_calc_profit", "account_info"])
        standin.fail(function, ("none", "hang", "crash")[kind], times=chance.randint(1, 3))
        return lambda: None
    if kind == 3:
        standin.disconnect()
        return standin.reconnect
    if kind == 4:
        rig.stopwatch.pc_error = chance.uniform(-7200, 7200)
        return lambda: None
    if kind == 5:
        return rig.start
    broken, whole = ({"login": 2002}, {"login": 1001}) if kind == 6 else ({"running": False}, {"running": True})
    standin.change(**broken)
    return lambda: standin.change(**whole)


def test_a_month_of_28_symbols_with_faults_and_both_clock_changes_handles_every_bar_once(tmp_path):
    # America changes its clocks on 10 March and Europe on 31 March. In between, this broker's week starts on Sunday.
    model, chance = Scripted(momentum), random.Random(0)
    markets = {"markets": [f"{symbol} H1" for symbol in FX_PAIRS], "paper": {"balance": 100_000}}
    rig = Rig(tmp_path, "2024-03-04 00:30", markets, model, clock="european").start()
    blocks, mend, faults = [], None, 0
    while rig.standin.server_time < utc("2024-04-03") or mend:
        if mend and chance.random() < 0.7:
            mend = mend() and None
        elif not mend and chance.random() < 0.04 and rig.standin.server_time < utc("2024-04-02"):
            mend, faults = strike(rig, chance), faults + 1
        rig.tick(every=3600 - rig.stopwatch.true_utc % 3600 + 1).tick(every=11)
        if rig.runner.health.problem:
            rig.tick(8, every=10)
        model.shown.clear()
        if rig.stopwatch.true_utc % 86400 < 3600:
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    rig.tick(10)

    assert faults > 15
    assert rig.terminal.clock.rule.name == "european"
    for symbol in FX_PAIRS:
        rates = rig.standin.true_rates(symbol, Timeframe.H1, 600)[:-1]
        handled = rig.rows("SELECT time, high, low, close FROM bars WHERE symbol = ? ORDER BY time", symbol)
        del handled[:255]  # the history that a new journal starts with
        assert handled == rates[rates["time"] >= utc("2024-03-01 23:00")][["time", "high", "low", "close"]].tolist()
        signalled = rig.column("SELECT bar_time FROM signals WHERE symbol = ?", symbol)
        assert len(signalled) == len(set(signalled)) > 0.9 * len(handled)
        opens = rig.column("SELECT opens FROM fills WHERE symbol = ? ORDER BY ticket", symbol)
        assert opens == [1 - index % 2 for index in range(len(opens))]
    assert len(rig.rows("SELECT * FROM fills")) > 500
    assert rig.standin.count("order_send") == 0
    # Some 7,000 bars are handled between these readings, so one object kept for each would show.
    assert min(blocks[-5:]) - max(blocks[5:10]) < 3000
