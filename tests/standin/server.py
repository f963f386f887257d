"""The trade server runs only when someone looks. It then lives through the time since the last look."""

from contextlib import contextmanager

from bridge.simulation.broker import STOP_OUT_MARGIN_LEVEL, Ledger
from core.market.clock import DAY, MINUTE
from strategies.account import direction_of
from tests.standin.books import Books
from tests.standin.dealing import Dealer
from tests.standin.orders import next_due, run_due
from tests.standin.prices import TURNS
from tests.standin.shown import Shown

ACCOUNT_AGE_DAYS = 30


@contextmanager
def serving(world):
    """Give the dealer, at the present moment and to this process alone."""
    with world.holding_books():
        scenario, now = world.look()
        is_new = world.books is None
        if is_new:
            world.books = Books(Ledger(0.0), now - ACCOUNT_AGE_DAYS * DAY)
        dealer = Dealer(books := world.books, scenario, world.feed(scenario, now))
        if is_new:
            dealer.pay(scenario.balance)
        if books.fills:
            dealer.book_exits()
        if scenario.connected:
            books.cached = None
        elif books.cached is None:
            books.cached = Shown(dealer).everything()
        while (due := next_due(books)) <= now:
            _walk(dealer, due)
            run_due(dealer)
        _walk(dealer, now)
        yield dealer


def _walk(dealer, until):
    """Prices run straight between turns, so only a leg that ends beyond some level needs its every tick."""
    books = dealer.books
    while books.ledger.positions and (second := int(books.at)) < int(until):
        end = min(int(until), _next_turn(second, dealer.scenario.pushes))
        if _is_eventful(dealer, end):
            for moment in range(second + 1, end + 1):
                _tick(dealer, moment)
        books.at = end
    _tick(dealer, until)


def _next_turn(second, pushes):
    into = second % MINUTE
    turn = second - into + next((turn for turn in TURNS if turn > into), MINUTE)
    edges = (edge - back for _, start, end, _ in pushes for edge in (start, end) if edge for back in (0, 1))
    return min([turn, *(edge for edge in edges if edge > second)])


def _is_eventful(dealer, moment):
    ledger = dealer.books.ledger
    equity = ledger.balance
    for held in ledger.positions.values():
        quote, side = dealer.quote(held.symbol, moment), direction_of(held.lots)
        price, near = quote.price_for(-side), dealer.exchange.contract(held.symbol).point
        if (held.stop and side * (price - held.stop) < near) or (
            held.take_profit and side * (held.take_profit - price) < near
        ):
            return True
        if quote.time // DAY > ledger.quotes[held.symbol].time // DAY:
            return True  # swap is due
        equity += dealer.exchange.profit(held.symbol, held.lots, held.open_price, price) + held.swap
    return equity < STOP_OUT_MARGIN_LEVEL * sum(ledger.margins.values()) + 1


def _tick(dealer, moment):
    books = dealer.books
    books.at = moment
    symbols = dict.fromkeys(held.symbol for held in books.ledger.positions.values())
    if sum(map(dealer.mark, symbols)):
        dealer.broker.enforce_margin()
    if books.fills:
        dealer.book_exits()
