"""What a symbol's name says about it, for what neither a terminal nor its bars can tell."""

import re
from dataclasses import dataclass
from enum import StrEnum


class AssetClass(StrEnum):
    FOREX = "forex"
    METAL = "metal"
    CRYPTO = "crypto"
    INDEX = "index"
    ENERGY = "energy"
    OTHER = "other"


@dataclass(frozen=True)
class Instrument:
    asset_class: AssetClass
    base: str  # what one unit of the contract is
    quote: str  # the currency of its price


_CURRENCIES = (
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|HUF|CZK|RON|TRY|ZAR|MXN|BRL|CLP|COP|RUB|ILS|"
    "SGD|HKD|CNH|CNY|TWD|KRW|INR|IDR|THB"
)
_COINS = "BTC|XBT|ETH|LTC|XRP|SOL|BCH|BNB|ADA|DOT|DOGE|DOG|LINK|XLM|TRX|AVAX|EOS|XMR|SHIB|PEPE|UNI|TON"
_PAIRS = (
    (AssetClass.CRYPTO, f"({_COINS})({_CURRENCIES}|BTC|ETH)"),
    (AssetClass.CRYPTO, "([A-Z0-9]{2,10})(USD)T$"),
    (AssetClass.METAL, f"(XAU|XAG|XPT|XPD)({_CURRENCIES})"),
    (AssetClass.FOREX, f"({_CURRENCIES})({_CURRENCIES})"),
)
_NAMES = (
    ("GOLD(?!MAN)", Instrument(AssetClass.METAL, "XAU", "USD")),
    ("SILVER", Instrument(AssetClass.METAL, "XAG", "USD")),
    ("BITCOIN|BTC$", Instrument(AssetClass.CRYPTO, "BTC", "USD")),
    ("U[SK]O(IL|USD)|WTI|BRENT|XTIUSD|XBRUSD", Instrument(AssetClass.ENERGY, "OIL", "USD")),
    ("USA?(30|100|500|2000|TEC)|SPX|GSPC|SP500|NAS|NDX|DJ[I3]|WS30", Instrument(AssetClass.INDEX, "INDEX", "USD")),
    ("(DE|GER|FRA?|EU|ES)[345][05]|G?DAX|STOXX|EUSTX", Instrument(AssetClass.INDEX, "INDEX", "EUR")),
    ("UK100|FTSE", Instrument(AssetClass.INDEX, "INDEX", "GBP")),
    ("(JPN?|N)225|NIKKEI", Instrument(AssetClass.INDEX, "INDEX", "JPY")),
    ("AUS?200", Instrument(AssetClass.INDEX, "INDEX", "AUD")),
    ("HK50", Instrument(AssetClass.INDEX, "INDEX", "HKD")),
)


def classify(symbol: str) -> Instrument:
    """Recognise a name through its broker's decorations: `EURUSDm`, `EUR/USD.pro`, `#US500`, `BTCUSDT`."""
    name = re.sub(f"^({_CURRENCIES})=X$", r"USD\1", symbol.upper())  # Yahoo leaves the dollar out
    name = re.sub("[^A-Z0-9]", "", name)
    for asset_class, pattern in _PAIRS:
        if pair := re.search(pattern, name):
            return Instrument(asset_class, pair[1], pair[2])
    for pattern, instrument in _NAMES:
        if re.match(pattern, name):
            return instrument
    # A coin that is not listed here looks like any other thing with a currency after it.
    if pair := re.fullmatch(f"(.{{3,}}?)({_CURRENCIES}).?", name):
        return Instrument(AssetClass.OTHER, pair[1], pair[2])
    return Instrument(AssetClass.OTHER, name, "USD")
