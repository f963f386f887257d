"""An order as `order_send` wants it, and what the server's return code means for it.

The package refuses an int for a float, and ignores a misspelt key.
"""

from collections.abc import Iterator

from bridge.mt5.records import BUY, SELL, Record
from strategies.account import Quote
from strategies.orders import Action, Order, Outcome, Status
from strategies.signal import Signal

INVALID_FILL = 10030

_MEANINGS = {
    Status.ACCEPTED: {10008: "placed", 10009: "done", 10010: "done in part", 10025: "nothing to change"},
    Status.RETRY: {
        10004: "requote",
        10015: "invalid price",
        10018: "the market is closed",
        10020: "the price has changed",
        10021: "there are no quotes",
        10023: "the order has changed",
        10024: "too many requests",
        10026: "the broker has disabled automated trading",
        10027: "Algo Trading is off in the terminal",
        10029: "the position is frozen, being near its stop or target",
    },
    Status.REFUSED: {
        10006: "rejected",
        10007: "cancelled",
        10013: "invalid request",
        10014: "invalid volume",
        10016: "invalid stops",
        10017: "trading is disabled for the account or the symbol",
        10019: "not enough money",
        10022: "invalid expiration",
        INVALID_FILL: "the symbol takes none of its own filling modes",
        10032: "allowed on real accounts only",
        10033: "too many pending orders",
        10034: "the symbol's volume limit is reached",
        10035: "this type of order is not allowed",
        10036: "the position is already closed",
        10038: "more than the position holds",
        10039: "the position already has a closing order",
        10040: "too many positions",
        10041: "rejected and cancelled",
        10042: "the symbol is long only",
        10043: "the symbol is short only",
        10044: "the symbol is close only",
        10045: "an older position must close first (FIFO)",
        10046: "the account forbids opposite positions",
    },
    Status.UNKNOWN: {10011: "server error", 10012: "timeout", 10028: "locked for processing", 10031: "no connection"},
}

_DEAL, _SET_STOPS = 1, 6
_FILL_OR_KILL, _IMMEDIATE_OR_CANCEL, _RETURN = 0, 1, 2
_MARKET_EXECUTION = 2
_FILLED = (10009, 10010)
_DEVIATION_SPREADS = 2


def outcome_of(retcode: int) -> Outcome:
    """A code that is not listed may have filled."""
    for status, meanings in _MEANINGS.items():
        if retcode in meanings:
            return Outcome(status, f"{meanings[retcode]} ({retcode})")
    return Outcome(Status.UNKNOWN, f"unknown return code ({retcode})")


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
