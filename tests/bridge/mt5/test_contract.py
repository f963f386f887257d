"""What every terminal must do. Both kinds are shown the same market, a moment after an hour has begun."""

import numpy as np
import pytest

from bridge.simulation.replay import Recording, ReplayTerminal
from core.market.bars import Bars
from core.market.clock import HOUR
from core.market.timeframes import Timeframe
from tests.bridge.mt5.conftest import Desk
from tests.stopwatch import utc
from tests.trading import EURUSD

H1 = Timeframe.H1
NOON = int(utc("2024-03-05 12:00:00"))
TRUTH = Bars.from_rates(Desk(start="2024-03-06 10:00:00").standin.true_rates("EURUSD", H1, 500), H1, "EURUSD")
AT_NOON = int(TRUTH.seconds.searchsorted(NOON))


@pytest.fixture(params=["replay", "mt5"])
def terminal(request):
    if request.param == "replay":
        replay = ReplayTerminal([Recording(TRUTH, EURUSD, 1.0)], leverage=100)
        replay.time = NOON
        return replay
    desk = Desk(start="2024-03-05 09:59:50", loading_seconds=0).ready()
    desk.stopwatch.true_utc = utc("2024-03-05 10:00:00")
    desk.terminal.refresh()
    return desk.terminal


def test_the_time_is_the_brokers_wall_clock(terminal):
    assert terminal.now() == NOON


def test_the_newest_bar_holds_only_what_has_happened(terminal):
    price = TRUTH.open[AT_NOON]
    assert terminal.newest_bar("EURUSD", H1) == (NOON, price, price, price, price, 10)


def test_the_quote_is_the_newest_bars_close_and_its_spread(terminal):
    assert terminal.quote("EURUSD") == (NOON, TRUTH.open[AT_NOON], pytest.approx(TRUTH.open[AT_NOON] + 0.0001))


@pytest.mark.parametrize(("hours_ago", "count"), [(0, 1), (0, 300), (5, 20), (30, 200)])
def test_bars_are_the_last_that_opened_before_a_time(terminal, hours_ago, count):
    bars = terminal.bars("EURUSD", H1, NOON - hours_ago * HOUR, count)
    expected = TRUTH[AT_NOON - hours_ago - count : AT_NOON - hours_ago]
    assert (bars.symbol, bars.timeframe) == ("EURUSD", H1)
    for name in ("time", "open", "high", "low", "close", "volume", "amount", "spread"):
        np.testing.assert_array_equal(getattr(bars, name), getattr(expected, name))


def test_bars_show_nothing_of_the_future(terminal):
    bars = terminal.bars("EURUSD", H1, NOON + 5 * HOUR, 10)
    assert (bars.last_time, bars.high[-1], bars.close[-1]) == (NOON, TRUTH.open[AT_NOON], TRUTH.open[AT_NOON])


def test_the_price_path_runs_from_a_moment_to_now_and_holds_every_extreme(terminal):
    path = terminal.price_path("EURUSD", NOON - 3 * HOUR + 30)
    assert (path[0].time, path[-1].time) == (NOON - 3 * HOUR, NOON)
    assert max(bar.high for bar in path[:-1]) == TRUTH.high[AT_NOON - 3 : AT_NOON].max()
    assert min(bar.low for bar in path[:-1]) == TRUTH.low[AT_NOON - 3 : AT_NOON].min()


def test_the_calculators_take_signed_lots(terminal):
    assert terminal.profit("EURUSD", 0.5, 1.1, 1.101) == pytest.approx(50)
    assert terminal.profit("EURUSD", -0.5, 1.1, 1.101) == pytest.approx(-50)
    assert terminal.margin("EURUSD", -0.5, 1.1) == pytest.approx(550)


def test_the_contract_describes_a_lot(terminal):
    contract = terminal.contract("EURUSD")
    assert (contract.digits, contract.contract_size, contract.profit_currency) == (5, 100_000, "USD")
    assert (contract.typical_spread_points, contract.commission_per_lot) == (10, 3.5)
