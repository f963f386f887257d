"""The stand-in broker's symbols, and its calculators for a dollar account."""

from dataclasses import replace
from functools import lru_cache

from bridge.mt5.records import read_contract
from tests.standin.listings import DOLLARS, FOREX, listing_of

LEVERAGE = 100


def symbol_fields(symbol, scenario):
    return _usual_fields(symbol, listing_of(symbol, scenario)) | scenario.symbol_fields.get(symbol, {})


@lru_cache(maxsize=256)
def _usual_fields(symbol, listing):
    point = 10.0**-listing.digits
    return {
        "name": symbol,
        "path": f"{listing.folder}\\{symbol}",
        "description": "",
        "category": "",
        "digits": listing.digits,
        "point": point,
        "spread_float": True,
        "trade_mode": 4,
        "trade_exemode": 2,
        "trade_calc_mode": listing.calc_mode,
        "filling_mode": 2,
        "order_mode": 63,
        "trade_tick_size": point,
        "trade_tick_value": point * listing.lot * DOLLARS.get(listing.quote, 1.0),
        "trade_contract_size": listing.lot,
        "trade_stops_level": 0,
        "trade_freeze_level": 0,
        "volume_min": 0.01,
        "volume_step": 0.01,
        "volume_max": 500.0,
        "volume_limit": 0.0,
        "swap_mode": 1,
        "swap_long": -6.5,
        "swap_short": 1.5,
        "swap_rollover3days": 3,
        "currency_base": listing.base,
        "currency_profit": listing.quote,
        "currency_margin": listing.base if listing.calc_mode == FOREX else listing.quote,
    }


@lru_cache(maxsize=256)
def _contract(symbol, listing, changed_fields, commission_per_lot):
    fields = _usual_fields(symbol, listing) | dict(changed_fields)
    contract = read_contract(fields, "USD", listing.spread, commission_per_lot)
    # The least volume binds orders. A partial fill, or what a reversal leaves, may be smaller.
    return replace(contract, volume_min=contract.volume_step)


class Exchange:
    """What the simulated broker needs. A cross is converted at a fixed rate."""

    def __init__(self, scenario):
        self._scenario = scenario

    def contract(self, symbol):
        changed_fields = tuple(self._scenario.symbol_fields.get(symbol, {}).items())
        return _contract(symbol, listing_of(symbol, self._scenario), changed_fields, self._scenario.commission_per_lot)

    def profit(self, symbol, lots, open_price, close_price):
        return self._dollars(symbol, (close_price - open_price) * lots, close_price)

    def margin(self, symbol, lots, price):
        return self._dollars(symbol, abs(lots) * price, price) / LEVERAGE

    def _dollars(self, symbol, amount, price):
        listing = listing_of(symbol, self._scenario)
        rate = 1 / price if listing.base == "USD" != listing.quote else DOLLARS.get(listing.quote, 1.0)
        return round(amount * listing.lot * rate, 2)
