"""A sample of the fault simulation, and proof that it notices bugs. `python -m benchmarks.faults` runs it in full."""

from collections import Counter

import pytest

from bridge.engine.guard import Guard
from bridge.execution import executor
from bridge.execution.reconciliation import Reconciliation
from bridge.home import Home
from bridge.journal import Journal
from bridge.live.closer import Closer
from bridge.mt5 import broker
from bridge.mt5.broker import Mt5Broker
from strategies.account import Cause
from strategies.orders import Action, Status
from tests.bridge.execution.judge import BreachError
from tests.bridge.execution.simulation import run_schedule
from tests.mql5 import build

MOST_SEEDS = 300
# The search for a rare bug starts where it was last found, to save time.
FIRST_SEEDS = {"journal_after_the_send": 53, "no_memory_across_a_restart": 53, "reopen_after_a_stop": 39}
FIRST_SEEDS |= {"missing_stop_ignored": 13, "no memory across a restart": 45}


def test_a_sample_of_schedules_keeps_every_invariant(mode, account, program):
    counts = sum((run_schedule(mode, account, seed, program, harms_storage=False) for seed in range(8)), Counter())
    assert counts["fills"] > 16
    assert counts["orders spoilt"] > 4
    assert sum(count for name, count in counts.items() if "killed" in name) > 8


def test_a_sample_of_schedules_with_a_full_disk_or_an_emptied_journal_does_too(mode, account, program):
    unmet = {"full disks", "emptied journals", "breached floors"}
    for seed in range(MOST_SEEDS):
        if not (unmet := unmet - set(run_schedule(mode, account, seed, program))):
            break
    assert not unmet


@pytest.mark.parametrize("seed", [11265, 10961], ids=["an unsent entry's stop", "a late direct close"])
def test_rare_returns_from_direct_mode_keep_every_invariant(seed):
    assert run_schedule("expert", "netting", seed, build(), harms_storage=False)["changes of mode"] > 1


def test_an_ea_that_was_off_does_not_repeat_a_close_sent_without_the_journal():
    assert run_schedule("expert", "netting", 50006, build())["breached floors"] == 1


def is_caught(bug, mode, account, invariant, program=None, harms_storage=False):
    for seed in range(FIRST_SEEDS.get(bug, 0), MOST_SEEDS):
        try:
            run_schedule(mode, account, seed, program, harms_storage)
        except BreachError as breach:
            if breach.invariant == invariant:
                return True
    return False


def wrap(patch, owner, name, change):
    """Replace a function with `change`, which gets the original first."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments: change(original, *arguments))


def resend_after_a_timeout(patch):
    def send(original, *arguments):
        outcome = original(*arguments)
        return outcome._replace(status=Status.RETRY) if outcome.status is Status.UNKNOWN else outcome

    wrap(patch, Mt5Broker, "send", send)


def journal_after_the_send(patch):
    def add_order(original, journal, *arguments):
        journal.commit = lambda: delattr(journal, "commit")  # skips the next commit alone
        return original(journal, *arguments)

    wrap(patch, Journal, "add_order", add_order)


def no_memory_across_a_restart(patch):
    def start(original, doubts, journal):
        journal.query("DELETE FROM orders")
        original(doubts, journal)

    wrap(patch, Reconciliation, "__init__", start)


def change_requests(patch, change):
    wrap(patch, broker, "requests_for", lambda original, *arguments: map(change, original(*arguments)))


def close_without_a_ticket(patch):
    change_requests(patch, lambda request: request | {"position": 0} if "type" in request else request)


def stop_left_off(patch):
    change_requests(patch, lambda request: request | {"sl": 0.0} if "type" in request else request)


def twice_the_lots(patch):
    change_requests(patch, lambda request: request if "position" in request else request | {"volume": 0.6})


def magic_ignored(patch):
    patch.setattr(Mt5Broker, "_is_ours", lambda *arguments: True)


def missing_stop_ignored(patch):
    def next_order(original, signal, held, *arguments):
        order = original(signal, held, *arguments)
        return None if order and order.action is Action.PROTECT and not held[0].stop else order

    wrap(patch, executor, "next_order", next_order)


def reopen_after_a_stop(patch):
    def is_stopped(journal, signal):
        last = journal.last_exit(signal.symbol)
        return last and last.cause is Cause.STOP and last.time >= signal.issued

    for name in ("has_tried_entry", "has_had_its_position"):
        wrap(patch, Journal, name, lambda original, *arguments: original(*arguments) and not is_stopped(*arguments))


def closes_by_hand_unrecorded(patch):
    def add_fills(original, journal, fills):
        original(journal, [fill for fill in fills if fill.cause is not Cause.MANUAL])

    wrap(patch, Journal, "add_fills", add_fills)
    wrap(patch, Mt5Broker, "_vanished", lambda *arguments: {})


@pytest.mark.parametrize(
    ("plant", "account", "invariant"),
    [
        (resend_after_a_timeout, "hedging", "doubled"),
        (journal_after_the_send, "hedging", "doubled"),
        (no_memory_across_a_restart, "hedging", "doubled"),
        (close_without_a_ticket, "hedging", "without a stop"),
        (stop_left_off, "netting", "without a stop"),
        (missing_stop_ignored, "hedging", "without a stop"),
        (twice_the_lots, "netting", "above its target"),
        (magic_ignored, "hedging", "foreign position touched"),
        (reopen_after_a_stop, "hedging", "stopped-out signal reopened"),
        (closes_by_hand_unrecorded, "hedging", "fill missing"),
    ],
)
def test_a_bug_planted_in_direct_execution_is_caught(monkeypatch, plant, account, invariant):
    plant(monkeypatch)
    assert is_caught(plant.__name__, "direct", account, invariant)


@pytest.mark.parametrize(
    ("owner", "name", "invariant"),
    [
        (Closer, "close", "open below the floor"),
        (Home, "check_journal_is_there", "lost journal started afresh"),
        (Guard, "inherit", "latch cleared"),
    ],
)
def test_a_safeguard_against_a_broken_disk_is_missed_when_it_is_taken_out(monkeypatch, owner, name, invariant):
    monkeypatch.setattr(owner, name, lambda *arguments: None)
    assert is_caught(name, "direct", "hedging", invariant, harms_storage=True)


EXPERT_BUGS = {
    "resend after a timeout": ({"   return ANSWER_UNKNOWN;": "   return ANSWER_TRY_AGAIN;"}, "doubled"),
    "no memory across a restart": (
        {"Recall(fields);": "g_generation = 1;", "|| g_generation == 0;": "&& g_generation == 0;"},
        "doubled",
    ),
    "close without a ticket": (
        {"request.position = (ulong)holding.ticket;\n   AwaitClose": "AwaitClose"},
        "without a stop",
    ),
    "magic ignored": ({"PositionGetInteger(POSITION_MAGIC) != g_magic": "id == 0"}, "foreign position touched"),
    "stop left off": ({"request.sl = OnTickGrid(book.symbol, book.signal.stop, side);": ""}, "without a stop"),
}


@pytest.mark.parametrize("bug", EXPERT_BUGS)
def test_a_bug_planted_in_the_expert_is_caught(bug):
    changes, invariant = EXPERT_BUGS[bug]
    assert is_caught(bug, "expert", "hedging", invariant, build(changes))
