"""What the other symbols already put at risk."""

from collections.abc import Sequence
from dataclasses import dataclass

from strategies.account import Calculator, direction_of, money_per_price
from strategies.contract import Contract


@dataclass(frozen=True, slots=True)
class Commitment:
    """An open position, or a signal that may still open one."""

    contract: Contract
    lots: float
    price: float
    stop: float
    profit: float = 0.0  # what equity already counts of it
    is_open: bool = True


def loss_at_stops(commitments: Sequence[Commitment], calculator: Calculator) -> float:
    """Return how much more equity would lose if every stop were hit."""
    loss = 0.0
    for held in commitments:
        if not held.stop:
            return float("inf")
        to_open = 0.0 if held.is_open else held.contract.commission(held.price, calculator)
        commission = abs(held.lots) * (to_open + held.contract.commission(held.stop, calculator))
        loss += held.profit - calculator.profit(held.contract.symbol, held.lots, held.price, held.stop) + commission
    return loss


def margin_to_come(commitments: Sequence[Commitment], calculator: Calculator) -> float:
    # Asked for one lot, as sizing asks, so that a calculator that remembers need not go to the terminal again.
    return sum(
        abs(held.lots) * calculator.margin(held.contract.symbol, direction_of(held.lots), held.price)
        for held in commitments
        if not held.is_open
    )


def exposures(held: Commitment, calculator: Calculator) -> dict[str, float]:
    """Return what `held` is long or short of, in the account currency. A long EURUSD is long EUR and short USD."""
    contract = held.contract
    amount = held.lots * held.price * money_per_price(contract.symbol, held.price, calculator)
    if contract.base_currency in ("", contract.profit_currency):
        return {contract.symbol: amount}
    return {contract.base_currency: amount, contract.profit_currency: -amount}


def lots_within_exposure(
    one_lot: Commitment, others: Sequence[Commitment], cap: float, calculator: Calculator
) -> float:
    """Return the most lots like `one_lot` that keep each of its currencies within `cap`, long or short."""
    held = [exposures(other, calculator) for other in others]
    return min(
        (cap - sum(other.get(name, 0.0) for other in held) * (1 if amount > 0 else -1)) / abs(amount) if amount else 0.0
        for name, amount in exposures(one_lot, calculator).items()
    )
