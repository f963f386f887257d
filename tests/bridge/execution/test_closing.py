"""A floor closes positions with nothing but the broker."""

import pytest

from bridge.home import Health
from tests.bridge.execution.crashes import Disk

FLOORED = {"risk": {"max_lots": 0.3, "risk_per_trade_percent": 2, "drawdown": 5}}


def breach(stage):
    stage.standin.open_position("GBPUSD", 1.0)
    stage.standin.push_price("GBPUSD", -0.01, seconds=20)
    return stage.wait(180)


@pytest.mark.parametrize("is_read_only", [False, True], ids=["full", "read-only"])
def test_a_floor_closes_and_latches_with_a_broken_disk(staged, is_read_only):
    stage = staged(settings=FLOORED).next_bar(1)
    with Disk().installed() as disk:
        disk.is_full, disk.is_read_only = True, is_read_only
        assert len(stage.next_bar().ours()) == 1
        assert breach(stage).ours() == []
        if not is_read_only:
            reported = Health.read(stage.home.health)
            assert ("disk is full" in reported.problem, reported.account.positions) == (True, ())
    assert stage.next_bar().next_bar().ours() == []
    assert (stage.runner.health.problem, "drawdown floor" in stage.runner.health.latch) == ("", True)


def test_a_start_with_a_lost_journal_stays_to_watch_the_floor(staged):
    stage = staged(settings=FLOORED).next_bar(1)
    stage.empty_journal()
    assert len(stage.begin().next_bar(-1).ours()) == 1
    assert breach(stage).ours() == []
    assert "damaged" in stage.runner.health.problem


@pytest.mark.parametrize("mode", ["expert"])
def test_a_floor_closes_though_the_ea_is_gone(staged):
    stage = staged(settings=FLOORED).next_bar(1)
    stage.expert.kill()
    stage.expert = None
    assert breach(stage).ours() == []


@pytest.mark.parametrize("mode", ["direct"])
def test_without_a_journal_a_position_that_loses_its_stop_is_closed(staged):
    stage = staged().next_bar(1)
    stage.empty_journal()
    stage.begin().standin.remove_stop(stage.position.ticket)
    assert stage.wait(80).ours() == []


def test_without_a_journal_the_weekend_rule_still_closes(staged):
    risk = FLOORED["risk"] | {"flat_before_weekend": "10:45"}
    stage = staged(settings={"risk": risk}, start="2024-01-12 10:33").next_bar(1)
    stage.empty_journal()
    assert len(stage.begin().next_bar().ours()) == 1
    assert stage.next_bar().wait(80).ours() == []
