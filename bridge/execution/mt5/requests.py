"""An order as `order_send` wants it. The package refuses an int for a float, and ignores a misspelt key."""

from collections.abc import Iterator

from bridge.terminal.mt5.records import BUY, SELL, Record
from strategies.account import Quote
from strategies.orders import Action, Order
from strategies.signal import Signal

_DEAL, _SET_STOPS = 1, 6
_FILL_OR_KILL, _IMMEDIATE_OR_CANCEL, _RETURN = 0, 1, 2
_MARKET_EXECUTION = 2
_FILLED = (10009, 10010)
_DEVIATION_SPREADS = 2


def requests_for(order: Order, signal: Signal, quote: Quote, symbol: Record, magic: int) -> Iterator[Record]:
    """Yield the request in each filling mode worth trying. `symbol` is the package's `symbol_info`."""
    request = {"symbol": order.symbol, "magic": magic}
    stops = {"sl": float(order.stop), "tp": float(order.take_profit)}
    if order.action is Action.PROTECT:
        yield request | stops | {"action": _SET_STOPS, "position": order.position}
        return
    price, entry = quote.price_for(order.lots), signal.target.entry
    slack = _DEVIATION_SPREADS * (quote.ask - quote.bid)
    if order.action is Action.OPEN and entry:
        slack = min(slack, entry.highest_price - price, price - entry.lowest_price)
    request |= stops if order.action is Action.OPEN else {"position": order.position}
    request |= {
        "action": _DEAL,
        "type": BUY if order.lots > 0 else SELL,
        "volume": float(abs(order.lots)),
        "price": float(price),
        "deviation": max(0, int(slack / symbol["point"])),
        "comment": f"bc{signal.sequence}",  # only a hint: brokers shorten and overwrite comments
    }
    for mode in _filling_modes(symbol):
        yield request | {"type_filling": mode}


def cancelled_lots(request: Record, result: Record) -> float:
    """Return what a partial fill has dropped. With RETURN the rest stays working instead."""
    is_final = request.get("type_filling") == _IMMEDIATE_OR_CANCEL and result["retcode"] in _FILLED
    return max(0.0, round(request["volume"] - result["volume"], 8)) if is_final and result["volume"] else 0.0


def _filling_modes(symbol: Record) -> list[int]:
    """The symbol's flags count from 1 and the request's modes from 0. RETURN comes last, as it can leave an order."""
    flagged = [mode for mode in (_FILL_OR_KILL, _IMMEDIATE_OR_CANCEL) if symbol["filling_mode"] & (1 << mode)]
    others = [mode for mode in (_FILL_OR_KILL, _IMMEDIATE_OR_CANCEL) if mode not in flagged]
    return [*flagged, *others] if symbol["trade_exemode"] == _MARKET_EXECUTION else [*flagged, *others, _RETURN]
