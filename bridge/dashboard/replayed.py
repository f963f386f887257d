"""A replay writes no health report, so its account and floors are read from the state in its journal."""

import json
from dataclasses import dataclass

from bridge.execution.simulated import Ledger
from bridge.journal import Journal
from bridge.live.health import Health
from bridge.replay import Progress
from strategies.account import Account
from strategies.floors import Marks, floors
from strategies.limits import RiskLimits


@dataclass(frozen=True)
class _PaperState:
    ledger: Ledger


@dataclass(frozen=True)
class _GuardState:
    marks: Marks | None = None
    latch: str = ""


def replayed_health(journal: Journal) -> Health:
    progress, paper = journal.recall("replay", Progress), journal.recall("paper account", _PaperState)
    if progress is None or paper is None:
        return Health()
    guard, ledger = journal.recall("guard", _GuardState) or _GuardState(), paper.ledger
    # The settings are JSON, with the source of the user's own strategy after it.
    settings, _ = json.JSONDecoder().raw_decode(progress.inputs["settings"])
    limits, held = RiskLimits.model_validate(settings.get("risk", {})), tuple(ledger.positions.values())
    equity = ledger.balance + sum(position.profit + position.swap for position in held)
    return Health(
        latch=guard.latch,
        floors={floor.name: floor.equity for floor in floors(guard.marks, limits)} if guard.marks else {},
        currency=settings.get("paper", {}).get("currency", ""),
        server_time=progress.time,
        account=Account(ledger.balance, equity, sum(ledger.margins.values()), held),
    )
