"""What Barcast and the EA tell each other, with the real one on each side."""

import time

import pytest

from bridge.expert import EXPERT_VERSION
from bridge.live import instances as intervention
from bridge.live.doctor import examine
from bridge.mt5 import Mt5Terminal
from bridge.reporting.status import read_status
from bridge.setup import Setup
from tests.bridge.execution.stage import Stage
from tests.mql5 import build

pytestmark = pytest.mark.parametrize(("mode", "account"), [("expert", "hedging")])

SETTINGS = """
mode: expert
home: home
markets: [EURUSD M5]
model: random-walk
terminal: {login: 1001, server: StandIn-Demo, clock: new-york+7}
commission_per_lot: 0
"""


def test_acknowledgements_reach_the_journal(staged):
    stage = staged()
    stage.standin.fail_order("refuse", 10019)
    stage.next_bar(1).next_bar()
    [deal] = stage.standin.deals()
    refused, done = stage.column("SELECT message FROM events WHERE kind = 'expert' AND message LIKE '%return code%'")
    assert "refused" in refused and "return code 10019" in refused
    assert f"return code 10009; deal {deal.ticket}" in done


def test_halt_and_flatten_reach_the_expert_with_the_loop_dead(staged):
    stage = staged(shut=["EURUSD"]).next_bar(1)
    stage.stop()
    intervention.halt(stage.home)
    stage.standin.change(shut=[])
    assert stage.wait(40).held == []
    intervention.resume(stage.home)
    assert stage.wait(5).held == [0.3]
    intervention.halt(stage.home, flatten=True)
    assert stage.tick().held == []


@pytest.mark.parametrize(
    ("state", "words"),
    [("alive", f"alive, version {EXPERT_VERSION}"), ("dead", "not running"), ("old", "version 0.01")],
)
def test_the_loop_status_and_doctor_say_how_the_expert_is(scratch, monkeypatch, mode, account, state, words):
    old = {f'#define EXPERT_VERSION "{EXPERT_VERSION}"': '#define EXPERT_VERSION "0.01"'}
    stage = Stage(scratch, mode, account, "2024-01-09 10:33", program=build(old if state == "old" else None)).begin()
    if state == "dead":
        stage.expert.kill()
    trouble = stage.wait(40).runner.health.troubles.get("the EA", "")
    stage.close()
    assert trouble == "" if state == "alive" else words in trouble

    def open_terminal(settings, symbols, trading):
        return Mt5Terminal(settings, symbols, stopwatch=stage.stopwatch, open_link=stage.standin.open_link)

    (config := scratch / "live.yaml").write_text(SETTINGS)
    monkeypatch.setattr(time, "time", stage.stopwatch.utc)
    monkeypatch.setattr(time, "sleep", lambda seconds: stage.stopwatch.sleep(1))
    monkeypatch.setattr("bridge.mt5.Mt5Terminal", open_terminal)
    setup = Setup.read(config)
    assert words in read_status(setup.home, setup.settings.mode, setup.settings.markets).expert
    check = next(check for check in examine(config) if check.name == "EA")
    assert (check.ok, words in check.detail) == (state == "alive", True)
