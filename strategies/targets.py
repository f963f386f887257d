"""From a strategy's view to a target position, under the rules that protect money."""

from collections.abc import Callable, Sequence

from core.market.bars import Bars
from core.models.forecast import Forecast
from strategies.account import Position, direction_of, money_per_price
from strategies.market_state import EntryLimits, MarketState
from strategies.orders import tightest
from strategies.signal import Target
from strategies.sizing import enter
from strategies.stops import stop_price
from strategies.strategy import Outlook, Strategy


def choose_target(
    strategy: Strategy, bars: Bars, forecast: Forecast, now: MarketState, entry_limits: Callable[[], EntryLimits]
) -> Target:
    """`entry_limits` is asked only if the strategy wants a new position."""
    if not forecast.is_finite:
        return keep(now.held, "the forecast is not finite")
    view = strategy.view(Outlook(bars, forecast, now.held_direction, round_trip_cost(now)))
    if view.direction == 0:
        return Target(view.reason)
    if view.direction == now.held_direction:
        return keep(now.held, view.reason, stop_price(view, now) if strategy.trails else 0.0)
    return enter(view, strategy.reward_to_risk, now, entry_limits())


def keep(held: Sequence[Position], reason: str, new_stop: float = 0.0) -> Target:
    """Return the target that keeps `held` at its size, with `new_stop` if that is tighter."""
    lots = round(sum(position.lots for position in held), 8)
    if not lots:
        return Target(reason)
    stop = tightest(lots, [max(new_stop, 0.0), *(position.stop for position in held)])
    return Target(reason, lots, stop, held[0].take_profit, view=direction_of(lots))


def round_trip_cost(now: MarketState) -> float:
    commission = 2 * now.contract.commission(now.conditions.bid, now.calculator)
    rate = commission and money_per_price(now.contract.symbol, now.conditions.bid, now.calculator)
    return now.conditions.spread + (commission / rate if rate > 0 else 0.0)
