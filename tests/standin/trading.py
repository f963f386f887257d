"""What a test does to the account, and the truth that it judges by. Lots are signed where they open a position."""

from bridge.simulation.broker import RejectedError
from tests.standin.books import CLIENT, EXPERT, OrderFault
from tests.standin.dealing import deal_request
from tests.standin.orders import EFFECTS
from tests.standin.server import serving
from tests.standin.shown import Shown, as_records

_USUAL_CODES = {"refuse": 10006, "timeout": 10012, "placed": 10008}


class TradingControls:
    def fail_order(
        self,
        effect,
        code=None,
        *,
        fills=True,
        after=None,
        listed=False,
        share=0.5,
        deals=3,
        symbol=None,
        action=None,
        skip=0,
        times=1,
    ):
        """Spoil the next requests that reach the server, after `skip` of them. None times is for ever.

        "refuse"     answers `code` and does nothing.
        "timeout"    answers `code`: a retcode, a `last_error()` below zero, "hang" or "crash". If it `fills`, the
                     request is carried out at once, or `after` seconds. Until then it is nowhere to be seen, unless
                     it is `listed`, which makes it a working order as for "placed".
        "placed"     answers 10008. The order works for `after` seconds (None: until removed), then `fills` or not.
        "partial"    fills a `share`. IOC drops the rest, RETURN leaves it working as for "placed", FOK gives 10006.
        "split"      fills in several `deals`.
        "bare"       fills, and answers with no price and no deal.
        "drop_stop"  fills an order that has a stop, without its stop and take-profit.

        The first two strike any request; the others wait for a deal that passes the checks.
        """
        assert effect in EFFECTS, f"{effect} is none of {sorted(EFFECTS)}"
        code = _USUAL_CODES.get(effect, 0) if code is None else code
        with serving(self.world) as dealer:
            fault = OrderFault(effect, code, fills, after, listed, share, deals, symbol, action, skip, times)
            dealer.books.faults.append(fault)

    def clear_order_faults(self):
        with serving(self.world) as dealer:
            dealer.books.faults.clear()

    def open_position(self, symbol, lots, stop=0.0, take_profit=0.0, *, magic=0, comment=""):
        """Trade by hand, or with a `magic` as another robot. Return the position's ticket, or None if it netted out."""
        request = deal_request(symbol, lots, sl=float(stop), tp=float(take_profit), magic=magic, comment=comment)
        with serving(self.world) as dealer:
            return _deal(dealer, request)

    def add_to_position(self, ticket, lots):
        """Add by hand, with the same stops. Netting makes the magic 0, and hedging opens another position."""
        with serving(self.world) as dealer:
            held = _held(dealer, ticket)
            lots = abs(lots) if held.lots > 0 else -abs(lots)
            return _deal(dealer, deal_request(held.symbol, lots, sl=held.stop, tp=held.take_profit))

    def close_position(self, ticket, lots=None):
        with serving(self.world) as dealer:
            held = _held(dealer, ticket)
            lots = min(abs(lots or held.lots), abs(held.lots))
            _deal(dealer, deal_request(held.symbol, -lots if held.lots > 0 else lots, position=ticket))

    def move_stop(self, ticket, stop):
        with serving(self.world) as dealer:
            held = _held(dealer, ticket)
            dealer.protect(held, float(stop), held.take_profit)

    def remove_stop(self, ticket):
        self.move_stop(ticket, 0.0)

    def deposit(self, amount):
        with serving(self.world) as dealer:
            dealer.pay(amount)

    def withdraw(self, amount):
        self.deposit(-amount)

    def roll_over(self, ticket):
        """Give a position a new ticket, and return that."""
        with serving(self.world) as dealer:
            books, key = dealer.books, _held(dealer, ticket).ticket
            books.tags[key] = books.tags[key]._replace(ticket=books.next_order())
            dealer.note_positions()
            return books.tags[key].ticket

    def push_price(self, symbol, distance, *, seconds=None, after=0):
        """Shift the price by `distance`, `after` seconds from now: for good, or as a spike of whole `seconds`."""
        start = int(self.true_utc + after)
        end = None if seconds is None else start + max(1, int(seconds))
        self.change(pushes=[*self.scenario.pushes, [symbol, start, end, distance]])

    def quote(self, symbol):
        with serving(self.world) as dealer:
            return dealer.quote(symbol)

    def account(self):
        return self._truth("account")

    def positions(self, symbol=None):
        return [position for position in self._truth("positions") if symbol in (None, position.symbol)]

    def orders(self):
        """Return the working orders."""
        return list(self._truth("orders"))

    def deals(self, balance=False):
        """Return the trades, and with `balance` the deposits and withdrawals too."""
        return [deal for deal in self._truth("deals") if balance or deal.symbol]

    def requests(self):
        with serving(self.world) as dealer:
            return list(dealer.books.requests)

    def origins(self):
        """Return, by order ticket, the request that the order came from, however late it arrived."""
        with serving(self.world) as dealer:
            return {ticket: dealer.books.requests[number] for ticket, number in dealer.books.origins.items()}

    def is_at_rest(self):
        """Whether no order is working or on its way."""
        with serving(self.world) as dealer:
            return not (dealer.books.working or dealer.books.in_flight)

    def position_history(self):
        """Return the true UTC and the positions after each change, however soon the next one came."""
        with serving(self.world) as dealer:
            return [(moment, as_records("positions", rows)) for moment, rows in dealer.books.snapshots]

    def _truth(self, part):
        with serving(self.world) as dealer:
            return Shown(dealer, truthful=True).read(part)


def _held(dealer, ticket):
    if (held := dealer.find(ticket=ticket)) is None:
        raise RejectedError("position closed")
    return held


def _deal(dealer, request):
    dealer.rehearse(request)
    order = dealer.place(request, EXPERT if request["magic"] else CLIENT)
    dealer.fill(order, request["volume"])
    held = dealer.find(identifier=order.identifier)
    return held and dealer.books.tags[held.ticket].ticket
