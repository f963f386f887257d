"""The account at the trade server. The simulated broker does the money; this nets, numbers and records its fills."""

from dataclasses import replace

from bridge.simulation.broker import RejectedError, SimulatedBroker
from strategies.account import Cause, Quote
from tests.standin.arguments import request as full_request
from tests.standin.books import CLIENT, FILLED, PARTIAL, Order, Tag
from tests.standin.constants import record
from tests.standin.exchange import Exchange

_IN, _OUT, _INOUT = 0, 1, 2
_EXITS = {Cause.STOP: (4, "sl"), Cause.TAKE_PROFIT: (5, "tp"), Cause.STOP_OUT: (6, "so")}


def signed(request, volume=None):
    return (-1 if request["type"] else 1) * round(request["volume"] if volume is None else volume, 8)


def deal_request(symbol, lots, **fields):
    return full_request((), {"action": 1, "symbol": symbol, "volume": float(abs(lots)), "type": int(lots < 0)} | fields)


class Dealer:
    def __init__(self, books, scenario, feed):
        self.books, self.scenario, self.feed = books, scenario, feed
        self.exchange = Exchange(scenario)
        self.broker = SimulatedBroker(books.ledger, self.exchange)
        self.broker.fills = books.fills
        self.nets = scenario.account_fields.get("margin_mode", 2) != 2

    @property
    def now_msc(self):
        return int((self.books.at + self.feed.rule.offset(int(self.books.at))) * 1000)

    def quote(self, symbol, moment=None):
        time, bid, ask = self.feed.tick(symbol, self.books.at if moment is None else moment) or (0, 0.0, 0.0)
        return Quote(int(time), bid, ask)

    def is_open(self, symbol):
        return symbol not in self.scenario.shut and self.quote(symbol).time // 60 == self.now_msc // 60_000

    def mark(self, symbol):
        """Bring the broker to the symbol's price, and return whether that had moved."""
        if has_moved := (quote := self.quote(symbol)) != self.books.ledger.quotes.get(symbol):
            self.broker.tick(symbol, quote)
        return has_moved

    def find(self, **wanted):
        """Return the position with this `ticket` or `identifier`, or None."""
        ((name, value),) = wanted.items()
        held = self.books.ledger.positions
        return next((held[key] for key, tag in self.books.tags.items() if getattr(tag, name) == value), None)

    def target(self, request, identifier=0):
        """Return the position that a deal acts on, or None if it opens one."""
        if self.nets:
            return next(iter(self.broker.held(request["symbol"])), None)
        if identifier:
            return self.find(identifier=identifier)
        return self.find(ticket=request["position"])

    def rehearse(self, request, volume=None, identifier=0):
        """Return the account as the deal would leave it, or raise RejectedError. Nothing changes."""
        self.mark(request["symbol"])
        ledger, held = self.books.ledger, self.target(request, identifier)
        lots = signed(request, volume)
        if request["position"] and not self.nets and (held is None or abs(lots) > abs(held.lots)):
            raise RejectedError("position closed")
        copy = replace(ledger, positions=dict(ledger.positions), margins=dict(ledger.margins))
        broker = SimulatedBroker(copy, self.exchange)
        _trade(broker, held, request, lots)
        return broker.account()

    def place(self, request, reason):
        order = Order(self.books.next_order(), request, reason, self.now_msc, round(request["volume"], 8))
        if held := self.target(request):
            order.identifier = self.books.tags[held.ticket].identifier
        self.books.working[order.ticket] = order
        return order

    def fill(self, order, volume):
        """Fill some of an order in one deal, and return the deal."""
        books, request, now = self.books, order.request, self.now_msc
        self.mark(request["symbol"])
        held = self.target(request, order.identifier)
        tag = books.tags[held.ticket] if held else None
        _trade(self.broker, held, request, signed(request, volume))
        fills, last = books.fills[:], books.fills[-1]
        books.fills.clear()
        if tag is None or len(fills) > 1:
            identifier = tag.identifier if tag else order.ticket
            tag = Tag(order.ticket, identifier, request["magic"], order.reason, request["comment"], now, now)
        elif last.opens:
            tag = tag._replace(magic=request["magic"], comment=request["comment"])
        books.tags[last.position] = tag._replace(updated_msc=now)
        order.identifier = tag.identifier
        return self._book(order, fills)

    def finish(self, order, state):
        order.state = state
        del self.books.working[order.ticket]
        self.books.done_orders.append((self.books.at, tuple(order_record(order, self.now_msc))))

    def protect(self, held, stop, take_profit):
        self.broker.protect(held.ticket, stop, take_profit)
        self.note_positions()

    def pay(self, amount):
        self.books.ledger.balance = round(self.books.ledger.balance + amount, 2)
        self._add_deal(type=2, profit=float(amount), symbol="", comment="Deposit" if amount > 0 else "Withdrawal")

    def book_exits(self):
        """Give an order and a deal to each fill that the broker made by itself."""
        books, now = self.books, self.now_msc
        while books.fills:
            fill = books.fills.pop(0)
            tag = books.tags.setdefault(fill.position, Tag(fill.position, fill.position, 0, CLIENT, "", now, now))
            reason, word = _EXITS.get(fill.cause, (CLIENT, ""))
            request = deal_request(fill.symbol, fill.lots, magic=tag.magic, comment=word and f"[{word} {fill.price}]")
            order = Order(books.next_order(), request, reason, now, abs(fill.lots), tag.identifier)
            books.working[order.ticket] = order
            self._book(order, [fill])

    def positions(self):
        return [self._position_record(held) for held in self.books.ledger.positions.values()]

    def note_positions(self):
        self.books.snapshots.append((self.books.at, [tuple(position) for position in self.positions()]))

    def _book(self, order, fills):
        """A reversal is two fills to the simulated broker, and one deal in MT5."""
        request, books = order.request, self.books
        volume = round(abs(sum(fill.lots for fill in fills)), 8)
        deal = self._add_deal(
            order=order.ticket,
            position_id=order.identifier,
            entry=_INOUT if len(fills) > 1 else _IN if fills[0].opens else _OUT,
            reason=order.reason,
            volume=volume,
            price=fills[0].price,
            **{name: request[name] for name in ("type", "magic", "symbol", "comment")},
            **{name: round(sum(getattr(f, name) for f in fills), 2) for name in ("profit", "commission", "swap")},
        )
        order.lots_left, order.state = round(order.lots_left - volume, 8), PARTIAL
        if not order.lots_left:
            self.finish(order, FILLED)
        if not books.fills:
            books.tags = {key: books.tags[key] for key in books.ledger.positions}
            self.note_positions()
        return deal

    def _add_deal(self, **fields):
        now = self.now_msc
        blank = dict.fromkeys(("volume", "price", "commission", "swap", "fee"), 0.0) | {"external_id": ""}
        deal = record("TradeDeal", ticket=self.books.next_deal(), time=now // 1000, time_msc=now, **blank | fields)
        self.books.deals.append((self.books.at, tuple(deal)))
        return deal

    def _position_record(self, held):
        tag = self.books.tags[held.ticket]
        return record(
            "TradePosition",
            ticket=tag.ticket,
            time=tag.opened_msc // 1000,
            time_msc=tag.opened_msc,
            time_update=tag.updated_msc // 1000,
            time_update_msc=tag.updated_msc,
            type=int(held.lots < 0),
            magic=tag.magic,
            identifier=tag.identifier,
            reason=tag.reason,
            volume=abs(held.lots),
            price_open=held.open_price,
            sl=held.stop,
            tp=held.take_profit,
            price_current=self.books.ledger.quotes[held.symbol].price_for(-held.lots),
            swap=held.swap,
            profit=round(held.profit, 2),
            symbol=held.symbol,
            comment=tag.comment,
            external_id="",
        )


def _trade(broker, held, request, lots):
    stops = request["sl"], request["tp"]
    if held is None:
        broker.open(request["symbol"], lots, *stops)
    elif held.lots * lots > 0:
        broker.add(held.ticket, abs(lots), *stops)
    else:
        broker.close(held.ticket, min(abs(lots), abs(held.lots)))
        if abs(lots) > abs(held.lots):
            broker.open(held.symbol, round(lots + held.lots, 8), *stops)


def order_record(order, done_msc=0):
    request = order.request
    return record(
        "TradeOrder",
        ticket=order.ticket,
        time_setup=order.placed_msc // 1000,
        time_setup_msc=order.placed_msc,
        time_done=done_msc // 1000,
        time_done_msc=done_msc,
        state=order.state,
        position_id=order.identifier,
        reason=order.reason,
        volume_initial=request["volume"],
        volume_current=order.lots_left,
        price_open=request["price"],
        price_current=0.0,
        price_stoplimit=0.0,
        external_id="",
        **{name: request[name] for name in ("type", "type_time", "type_filling", "magic", "sl", "tp")},
        **{name: request[name] for name in ("symbol", "comment")},
    )
