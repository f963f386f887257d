"""Position sizing: the lots and terms of an entry, or the risk limit that refuses it."""

from collections.abc import Sequence

from strategies.account import Calculator, money_per_price
from strategies.market_state import Commitment, EntryLimits, MarketState
from strategies.signal import Entry, Target
from strategies.stops import ENTRY_SLACK, max_spread, nearest_stop, stop_price
from strategies.strategy import View


def enter(view: View, reward_to_risk: float | None, now: MarketState, entry_limits: EntryLimits) -> Target:
    """Return the target that opens `view`, or a flat one that says why it cannot."""

    def refused(why: str) -> Target:
        return Target(f"{view.reason}; refused: {why}", view=view.direction)

    if why := _barrier(view.direction, now, entry_limits):
        return refused(why)
    contract, side = now.contract, view.direction
    price, stop = now.conditions.price_for(side), stop_price(view, now)
    if min(price, stop) <= 0:
        return refused("the stop would not be above zero")
    distance = abs(price - stop)
    worst_price = contract.round_price(price + side * ENTRY_SLACK * distance, side)
    one_lot = Commitment(contract, side, worst_price, stop, is_open=False)
    loss_per_lot = loss_at_stops([one_lot], now.calculator)
    bounds = _bounds_on_lots(one_lot, loss_per_lot, now, entry_limits)
    tightest = min(bounds, key=bounds.__getitem__)
    if not (lots := contract.floor_lots(bounds[tightest])):
        return refused(f"{tightest} allows less than the smallest order, {contract.volume_min:g} lots")
    if entry_limits.floors:
        floor = max(entry_limits.floors)
        if (
            now.account.equity - loss_at_stops(entry_limits.others, now.calculator) - lots * loss_per_lot
            <= floor.equity
        ):
            return refused(f"all stops together would cross the {floor.name} floor of {floor.equity:,.2f}")

    best_price = contract.round_price(stop + side * (nearest_stop(now) + max_spread(now)), side)
    lowest_price, highest_price = sorted((best_price, worst_price))
    widest = min(max_spread(now), (now.limits.max_spread_points or float("inf")) * contract.point)
    take_profit = 0.0
    if reward_to_risk is not None:
        beyond_entry = ENTRY_SLACK * distance + nearest_stop(now)
        take_profit = contract.round_price(price + side * max(reward_to_risk * distance, beyond_entry), side)
    entry = Entry(entry_limits.expiry, lowest_price, highest_price, round(widest, contract.digits))
    return Target(view.reason, side * lots, stop, max(take_profit, 0.0), entry, side)


def _barrier(side: int, now: MarketState, entry_limits: EntryLimits) -> str:
    limits = now.limits
    if (
        why := entry_limits.no_entry
        or now.account.blocked.get(now.contract.symbol)
        or now.contract.trade_mode.refusal(side)
    ):
        return why
    if side == entry_limits.shut_side:
        return "it was closed by hand, and the strategy has not wanted the other side since"
    if (
        limits.max_open_positions
        and len({other.contract.symbol for other in entry_limits.others}) >= limits.max_open_positions
    ):
        return f"max_open_positions is {limits.max_open_positions}"
    if (
        entry_limits.entries_this_hour + sum(not other.is_open for other in entry_limits.others)
        >= limits.max_entries_per_hour
    ):
        return f"max_entries_per_hour is {limits.max_entries_per_hour}"
    return ""


def _bounds_on_lots(
    one_lot: Commitment, loss_per_lot: float, now: MarketState, entry_limits: EntryLimits
) -> dict[str, float]:
    account, limits, contract, calculator = now.account, now.limits, now.contract, now.calculator
    margin_per_lot = margin_to_come([one_lot], calculator)
    freed = margin_per_lot * sum(abs(position.lots) for position in account.held(contract.symbol))
    used = account.margin - freed + margin_to_come(entry_limits.others, calculator)
    budget, free_margin = (
        account.equity * limits.risk_per_trade_percent / 100,
        account.equity * limits.max_margin_percent / 100,
    )
    bounds = {
        "risk_per_trade_percent": budget / loss_per_lot if loss_per_lot > 0 else 0.0,
        "max_margin_percent": (free_margin - used) / margin_per_lot if margin_per_lot > 0 else contract.volume_max,
        "max_lots": limits.max_lots or contract.volume_max,
    }
    if limits.max_exposure_percent:
        cap = account.equity * limits.max_exposure_percent / 100
        bounds["max_exposure_percent"] = lots_within_exposure(one_lot, entry_limits.others, cap, calculator)
    return bounds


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
    return sum(
        calculator.margin(held.contract.symbol, held.lots, held.price) for held in commitments if not held.is_open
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
