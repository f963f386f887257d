"""Attaching, logging in, staying on one account, and coming back after trouble."""

from pathlib import Path

import pytest

from bridge.mt5 import AccountKind, NotReadyError, NotSentError, OutcomeUnknownError, UnknownSymbolError
from bridge.terminal.protocol import SymbolError, TerminalLostError
from config.schema import PASSWORD_VARIABLE
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from tests.bridge.mt5.conftest import SATURDAY, Desk, settings_with

ORDER = {"action": 1, "symbol": "EURUSD", "volume": 0.1, "type": 0}


def mistake(call):
    """Return the message of an error that waiting will not mend."""
    with pytest.raises(BarcastError) as caught:
        call()
    assert not isinstance(caught.value, TerminalLostError | SymbolError)
    return str(caught.value)


def test_facts_describe_the_account_and_the_terminal():
    fields = {"trade_mode": 2, "margin_mode": 0, "fifo_close": True, "trade_allowed": False}
    facts = Desk(account_fields=fields, maxbars=5000, folder="/mt5").ready().terminal.facts
    assert (facts.login, facts.server, facts.currency, facts.leverage) == (1001, "StandIn-Demo", "USD", 100)
    assert (facts.kind, facts.hedging, facts.fifo, facts.max_bars) == (AccountKind.REAL, False, True, 5000)
    assert (facts.algo_trading, facts.python_trading, facts.account_trading) == (True, True, False)
    assert (facts.data_folder, facts.common_files) == (Path("/mt5/Data"), Path("/mt5/Common/Files"))


def test_a_terminal_that_does_not_answer_is_tried_ever_less_often():
    desk, attempts = Desk(running=False), []
    for second in range(250):
        with pytest.raises(TerminalLostError, match=r"not answering \(IPC timeout, code -10005\).*terminal\.path"):
            desk.terminal.refresh()
        attempts += [second] * (desk.standin.count("initialize") - len(attempts))
        desk.stopwatch.sleep(1)
    assert attempts == [0, 1, 3, 7, 15, 31, 63, 123, 183, 243]
    desk.standin.change(running=True)
    assert desk.ready().terminal.quote("EURUSD").bid > 1


@pytest.mark.parametrize(("path", "words"), [(None, "was not found"), ("D:\\mt5\\terminal64.exe", "from D:\\mt5")])
def test_a_missing_terminal_asks_for_its_path(path, words):
    message = mistake(Desk(installed=False, settings=settings_with(path=path)).terminal.connect)
    assert words in message
    assert "terminal.path" in message


def test_the_path_and_portable_mode_reach_the_package():
    desk = Desk(settings=settings_with(path="D:\\mt5\\terminal64.exe", portable=True)).ready()
    assert desk.standin.events == [
        ["initialize", {"path": "D:\\mt5\\terminal64.exe", "portable": True, "timeout": 60_000}]
    ]


@pytest.mark.parametrize("last_login", [None, 1001])
@pytest.mark.parametrize(("password", "server"), [("hunter2", "StandIn-Demo"), ("correct horse", "StandIn-Live")])
def test_a_refused_login_is_never_tried_again(monkeypatch, last_login, password, server):
    monkeypatch.setenv(PASSWORD_VARIABLE, password)
    desk = Desk(settings=settings_with(login="2002", server=server), login=last_login)
    for _ in range(5):
        message = mistake(desk.terminal.refresh)
        desk.stopwatch.sleep(100)
    assert "refused the login to account 2002" in message
    assert password not in message
    assert desk.standin.count("login") == 1


@pytest.mark.parametrize("has_worked", [False, True])
@pytest.mark.parametrize(("login", "code"), [(None, -6), (None, -5), (1001, -5)])
def test_a_failure_without_credentials_is_tried_again(has_worked, login, code):
    desk = Desk(settings=settings_with(login=login))
    if has_worked:
        desk.ready().standin.fail("terminal_info", "crash")
    desk.standin.fail("initialize", code=code, times=3)
    with pytest.raises(TerminalLostError, match=f"code {code}"):
        desk.patiently(lambda: None, seconds=2)
    assert desk.ready().terminal.quote("EURUSD").time == desk.standin.server_time
    assert desk.standin.count("login") == 0


def test_settings_that_have_worked_are_tried_again_after_any_other_failure():
    desk = Desk().ready()
    desk.standin.fail("terminal_info", "crash")
    desk.standin.fail("initialize", code=-2)
    assert desk.ready().terminal.quote("EURUSD").time == desk.standin.server_time


def test_a_password_that_stops_working_is_sent_only_once(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    desk = Desk(settings=settings_with(login=1001)).ready()
    desk.standin.change(login=None)
    desk.standin.fail("terminal_info", "crash")
    for _ in range(3):
        assert "refused the login" in mistake(desk.ready)
    assert desk.standin.count("login") == 1


@pytest.mark.parametrize("last_login", [None, 1001])
def test_it_logs_in_to_the_account_in_the_settings(monkeypatch, last_login):
    monkeypatch.setenv(PASSWORD_VARIABLE, "correct horse")
    desk = Desk(settings=settings_with(login="2002"), login=last_login, password_saved=False).ready()
    assert (desk.terminal.facts.login, desk.terminal.facts.algo_trading) == (2002, False)


def test_it_does_not_log_in_again_since_that_switches_algo_trading_off(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "correct horse")
    desk = Desk(settings=settings_with(login=1001, server="standin-demo")).ready()
    assert desk.terminal.facts.algo_trading
    desk.standin.change(algo_trading=False)
    desk.terminal.refresh()
    assert not desk.terminal.facts.algo_trading
    assert desk.standin.count("login") == 0


def test_a_terminal_on_another_server_stops_the_start():
    assert "1001 at StandIn-Demo" in mistake(Desk(settings=settings_with(server="Other-Live")).terminal.connect)


@pytest.mark.parametrize("login", [None, 1001])
@pytest.mark.parametrize("restarts", [False, True])
def test_nothing_is_read_from_an_account_that_the_user_switched_to(login, restarts):
    desk = Desk(settings=settings_with(login=login)).ready()
    desk.standin.change(login=7007)
    if restarts:
        desk.standin.fail("terminal_info", "crash")
    with pytest.raises(TerminalLostError, match="switched to account 7007"):
        desk.patiently(lambda: None, seconds=10)
    with pytest.raises(TerminalLostError, match="switched"):
        desk.terminal.quote("EURUSD")
    assert (desk.standin.scenario.login, desk.terminal.facts.login) == (7007, 1001)
    desk.standin.change(login=1001)
    assert desk.ready().terminal.quote("EURUSD").time == desk.standin.server_time


@pytest.mark.parametrize(
    ("wanted", "offered", "words"),
    [
        ("EURUSD", ["EURUSD.pro", "EURUSDm", "GBPUSDm"], "It has EURUSDm and EURUSD.pro."),
        ("eurusd", ["EURUSD", "EURGBP"], "It has EURUSD."),
        ("XAUUSD", ["GOLD", "EURUSD"], "It has GOLD."),
        ("US500", ["US500_x100m", "US30"], "It has US500_x100m."),
        ("EURUDS", ["EURUSD", "GOLD"], "It has EURUSD."),
        ("Cocoa", ["EURUSD"], "View > Symbols"),
    ],
)
def test_near_names_are_suggested_and_never_used(wanted, offered, words):
    with pytest.raises(UnknownSymbolError) as caught:
        Desk([wanted], symbols=offered).terminal.connect()
    assert caught.value.symbol == wanted
    assert words in str(caught.value)


def test_a_symbol_is_put_into_market_watch_and_put_back():
    desk = Desk(["XAUUSD"]).ready()
    assert "XAUUSD" in desk.standin.scenario.market_watch
    desk.standin.change(market_watch={})
    assert desk.terminal.quote("XAUUSD").time == desk.standin.server_time


def test_a_tick_of_zeros_is_no_quote():
    desk = Desk(first_tick_seconds=5)
    desk.terminal.connect()
    with pytest.raises(SymbolError, match="no quote yet"):
        desk.terminal.quote("EURUSD")


def test_a_withdrawn_symbol_does_not_stop_the_others():
    desk = Desk(["EURUSD", "XAUUSD"]).ready()
    desk.standin.change(symbols=["EURUSD"])
    desk.standin.fail("terminal_info", "crash")
    assert desk.ready().terminal.quote("EURUSD").time == desk.standin.server_time
    with pytest.raises(SymbolError, match="withdrawn"):
        desk.terminal.quote("XAUUSD")


READS = {
    "symbol_info_tick": lambda terminal: terminal.quote("EURUSD"),
    "copy_rates_from_pos": lambda terminal: terminal.bars("EURUSD", Timeframe.H1, terminal.now() - 3600, 50),
    "symbol_info": lambda terminal: terminal.contract("EURUSD"),
    "order_calc_profit": lambda terminal: terminal.profit("EURUSD", 1.0, 1.1, 1.2),
    "order_calc_margin": lambda terminal: terminal.margin("EURUSD", 1.0, 1.1),
}


@pytest.mark.parametrize("function", READS)
def test_none_is_an_error_of_that_symbol_alone(function):
    desk = Desk().ready()
    desk.standin.fail(function)
    with pytest.raises(SymbolError, match="Call failed"):
        READS[function](desk.terminal)
    assert READS[function](desk.terminal)


@pytest.mark.parametrize("function", READS)
@pytest.mark.parametrize(("effect", "code"), [("hang", 0), ("crash", 0), ("none", -10001), ("none", -10004)])
def test_it_reconnects_after_a_broken_link_and_lets_the_terminal_settle(function, effect, code):
    desk = Desk().ready()
    desk.standin.fail(function, effect, code=code)
    with pytest.raises(TerminalLostError):
        READS[function](desk.terminal)
    with pytest.raises(TerminalLostError):
        desk.terminal.quote("EURUSD")
    desk.stopwatch.sleep(1)
    with pytest.raises(NotReadyError, match="catch up"):
        desk.terminal.refresh()
    assert desk.patiently(lambda: READS[function](desk.terminal), seconds=6)
    assert desk.standin.count("initialize") == 2


def test_cached_prices_are_not_served_while_the_broker_is_unreachable():
    desk = Desk().ready()
    desk.standin.disconnect()
    for read in (desk.terminal.refresh, lambda: desk.terminal.quote("EURUSD")):
        with pytest.raises(TerminalLostError, match="no connection to the broker"):
            read()
    desk.standin.reconnect()
    with pytest.raises(NotReadyError):
        desk.terminal.refresh()
    assert desk.ready().standin.count("initialize") == 1


def test_after_the_pc_has_slept_it_waits_for_the_terminal_to_notice():
    desk = Desk().ready()
    desk.standin.change(frozen_at=desk.stopwatch.true_utc)
    desk.stopwatch.sleep(7200)
    with pytest.raises(NotReadyError):
        desk.patiently(lambda: None, seconds=30)
    desk.standin.change(frozen_at=None)
    desk.stopwatch.sleep(1)
    desk.terminal.refresh()


@pytest.mark.parametrize("clock", ["new-york+7", "european", "utc", "utc+3"])
@pytest.mark.parametrize(("start", "pc_error"), [("2024-02-06 10:00:00", 3600 + 77), ("2024-03-16 12:00:00", 0)])
def test_times_are_the_brokers_whatever_its_clock(clock, start, pc_error):
    symbols = ["XAUUSD.a", "EURUSD.a"]
    desk = Desk(symbols[:1], start, pc_error=pc_error, clock=clock, symbols=symbols, history_days=400).ready()
    assert desk.terminal.clock.rule.name == clock
    assert desk.terminal.now() == desk.standin.server_time


def test_last_ticks_that_trickle_in_at_a_weekend_do_not_set_the_clock():
    symbols = ["EURUSD", "GBPUSD", "USDJPY", "AUDUSD", "USDCAD"]
    desk = Desk(symbols, SATURDAY, first_tick_seconds=1)
    now, friday = desk.stopwatch.true_utc, desk.stopwatch.true_utc - 15 * 3600
    desk.standin.change(market_watch={symbol: now + index for index, symbol in enumerate(symbols)})
    desk.standin.change(ticks_frozen_at={symbol: friday + index for index, symbol in enumerate(symbols)})
    for _ in range(8):
        desk.terminal.connect()
        desk.stopwatch.sleep(1)
    assert not desk.terminal.clock.has_seen_ticks
    assert desk.ready().terminal.now() == desk.standin.server_time


def test_with_no_ticks_and_no_fx_history_it_asks_for_the_clock():
    with pytest.raises(NotReadyError, match=r"terminal\.clock"):
        Desk(["XAUUSD"], SATURDAY, symbols=["XAUUSD"]).ready()
    desk = Desk(["XAUUSD"], SATURDAY, settings_with(clock="european"), symbols=["XAUUSD"], clock="european").ready()
    assert desk.terminal.now() == desk.standin.server_time


def test_without_trading_no_order_reaches_the_package():
    desk = Desk().ready()
    with pytest.raises(NotSentError, match="read-only"):
        desk.terminal.connection.send_order(ORDER)
    assert desk.standin.count("order_send") == 0


def test_an_order_gives_the_brokers_result():
    desk = Desk(trading=True).ready()
    result = desk.terminal.connection.send_order(ORDER | {"type_filling": 1})
    assert (result["retcode"], result["request"]["volume"], desk.standin.count("order_send")) == (10009, 0.1, 1)
    [position] = desk.terminal.connection.call("positions_get", symbol="EURUSD").value
    assert position["ticket"] == result["order"]
    assert desk.terminal.connection.send_order(ORDER)["retcode"] == 10030


@pytest.mark.parametrize(
    ("function", "effect", "code", "error"),
    [
        ("account_info", "hang", 0, NotSentError),
        *(("order_send", "none", code, NotSentError) for code in (-2, -8, -10004)),
        *(("order_send", "none", code, OutcomeUnknownError) for code in (-1, -10000, -10001, -10002, -10005)),
        *(("order_send", effect, 0, OutcomeUnknownError) for effect in ("hang", "crash")),
    ],
)
def test_an_order_that_was_not_sent_is_told_from_one_that_may_have_been(function, effect, code, error):
    desk = Desk(trading=True).ready()
    desk.standin.fail(function, effect, code=code)
    with pytest.raises(error):
        desk.terminal.connection.send_order(ORDER)


def test_no_order_goes_to_an_account_that_was_switched_to_since_the_last_step():
    desk = Desk(trading=True).ready()
    desk.standin.change(login=7007)
    with pytest.raises(NotSentError, match="switched"):
        desk.terminal.connection.send_order(ORDER)
    assert desk.standin.count("order_send") == 0
