"""The real package checks a call's arguments before it looks for a terminal, so it can judge them without one."""

import json
from pathlib import Path

import pytest

from bridge.mt5 import Mt5Terminal, OutcomeUnknownError, child
from bridge.mt5.link import ChildLink
from bridge.terminal.protocol import TerminalLostError
from config.schema import PASSWORD_VARIABLE, TerminalSettings
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from tests.bridge.mt5.conftest import Desk, settings_with
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch

ORDER = {"action": 1, "symbol": "EURUSD", "volume": 0.1, "type": 0, "sl": 1.05, "magic": 7, "comment": "x" * 29}
MALFORMED = [
    ("order_send", [ORDER | {"volume": 1}], {}),
    ("order_send", [ORDER | {"comment": "x" * 30}], {}),
    ("order_send", [ORDER | {"magic": -1}], {}),
    ("order_check", [ORDER], {"volume": 1.0}),
    ("initialize", [], {"login": "1001"}),
    ("initialize", [], {"server": None}),
    ("initialize", [], {"timeout": 1.5}),
    ("copy_rates_from_pos", ["EURUSD", 1, 0, 1.5], {}),
    ("symbol_info", [], {"symbol": "EURUSD"}),
    ("positions_get", ["EURUSD"], {}),
    ("history_deals_get", [], {"date_from": 1_700_000_000, "date_to": 1_800_000_000}),
]


@pytest.fixture(scope="module")
def real(windows):
    link = ChildLink(TerminalSettings(wine=windows.settings), trading=True)
    yield link
    link.close()


def calls_of_the_adapter():
    """Drive all of the adapter over the stand-in, and return each different call that it made."""
    calls = []
    for last_login, path in ((None, None), (1001, "C:\\nowhere\\terminal64.exe")):
        settings = settings_with(login=2002, server="StandIn-Demo", path=path, portable=bool(path))
        desk = Desk(settings=settings, login=last_login, trading=True, loading_seconds=0, maxbars=2000)
        desk.standin.calls, terminal = calls, desk.terminal
        desk.ready()
        for _ in range(2):
            desk.closed("EURUSD", Timeframe.M1, 100)
        desk.patiently(lambda terminal=terminal: terminal.history("EURUSD", Timeframe.MN1))
        terminal.price_path("EURUSD", terminal.now() - 500_000)
        terminal.profit("EURUSD", -1, 1, 2)
        terminal.margin("EURUSD", 1, 1)
    terminal.connection.send_order(ORDER)
    terminal.connection.call("version")
    terminal.connection.call("order_check", ORDER)
    for name in ("positions_get", "orders_get"):
        terminal.connection.call(name)
        terminal.connection.call(name, symbol="EURUSD")
    for name in ("history_deals_get", "history_orders_get"):
        terminal.connection.call(name, 1_700_000_000, 1_800_000_000)
        terminal.connection.call(name, position=5)
    return list({json.dumps(call): call for call in calls}.values())


def test_every_call_of_the_adapter_passes_the_packages_own_checks(real, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "correct horse")
    calls = calls_of_the_adapter()
    assert {name for name, _, _ in calls} == child.READING | child.TRADING
    # What a well-formed call gets when there is no terminal. Most get -10004, "No IPC connection".
    expected = {"initialize": -10003, "symbols_get": -5}
    for name, arguments, keywords in calls:
        reply = real.call(name, arguments, keywords, 60)
        assert reply.code == expected.get(name, -10004), (name, arguments, keywords, reply)


@pytest.mark.parametrize(("name", "arguments", "keywords"), MALFORMED)
def test_the_standin_refuses_what_the_package_refuses(real, name, arguments, keywords):
    standin = StandIn(FakeStopwatch("2024-03-05")).open_link(None, trading=True)
    code = real.call(name, arguments, keywords, 60).code
    assert code in (-2, child.RAISED)
    assert standin.call(name, arguments, keywords, 60).code == code


@pytest.mark.parametrize(
    ("path", "words"), [(None, "was not found"), ("C:\\nowhere\\terminal64.exe", "could not be started from C:")]
)
def test_a_prefix_without_a_terminal_is_explained(windows, path, words):
    with Mt5Terminal(settings_with(wine=windows.settings, path=path), ["EURUSD"]) as terminal:
        with pytest.raises(BarcastError, match=rf"{words}.*Wine prefix.*code -10003.*terminal\.path") as caught:
            terminal.connect()
        assert not isinstance(caught.value, TerminalLostError)


def test_on_windows_the_adapter_starts_its_own_child(windows):
    script = (
        "from bridge.mt5 import Mt5Terminal; from config.schema import Settings; "
        "Mt5Terminal(Settings(model='garch'), ['EURUSD']).connect()"
    )
    assert "BarcastError: MetaTrader 5 was not found (IPC initialize failed" in windows("-c", script).stderr


def test_a_child_that_hangs_in_the_real_package_is_killed(windows):
    link = ChildLink(TerminalSettings(wine=windows.settings))
    windows_process = Path(f"/proc/{link.pid}/maps")
    assert "MetaTrader5" in windows_process.read_text()  # so this is Python itself, and no launcher
    # The package starts this program, and waits for a pipe that it will never open.
    with pytest.raises(OutcomeUnknownError, match="did not answer initialize"):
        link.call("initialize", ["C:\\windows\\system32\\hostname.exe"], {}, 1)
    assert not windows_process.exists()


def test_the_demo_gives_the_same_result_on_windows(windows, barcast, tmp_path):
    # Not garch: its optimiser stops at a slightly different point on each system.
    (tmp_path / "trend.yaml").write_text("model: random-walk\nstrategy: trend")
    result = windows.barcast("demo", "--last", 1500, "--settings", windows.path(str(tmp_path / "trend.yaml")), "--json")
    assert result.returncode == 0, result.stderr
    expected = barcast.json("demo", "--last", 1500, "--settings", tmp_path / "trend.yaml")
    assert expected["trades"] > 0
    assert json.loads(result.stdout) | {"report": expected["report"]} == expected  # each system spells a path its way


def test_doctor_explains_the_real_missing_terminal_from_both_systems(windows, barcast, tmp_path):
    config = tmp_path / "paper.yaml"
    config.write_text("markets: [EURUSD H1]\nmodel: random-walk\n")
    on_windows = windows.barcast("doctor", windows.path(str(config)))
    config.write_text(f"{config.read_text()}terminal: {json.dumps({'wine': windows.settings})}")
    for result in (on_windows, barcast("doctor", config)):
        assert result.returncode == 1
        assert "FAIL  terminal: MetaTrader 5 was not found" in result.stdout
        assert "terminal.path" in result.stdout


def test_the_shipped_models_run_on_windows(windows):
    result = windows.barcast("demo", "--last", 300, "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["signals"] == 45
