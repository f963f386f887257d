"""The drawing, the include file for other EAs, and the Strategy Tester."""

import re

import pytest

from bridge.expert.envelope import seal
from core.market.timeframes import Timeframe
from tests.conftest import ROOT
from tests.mql5 import CommonFolder, Expert, build
from tests.mql5.lint import lint
from tests.mql5.rewrite import MAIN, shipped_sources
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch

FORECAST = [
    ("model", "garch"),
    ("last_close", "1.1"),
    ("forecast", "7200,1.01,1.02,1.03,1.04,1.05"),
    ("forecast", "10800,1.11,1.12,1.13,1.14,1.15"),
]


def publish_forecast(desk, lots=0.1, **fields):
    desk.signal(lots, bar_time=3600, **fields)
    desk.path.write_bytes(seal("signal", desk.fields + FORECAST))


def test_paper_instance_is_drawn_and_not_traded(make_desk):
    desk = make_desk(inputs={"Instance": "paper"}, mode="paper")
    publish_forecast(desk, mode="paper")
    desk.run()
    assert len(desk.expert.objects) == 10
    assert desk.expert.objects["barcast-median-7200"] == (3600, 1.1, 7200, 1.03)
    assert desk.expert.objects["barcast-q90-10800"] == (7200, 1.05, 10800, 1.15)
    assert (desk.sent(), desk.ack()) == ([], None)
    desk.expert.remove()
    assert (desk.expert.objects, desk.expert.comment) == ({}, "")


def test_only_the_chart_s_latest_forecast_is_drawn(desk):
    publish_forecast(desk, symbol="GBPUSD")
    desk.run()
    assert not desk.expert.objects
    publish_forecast(desk, timeframe="H4")
    desk.run()
    assert desk.expert.objects
    assert desk.expert.comment.endswith("| trading | target 0.10, done: the position is held")
    desk.expert.reinit(DrawForecast=False)
    desk.run()
    assert not desk.expert.objects


def test_symbol_and_server_with_odd_signs_survive(make_desk):
    symbol = "EURUSD.é,%"
    desk = make_desk(symbols=["EURUSD", symbol])
    desk.hold(0.1, symbol=symbol)
    desk.expert.restart()
    desk.run(3)
    assert (desk.lots(symbol), desk.ack(symbol)["id"], len(desk.sent())) == ([0.1], f"{symbol}-101", 1)


def test_documented_example_reads_the_latest_signal(desk):
    (source,) = re.findall(r"```mql5\n(.*?)```", (ROOT / "docs" / "expert.md").read_text(), re.DOTALL)
    assert lint(shipped_sources() | {MAIN: source}) == []
    own = Expert(desk.standin, desk.common, timeframe=Timeframe.H4, program=build(source=source))
    own.quote()
    publish_forecast(desk, timeframe="H4", server="Other")
    own.quote()
    assert own.log == []
    publish_forecast(desk, -0.25, timeframe="H4")
    own.quote()
    assert own.log == ["target -0.25000000, next close 1.03000000"]


def replay(tmp_path, in_file, in_tester, **inputs):
    stopwatch = FakeStopwatch("2024-03-05 10:30:00")
    symbols = [f"EURUSD{in_tester}", f"GBPUSD{in_tester}"]
    standin = StandIn(stopwatch, history_days=3, symbols=symbols, account_fields={"trade_mode": 2})
    now = standin.server_time
    targets = [(120, 0.1, 0.5, "EURUSD"), (120, 0.3, 0.5, "GBPUSD"), (300, -0.2, 5, "EURUSD"), (480, 0, 0, "EURUSD")]
    lines = [
        ("signal", f"{now + at},{now + at},{now + at + 100},{lots},{stop},0,0,9,1e-02,{symbol}{in_file}")
        for at, lots, stop, symbol in targets
    ]
    (tmp_path / "Barcast").mkdir()
    (tmp_path / "Barcast" / "tester.replay").write_bytes(seal("replay", lines))
    expert = Expert(standin, CommonFolder(tmp_path), symbol=symbols[0], tester=True, **inputs)
    for _ in range(20):
        stopwatch.sleep(30)
        expert.tick()
    return expert, [(deal.time - now, deal.symbol, deal.volume * (1 - 2 * deal.type)) for deal in standin.deals()]


@pytest.mark.parametrize(("in_file", "in_tester"), [("", ""), ("", ".pro"), ("m", "")])
def test_tester_replays_each_signal_at_its_time_and_writes_nothing(tmp_path, in_file, in_tester):
    euro, pound = f"EURUSD{in_tester}", f"GBPUSD{in_tester}"
    assert replay(tmp_path, in_file, in_tester)[1] == [
        (120, euro, 0.1),
        (120, pound, 0.3),
        (300, euro, -0.1),
        (300, euro, -0.2),
        (480, euro, 0.2),
    ]
    assert [path.name for path in tmp_path.rglob("*")] == ["Barcast", "tester.replay"]


def test_tester_logs_a_refused_signal(tmp_path):
    expert, _ = replay(tmp_path, "", "", MaxLots=0.25)
    assert sum("above the EA's cap" in line for line in expert.log) == 1


def test_tester_without_its_file_says_so(tmp_path):
    expert, deals = replay(tmp_path, "", "", TesterFile="other.replay")
    assert (expert.is_running, deals) == (False, [])
    assert "other.replay is missing" in expert.log[0]
