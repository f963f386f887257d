"""What becomes of a request, with or without a fault."""

import math
from contextlib import suppress
from dataclasses import replace

from bridge.simulation.broker import RejectedError
from tests.standin.books import CANCELED, EXPERT, REJECTED, Sent
from tests.standin.checks import DEAL, FOK, IOC, SLTP, RefusedError, check, check_permission, retcode_of

_DONE, _DONE_PARTIAL = 10009, 10010


def send(dealer, request):
    """Handle a request, and note and return what its sender is told."""
    books, fault = dealer.books, None
    last_order = books.last_order
    try:
        if dealer.scenario.tradeapi_disabled:
            raise RefusedError(-8)
        check_permission(dealer.scenario)
        fault = _take_fault(dealer, request)
        told = _EFFECTS[fault.effect](dealer, request, fault) if fault else _execute(dealer, request)
    except (RefusedError, RejectedError) as error:
        told = {"retcode": retcode_of(error)}
    _note_origin(books, last_order, len(books.requests))
    books.requests.append(Sent(books.at, dealer.now_msc // 1000, request, fault=fault and fault.effect, **told))
    return books.requests[-1]


def next_due(books):
    """Return the moment at which a late request arrives or a working order ends, whichever is first."""
    dues = [order.due for order in books.working.values() if order.due is not None]
    return min([*dues, *(due for due, _ in books.in_flight)], default=math.inf)


def run_due(dealer):
    books = dealer.books
    arrived = [number for due, number in books.in_flight if due <= books.at]
    books.in_flight = [flight for flight in books.in_flight if flight[0] > books.at]
    for order in [order for order in books.working.values() if order.due is not None and order.due <= books.at]:
        with suppress(RejectedError):
            if order.fills and dealer.is_open(order.request["symbol"]):
                dealer.rehearse(order.request, order.lots_left, order.identifier)
                dealer.fill(order, order.lots_left)
        if order.lots_left:
            dealer.finish(order, REJECTED)
    for number in arrived:
        last_order = books.last_order
        with suppress(RefusedError, RejectedError):
            _execute(dealer, books.requests[number].request, is_late=True)
        _note_origin(books, last_order, number)


def _note_origin(books, order_before, number):
    if books.last_order != order_before:
        books.origins[books.last_order] = number


def _execute(dealer, request, is_late=False):
    check(dealer, request, is_late)
    if request["action"] == DEAL:
        return _fill(dealer, dealer.place(request, EXPERT), [request["volume"]])
    if request["action"] == SLTP:
        dealer.protect(dealer.find(ticket=request["position"]), request["sl"], request["tp"])
        return {"retcode": _DONE}
    dealer.finish(dealer.books.working[request["order"]], CANCELED)
    return {"retcode": _DONE, "order": request["order"]}


def _fill(dealer, order, volumes):
    deals = []
    # The commission and spread of the first deals can leave too little margin for the last.
    with suppress(RejectedError):
        for volume in volumes:
            deals.append(dealer.fill(order, volume))
    told = {"order": order.ticket, "deal": deals[0].ticket, "price": deals[0].price}
    volume = round(sum(deal.volume for deal in deals), 8)
    return told | {"retcode": _DONE_PARTIAL if order.lots_left else _DONE, "volume": volume}


def _take_fault(dealer, request):
    faults = dealer.books.faults
    for index, fault in enumerate(faults):
        if not _applies(dealer, request, fault):
            continue
        if fault.skip:
            faults[index] = replace(fault, skip=fault.skip - 1)
            continue
        if fault.times:
            faults[index : index + 1] = [replace(fault, times=fault.times - 1)] * (fault.times > 1)
        return fault
    return None


def _applies(dealer, request, fault):
    if fault.symbol not in (None, request["symbol"]) or fault.action not in (None, request["action"]):
        return False
    if fault.effect in ("refuse", "timeout"):
        return True
    if request["action"] != DEAL or (fault.effect == "drop_stop" and not request["sl"]):
        return False
    check(dealer, request)  # these faults wait for a deal that would have gone through
    return True


def _refuse(dealer, request, fault):
    return {"retcode": fault.code}


def _timeout(dealer, request, fault):
    with suppress(RefusedError, RejectedError):
        if fault.listed and request["action"] == DEAL:
            check(dealer, request)
            _placed(dealer, request, fault)
        elif fault.fills and fault.after:
            dealer.books.in_flight.append((dealer.books.at + fault.after, len(dealer.books.requests)))
        elif fault.fills:
            _execute(dealer, request)
    return {"retcode": fault.code}


def _placed(dealer, request, fault):
    order = dealer.place(request, EXPERT)
    _leave_working(dealer, order, fault)
    return {"retcode": fault.code, "order": order.ticket, "volume": request["volume"]}


def _partial(dealer, request, fault):
    order = dealer.place(request, EXPERT)
    if request["type_filling"] == FOK:
        dealer.finish(order, CANCELED)
        return {"retcode": 10006, "order": order.ticket}
    contract = dealer.exchange.contract(request["symbol"])
    told = _fill(dealer, order, [contract.floor_lots(request["volume"] * fault.share) or contract.volume_step])
    if order.lots_left and request["type_filling"] == IOC:
        dealer.finish(order, CANCELED)
    elif order.lots_left:
        _leave_working(dealer, order, fault)
    return told


def _split(dealer, request, fault):
    step = dealer.exchange.contract(request["symbol"]).volume_step
    steps, order = round(request["volume"] / step), dealer.place(request, EXPERT)
    shares = [(steps + index) // fault.deals for index in range(fault.deals)]
    told = _fill(dealer, order, [share * step for share in shares if share])
    if order.lots_left:
        dealer.finish(order, CANCELED)
    return told


def _bare(dealer, request, fault):
    return _execute(dealer, request) | {"deal": 0, "price": 0.0}


def _drop_stop(dealer, request, fault):
    return _execute(dealer, request | {"sl": 0.0, "tp": 0.0})


def _leave_working(dealer, order, fault):
    order.due, order.fills = None if fault.after is None else dealer.books.at + fault.after, fault.fills


_EFFECTS = {effect.__name__[1:]: effect for effect in (_refuse, _timeout, _placed, _partial, _split, _bare, _drop_stop)}
EFFECTS = frozenset(_EFFECTS)
