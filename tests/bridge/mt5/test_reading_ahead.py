"""Many symbols are read in one exchange with the terminal's process."""

import pytest

from bridge.mt5.watchlist import tick_call
from bridge.terminal.protocol import SymbolError, TerminalLostError
from core import BarcastError
from core.market.timeframes import Timeframe
from strategies.strategy import Strategy
from tests.bridge.mt5.conftest import Desk
from tests.rig import Rig
from tests.standin import FX_PAIRS
from tests.standin.controls import InProcessLink
from tests.standin.exchange import Exchange
from tests.standin.package import Hang, Package
from tests.trading import Scripted

SYMBOLS = ["EURUSD", "GBPUSD", "USDJPY"]


def flipping():
    return Scripted(lambda bars: 2.0 if bars.last_time // 3600 % 2 else -2.0, 0.01)


def after_a_close(folder, symbols, prepare=lambda: None, **settings):
    folder.mkdir()
    money = {"paper": {"balance": 1e6}, "risk": {"risk_per_trade_percent": 0.1}}
    markets = {"markets": [f"{symbol} H1" for symbol in symbols]}
    rig = Rig(folder, "2024-01-09 10:58", markets | money | settings, flipping(), loading_seconds=0).start()
    rig.skip_to("2024-01-09 10:59:40").tick(15).skip_to("2024-01-09 11:00:04")
    prepare()
    return rig.tick()


def test_the_exchanges_between_a_close_and_its_signals_do_not_grow_with_the_markets(tmp_path, monkeypatch):
    exchanges, before_files, call = [], [], InProcessLink.call

    def call_each(link, requests, seconds):
        exchanges.append(requests)
        return (call(link, *request, seconds) for request in requests)

    monkeypatch.setattr(InProcessLink, "call", lambda link, *given: exchanges.append(given) or call(link, *given))
    monkeypatch.setattr(InProcessLink, "call_each", call_each)
    monkeypatch.setattr("bridge.expert.signals.replace_file", lambda *_, **__: before_files.append(len(exchanges)))

    def count(markets):
        rig = after_a_close(
            tmp_path / str(markets), FX_PAIRS[:markets], lambda: (exchanges.clear(), before_files.clear())
        )
        assert len(rig.rows("SELECT 1 FROM signals WHERE expiry")) == 2 * markets
        return before_files[0]

    assert count(2) == count(8) <= 9


def test_reading_ahead_changes_no_signal_or_fill(tmp_path, monkeypatch):
    together = after_a_close(tmp_path / "together", SYMBOLS)
    monkeypatch.setattr("bridge.mt5.connection.Connection._read_ahead", lambda *_: None)
    singly = after_a_close(tmp_path / "singly", SYMBOLS)
    for table in ("signals", "fills", "equity"):
        assert together.rows(f"SELECT * FROM {table}") == singly.rows(f"SELECT * FROM {table}") != []


def test_a_strategy_is_asked_once_a_bar_and_its_failure_spares_the_other_markets(tmp_path):
    asked = []

    class Picky(Strategy):
        name: str = "follow"  # so that it needs no file of its own

        def decide(self, outlook):
            asked.append(outlook.bars.symbol)
            return 1 // (outlook.bars.symbol != "GBPUSD"), "always long"

    rig = after_a_close(tmp_path / "run", SYMBOLS, asked.clear, strategy=Picky())
    assert [symbol for symbol in asked if symbol != "GBPUSD"] == ["EURUSD", "USDJPY"]
    assert [position.symbol for position in rig.positions] == ["EURUSD", "USDJPY"]
    assert list(rig.runner.health.troubles) == ["GBPUSD H1"]


def test_answers_are_forgotten_when_their_block_ends():
    desk = Desk(SYMBOLS).ready()
    with desk.terminal.connection.reading_ahead(map(tick_call, SYMBOLS)):
        before = desk.terminal.quote("GBPUSD").time
        desk.stopwatch.sleep(30)
        assert desk.terminal.quote("GBPUSD").time == before
    assert desk.terminal.quote("GBPUSD").time > before + 20


def test_a_symbol_whose_lot_the_terminal_cannot_value_fails_alone():
    desk = Desk(SYMBOLS).ready()
    desk.standin.fail("order_calc_profit", "none", symbol="GBPUSD", times=None)
    values = desk.terminal.lot_values(dict.fromkeys(SYMBOLS, 1.1))
    with pytest.raises(BarcastError, match="profit of GBPUSD"):
        values.profit("GBPUSD", 1.0, 1.1, 1.101)
    assert values.profit("EURUSD", 1.0, 1.1, 1.101) == pytest.approx(100)


@pytest.mark.parametrize(
    ("symbol", "price"), [("EURUSD", 1.1), ("USDJPY", 150.0), ("EURGBP", 0.85), ("XAUUSD", 2000.0)]
)
@pytest.mark.parametrize("lots", [2.0, -2.0])
def test_a_lots_value_gives_the_terminals_own_figures_at_other_prices(symbol, price, lots):
    terminal = Desk([symbol]).ready().terminal
    values, entry, stop = terminal.lot_values({symbol: price}), 1.01 * price, 0.9 * price
    assert values.profit(symbol, lots, entry, stop) == pytest.approx(
        terminal.profit(symbol, lots, entry, stop), abs=0.02
    )
    assert values.margin(symbol, lots, entry) == pytest.approx(terminal.margin(symbol, lots, entry), abs=0.02)


@pytest.mark.parametrize("effect", ["hang", "crash"])
def test_the_symbol_that_loses_the_terminal_in_a_batch_is_the_one_that_rests(effect):
    desk = Desk(SYMBOLS, loading_seconds=0).ready()
    markets = [(symbol, Timeframe.H1) for symbol in SYMBOLS]
    desk.standin.fail("copy_rates_from_pos", effect, symbol="GBPUSD", times=None)
    for _ in range(2):
        with pytest.raises(TerminalLostError), desk.terminal.reading_bars(markets):
            pass
        desk.ready()
    with desk.terminal.reading_bars(markets):
        assert desk.terminal.newest_bar(*markets[0]).time == desk.terminal.newest_bar(*markets[2]).time
        with pytest.raises(SymbolError, match="rests"):
            desk.terminal.newest_bar(*markets[1])


def test_a_long_history_that_hangs_rests_although_its_newest_bar_is_answered(tmp_path, monkeypatch):
    copy_rates = Package.copy_rates_from_pos

    def hang_on_history(package, symbol, timeframe, skip, count):
        if symbol == "GBPUSD" and count > 100:
            raise Hang
        return copy_rates(package, symbol, timeframe, skip, count)

    monkeypatch.setattr(Package, "copy_rates_from_pos", hang_on_history)
    rig = Rig(tmp_path, settings={"markets": [f"{symbol} H1" for symbol in SYMBOLS]}, loading_seconds=0)
    rig.start().tick(60)
    assert [position.symbol for position in rig.positions] == ["EURUSD", "USDJPY"]
    assert "rests" in rig.runner.health.troubles["GBPUSD H1"]


def test_no_position_is_sized_by_an_account_that_was_switched_to_in_mid_step(tmp_path, monkeypatch):
    dollars, calculate = Exchange._dollars, Package.order_calc_profit

    def in_account_money(exchange, *sum_):
        """The other account's unit is worth a hundred of ours, as a dollar is to a cent account."""
        return dollars(exchange, *sum_) / (100 if exchange._scenario.login == 2002 else 1)

    def lots_after_a_visit_to(login):
        visits = [login]

        def interrupted(package, *arguments):
            if visits:
                rig.standin.change(login=visits.pop())
            return calculate(package, *arguments)

        monkeypatch.setattr(Package, "order_calc_profit", interrupted)
        (folder := tmp_path / str(login)).mkdir()
        direct = {"mode": "direct", "terminal": {"login": 1001, "server": "StandIn-Demo"}}
        rig = Rig(folder, settings=direct, loading_seconds=0)
        rig.start().standin.change(login=1001)
        rig.tick(10)
        return rig.column("SELECT lots FROM signals")

    monkeypatch.setattr(Exchange, "_dollars", in_account_money)
    assert lots_after_a_visit_to(2002) == lots_after_a_visit_to(1001) != []


@pytest.mark.parametrize("is_batched", [True, False])
def test_no_bar_is_journalled_from_a_server_that_was_switched_to_in_mid_step(tmp_path, monkeypatch, is_batched):
    rig = Rig(tmp_path, "2024-01-09 10:58", loading_seconds=0).start()
    rig.skip_to("2024-01-09 10:59:40").tick(15).skip_to("2024-01-09 11:00:04")
    before, copy_rates = rig.rows("SELECT * FROM bars"), Package.copy_rates_from_pos

    def switch_and_answer(package, *arguments):
        rig.standin.change(server="Another-Broker")
        return copy_rates(package, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Package, "copy_rates_from_pos", switch_and_answer)
        if not is_batched:
            patch.setattr("bridge.mt5.connection.Connection._read_ahead", lambda *_: None)
        rig.tick()
    assert "switched" in rig.runner.health.problem
    assert rig.rows("SELECT * FROM bars") == before

    rig.standin.change(server="StandIn-Demo")
    assert len(rig.tick(15).rows("SELECT * FROM bars")) == len(before) + 1
