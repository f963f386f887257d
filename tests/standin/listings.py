"""The symbols that the stand-in's broker offers. Barcast's own guesses from a name have no say in them."""

import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import permutations

DOLLARS = {"USD": 1.0, "EUR": 1.1, "GBP": 1.27, "AUD": 0.66, "NZD": 0.61, "CAD": 0.74, "CHF": 1.12, "JPY": 1 / 150}
FOREX, CFD, CFD_INDEX, CFD_LEVERAGE = 0, 2, 3, 4  # of `trade_calc_mode`


@dataclass(frozen=True)
class Listing:
    """The defaults are a share CFD's. Brokers give most CFDs the money that they are priced in as their base."""

    folder: str = "Stocks\\US"  # in the terminal's tree of symbols
    calc_mode: int = CFD
    base: str = "USD"
    quote: str = "USD"
    price: float = 100.0  # about which the made-up prices wander
    digits: int = 2
    lot: float = 1.0
    spread: int = 2
    weekends: bool = False
    daily_break: bool = True  # for the hour after 17:00 in New York
    seed: int = 0
    bars: str = ""  # a CSV file of M1 bars on New York + 7, served in place of made-up prices, hours and spreads


def _pair(base, quote):
    price = DOLLARS[base] / DOLLARS[quote]
    return Listing("Forex", FOREX, base, quote, price, 3 if price > 20 else 5, 100_000.0, 10, daily_break=False)


def _coin(base, price, spread):
    return Listing("Crypto", CFD_LEVERAGE, base, price=price, spread=spread, weekends=True, daily_break=False)


_TABLE = {base + quote: _pair(base, quote) for base, quote in permutations(DOLLARS, 2)} | {
    "XAUUSD": Listing("Metals", CFD_LEVERAGE, "XAU", price=2000.0, lot=100.0, spread=20),
    "GOLD": Listing("Metals", CFD_LEVERAGE, price=2000.0, lot=100.0, spread=20),
    "BTCUSD": _coin("BTC", 60_000.0, 600),
    "ETHUSD": _coin("USD", 3000.0, 150),
    "US500": Listing("Indices", CFD_INDEX, price=5000.0, spread=50),
    "GER40": Listing("Indices", CFD_INDEX, "EUR", "EUR", price=18_000.0, spread=100),
    "USOIL": Listing("Energies", price=75.0, lot=100.0, spread=3),
    # A cent account's lot is a hundredth of the usual one, and its gold is reckoned as a currency pair.
    "EURUSDc": replace(_pair("EUR", "USD"), folder="Cent\\Forex", lot=1000.0),
    "XAUUSDc": Listing("Cent\\Forex", FOREX, "XAU", price=2000.0, digits=3, spread=200),
}


def listing_of(symbol, scenario):
    """A name with a broker's suffix is listed as its stem is, and any other as a share."""
    return _listing(symbol, tuple(scenario.listings.get(symbol, {}).items()))


@lru_cache(maxsize=256)
def _listing(symbol, changes):
    stem = max(filter(symbol.startswith, _TABLE), key=len, default=symbol)
    return replace(_TABLE.get(stem, Listing()), **{"seed": zlib.crc32(stem.encode())} | dict(changes))
