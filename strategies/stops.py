"""Where the stop-loss goes: as far as the forecast says, and never within a multiple of the ATR or of the spread."""

from strategies.market_state import MarketState
from strategies.strategy import View

# The order goes out at a later price than the last close. Lots and stop both leave this share of the stop
# distance as room for that, and a price that has moved further opens nothing.
ENTRY_SLACK = 0.15


def max_spread(now: MarketState) -> float:
    """Return the widest spread to enter at. A bar records its narrowest spread, so the usual one is doubled."""
    limits, conditions = now.limits, now.conditions
    by_range = limits.min_stop_ranges * conditions.atr / limits.min_stop_spreads
    return round(max(2 * conditions.spread, by_range), now.contract.digits)


def nearest_stop(now: MarketState) -> float:
    """Return the least distance from the closing price to a stop, however sure the model is."""
    contract = now.contract
    return max(
        now.limits.min_stop_ranges * now.conditions.atr,
        now.limits.min_stop_spreads * max_spread(now),
        contract.stops_level_points * contract.point + contract.tick_size,
    )


def stop_price(view: View, now: MarketState) -> float:
    distance = max(view.stop_distance, (nearest_stop(now) + max_spread(now)) / (1 - ENTRY_SLACK))
    closing_price = now.conditions.price_for(-view.direction)
    return now.contract.round_price(closing_price - view.direction * distance, -view.direction)
