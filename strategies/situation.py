"""All that a decision about one symbol may know."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from core.servertime import ServerTime
from strategies.account import Account, Calculator, Position, direction_of
from strategies.conditions import Conditions
from strategies.contract import Contract
from strategies.floors import Floor
from strategies.limits import RiskLimits
from strategies.portfolio import Commitment


@dataclass(frozen=True, slots=True)
class Room:
    """What the limits on a new position are checked against."""

    expiry: ServerTime
    no_entry: str = ""  # why nothing may be opened now
    shut_side: int = 0  # closed by hand, and the view has not flipped since
    others: Sequence[Commitment] = ()
    entries_this_hour: int = 0
    floors: Sequence[Floor] = ()


class Situation(NamedTuple):
    contract: Contract
    conditions: Conditions
    account: Account
    calculator: Calculator
    limits: RiskLimits

    @property
    def held(self) -> list[Position]:
        return self.account.held(self.contract.symbol)

    @property
    def held_direction(self) -> int:
        return direction_of(sum([position.lots for position in held])) if (held := self.held) else 0
