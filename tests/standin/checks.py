"""Why a terminal or a trade server refuses a request."""

import math

from bridge.simulation.broker import RejectedError
from tests.standin.dealing import signed
from tests.standin.exchange import symbol_fields

DEAL, SLTP, REMOVE = 1, 6, 8
FOK, IOC, RETURN = 0, 1, 2
_REQUEST, _INSTANT, _MARKET = 0, 1, 2
_REJECTIONS = {"invalid volume": 10014, "invalid stops": 10016, "not enough money": 10019, "position closed": 10036}


class RefusedError(Exception):
    def __init__(self, retcode):
        self.retcode = retcode


def retcode_of(error):
    return _REJECTIONS[str(error)] if isinstance(error, RejectedError) else error.retcode


def _refuse(retcode, condition):
    if condition:
        raise RefusedError(retcode)


def check_permission(scenario):
    _refuse(10027, not scenario.algo_trading)
    _refuse(10031, not scenario.connected)
    _refuse(10017, not scenario.account_fields.get("trade_allowed", True))
    _refuse(10026, not scenario.account_fields.get("trade_expert", True))


def check(dealer, request, is_late=False):
    """Return the account as the request would leave it, or raise RefusedError or RejectedError."""
    if request["action"] == DEAL:
        return _check_deal(dealer, request, is_late)
    if request["action"] == SLTP:
        _check_levels(dealer, request)
    else:
        _refuse(10013, request["action"] != REMOVE or request["order"] not in dealer.books.working)
    return dealer.broker.account()


def _check_deal(dealer, request, is_late):
    symbol, volume, lots = request["symbol"], request["volume"], signed(request)
    _refuse(10013, symbol not in dealer.scenario.symbols or request["type"] > 1)
    info = symbol_fields(symbol, dealer.scenario)
    _refuse(10014, not (info["volume_min"] <= abs(lots) <= info["volume_max"] and volume > 0))
    _refuse(10014, not _on_grid(volume, info["volume_step"]))
    _refuse(10030, not _may_fill(request["type_filling"], info))
    _check_session(dealer, info)

    held = dealer.target(request)
    if request["position"] and not dealer.nets:
        _check_close(dealer, request, held)
    reduces = held is not None and held.lots * lots < 0
    if reduces:
        _check_freeze(dealer, held, info)
    if not reduces or abs(lots) > abs(held.lots):
        _check_entry(dealer, request, info)
    if info["trade_exemode"] in (_REQUEST, _INSTANT) and not is_late:
        _refuse(10015, not request["price"] > 0)
        points_off = abs(request["price"] - dealer.quote(symbol).price_for(lots)) / info["point"]
        _refuse(10004 if info["trade_exemode"] == _INSTANT else 10020, points_off > request["deviation"] + 0.5)
    return dealer.rehearse(request)


def _check_close(dealer, request, held):
    _refuse(10036, held is None)
    _refuse(10013, held.symbol != request["symbol"] or held.lots * signed(request) > 0)
    _refuse(10038, abs(signed(request)) > abs(held.lots))
    working = dealer.books.working.values()
    closing = sum(order.lots_left for order in working if order.request["position"] == request["position"])
    _refuse(10039, round(closing + request["volume"], 8) > abs(held.lots))
    oldest = next(other for other in dealer.broker.held(held.symbol) if other.lots * held.lots > 0)
    _refuse(10045, dealer.scenario.account_fields.get("fifo_close") and oldest.ticket != held.ticket)


def _check_entry(dealer, request, info):
    lots, mode = signed(request), info["trade_mode"]
    _refuse(10042, mode == 1 and lots < 0)
    _refuse(10043, mode == 2 and lots > 0)
    _refuse(10044, mode == 3)
    _check_grid(request, info)
    if limit := info["volume_limit"]:
        held = [other.lots for other in dealer.broker.held(info["name"]) if dealer.nets or other.lots * lots > 0]
        ordered = [
            signed(order.request, order.lots_left)
            for order in dealer.books.working.values()
            if (order.request["symbol"], order.request["type"]) == (info["name"], request["type"])
        ]
        _refuse(10034, round(abs(lots + sum(held) + sum(ordered)), 8) > limit)


def _check_levels(dealer, request):
    _refuse(10013, not request["position"])
    held = dealer.find(ticket=request["position"])
    _refuse(10036, held is None)
    _refuse(10013, request["symbol"] not in ("", held.symbol))
    info = symbol_fields(held.symbol, dealer.scenario)
    _check_session(dealer, info)
    _check_grid(request, info)
    changes = (request["sl"] - held.stop, request["tp"] - held.take_profit)
    _refuse(10025, max(map(abs, changes)) < info["point"] / 2)
    _check_freeze(dealer, held, info)
    dealer.broker.check_stops(held.symbol, held.lots, request["sl"], request["tp"])


def _check_session(dealer, info):
    _refuse(10017, info["trade_mode"] == 0)
    _refuse(10018, not dealer.is_open(info["name"]))


def _check_grid(request, info):
    tick_size = info["trade_tick_size"] or info["point"]
    _refuse(10016, not (_on_grid(request["sl"], tick_size) and _on_grid(request["tp"], tick_size)))


def _check_freeze(dealer, held, info):
    price, reach = dealer.quote(held.symbol).price_for(-held.lots), (info["trade_freeze_level"] + 0.5) * info["point"]
    is_near = any(level and abs(price - level) < reach for level in (held.stop, held.take_profit))
    _refuse(10029, info["trade_freeze_level"] and is_near)


def _may_fill(filling, info):
    if filling == RETURN:
        return info["trade_exemode"] != _MARKET
    return filling in (FOK, IOC) and (
        info["trade_exemode"] in (_REQUEST, _INSTANT) or info["filling_mode"] >> filling & 1
    )


def _on_grid(value, step):
    return 0 <= value < math.inf and abs(value / step - round(value / step)) < 1e-5
