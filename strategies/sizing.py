"""Opening a position: its size and terms, or the limit that refuses it."""

from strategies.market_state import EntryLimits, MarketState
from strategies.portfolio import Commitment, loss_at_stops, lots_within_exposure, margin_to_come
from strategies.signal import Entry, Target
from strategies.stops import PRICE_ROOM, max_spread, nearest_stop, stop_price
from strategies.strategy import View


def enter(view: View, reward_to_risk: float | None, now: MarketState, room: EntryLimits) -> Target:
    """Return the target that opens `view`, or a flat one that says why it cannot."""

    def refused(why: str) -> Target:
        return Target(f"{view.reason}; refused: {why}", view=view.direction)

    if why := _barrier(view.direction, now, room):
        return refused(why)
    contract, side = now.contract, view.direction
    price, stop = now.conditions.price_for(side), stop_price(view, now)
    if min(price, stop) <= 0:
        return refused("the stop would not be above zero")
    distance = abs(price - stop)
    worst_price = contract.round_price(price + side * PRICE_ROOM * distance, side)
    one_lot = Commitment(contract, side, worst_price, stop, is_open=False)
    loss_per_lot = loss_at_stops([one_lot], now.calculator)
    bounds = _bounds_on_lots(one_lot, loss_per_lot, now, room)
    tightest = min(bounds, key=bounds.__getitem__)
    if not (lots := contract.floor_lots(bounds[tightest])):
        return refused(f"{tightest} allows less than the smallest order, {contract.volume_min:g}")
    if room.floors:
        floor = max(room.floors)
        if now.account.equity - loss_at_stops(room.others, now.calculator) - lots * loss_per_lot <= floor.equity:
            return refused(f"all stops together would cross the {floor.name} floor of {floor.equity:,.2f}")

    best_price = contract.round_price(stop + side * (nearest_stop(now) + max_spread(now)), side)
    lowest_price, highest_price = sorted((best_price, worst_price))
    widest = min(max_spread(now), (now.limits.max_spread_points or float("inf")) * contract.point)
    take_profit = 0.0
    if reward_to_risk is not None:
        beyond_entry = PRICE_ROOM * distance + nearest_stop(now)
        take_profit = contract.round_price(price + side * max(reward_to_risk * distance, beyond_entry), side)
    entry = Entry(room.expiry, lowest_price, highest_price, round(widest, contract.digits))
    return Target(view.reason, side * lots, stop, max(take_profit, 0.0), entry, side)


def _barrier(side: int, now: MarketState, room: EntryLimits) -> str:
    limits = now.limits
    if why := room.no_entry or now.account.blocked.get(now.contract.symbol) or now.contract.trade_mode.refusal(side):
        return why
    if side == room.shut_side:
        return "it was closed by hand, and the view has not flipped since"
    if limits.max_open_positions and len({other.contract.symbol for other in room.others}) >= limits.max_open_positions:
        return f"max_open_positions is {limits.max_open_positions}"
    if room.entries_this_hour + sum(not other.is_open for other in room.others) >= limits.max_entries_per_hour:
        return f"max_entries_per_hour is {limits.max_entries_per_hour}"
    return ""


def _bounds_on_lots(one_lot: Commitment, loss_per_lot: float, now: MarketState, room: EntryLimits) -> dict[str, float]:
    account, limits, contract, calculator = now.account, now.limits, now.contract, now.calculator
    margin_per_lot = margin_to_come([one_lot], calculator)
    freed = margin_per_lot * sum(abs(position.lots) for position in account.held(contract.symbol))
    used = account.margin - freed + margin_to_come(room.others, calculator)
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
        bounds["max_exposure_percent"] = lots_within_exposure(one_lot, room.others, cap, calculator)
    return bounds
