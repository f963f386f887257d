"""A symbol's contract, inferred from its bars and its name, for bar files that have no terminal to ask.

What follows the price is inferred at each bar from the bars before it, so later ones change no earlier trade.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache

import numpy as np

from bridge.simulation.replay import Leg, Recording
from config.schema import Settings, SymbolSettings
from core.arrays import Floats, Ints
from core.errors import BarcastError
from core.market.bars import Bars
from core.market.clock import DAY
from core.market.hours import weekdays
from core.market.symbols import AssetClass, Instrument, classify
from strategies.contract import Contract, Swap, SwapUnit
from strategies.market_state import RECENT_BARS, count_in_last, has_raw_spreads

_MOST_DIGITS = 12
_DIGITS_BARS = 256
_PRICE_STEP = 0.05  # the terms are renewed when the price has moved by this share
_SATURDAY, _WEDNESDAY = 5, 2
_LOT_SIZES = {"XAU": 100, "XAG": 5000, "XPT": 100, "XPD": 100, "OIL": 100}
_SPREAD_BASIS_POINTS = {AssetClass.FOREX: 1.0, AssetClass.METAL: 1.5, AssetClass.INDEX: 1.5}
_OTHER_SPREAD_BASIS_POINTS = 5.0
_FOREX_FINANCING_PERCENT, _WEEKEND_FINANCING_PERCENT, _OTHER_FINANCING_PERCENT = 2.0, 15.0, 5.0


def price_digits(bars: Bars) -> Ints:
    """Return the decimals of the prices up to each bar, seeing through float32 noise such as 1228.099976."""
    prices, digits = np.stack([bars.open, bars.high, bars.low, bars.close]), np.zeros(len(bars), np.int64)
    tolerance, odd_ones = 1e-7 * np.abs(prices), np.arange(len(bars)).clip(max=_DIGITS_BARS) // 100
    for count in range(_MOST_DIGITS):
        needs_more = np.logical_or.reduce(np.abs(prices.round(count) - prices) > tolerance)
        if not needs_more.any():
            break
        digits[count_in_last(_DIGITS_BARS, needs_more) > odd_ones] = count + 1
    return digits


def assume_contract(bars: Bars, settings: Settings, first: int = 0) -> Contract:
    """Return the contract at the `first` bar played, but for its commission. Settings win over guesses."""
    given, known = settings.for_symbol(bars.symbol), bars[: max(first + 1, RECENT_BARS)]
    instrument = _instrument(bars, given)
    size = given.contract_size or _lot_size(instrument, abs(float(known.close[-1])) or 1.0)
    profit_currency = given.profit_currency or instrument.quote
    base_currency = given.base_currency or (instrument.base if _is_pair(instrument, bars.symbol) else profit_currency)
    return _at_each_bar(known, Contract(bars.symbol, 0, 1, size, base_currency, profit_currency), given)[-1]


def natural_currency(contract: Contract) -> str:
    """Return an account currency in which the symbol's profit can be counted from its own price."""
    pair = classify(contract.symbol).asset_class is AssetClass.FOREX
    return contract.base_currency if pair and contract.profit_currency != "USD" else contract.profit_currency


def record(
    bars: Bars, contract: Contract, currency: str, settings: Settings, others: Sequence[Contract] = ()
) -> Recording:
    """The exchange rate comes from the symbol's own price or those of the `others`, or else from the settings."""
    given, legs = settings.for_symbol(contract.symbol), _route(contract.profit_currency, currency, contract, others)
    if not (rate := given.profit_rate if legs is None else 1.0):
        raise BarcastError(
            f"{contract.symbol} pays in {contract.profit_currency}, and no bars give the rate to {currency} from its "
            f"start. Set symbols.{contract.symbol}.profit_rate to the {currency} that one {contract.profit_currency} "
            "buys."
        )
    per_lot, percent = settings.commission_for(contract.symbol, _instrument(bars, given).asset_class, currency)
    contract = replace(contract, commission_per_lot=per_lot, commission_percent=percent)
    contracts = _at_each_bar(bars, contract, given)
    return Recording(_with_spreads_charged(bars, contract, given), contract, rate, legs or (), contracts)


def describe(recording: Recording, currency: str, settings: Settings, strays: int, first: int = 0) -> str:
    """Say what was assumed about one file, from the `first` bar played."""
    contract, played = recording.contract, recording.contracts[first + 1 :]
    digits, least = _span({one.digits for one in played}), _span({one.volume_min for one in played})
    text = (
        f"Assumed for {contract.symbol}: a lot of {contract.contract_size:,.10g} units priced in "
        f"{contract.profit_currency} to {digits} digits, a smallest order of {least} lots, "
        f"{_spread_in_words(recording, settings.for_symbol(contract.symbol), first)}, commission of "
        f"{contract.commission_in_words} each way, and {_swap_in_words(played[-1].swap)}."
    )
    if contract.profit_currency != currency:
        rate = " and ".join(leg.symbol for leg in recording.legs) or f"{recording.profit_rate:g}"
        text += f" Profit becomes {currency} at the rate of {rate}."
    if strays:
        text += f" Left out {strays} lone weekend bars, which would give away the prices at the next open."
    return text


def unused_settings(symbols: Sequence[str], settings: Settings) -> list[str]:
    """Name the entries under `symbols` that fit no file. A suffix may mean another contract, so none is ignored."""
    known = {symbol.casefold() for symbol in symbols}
    unused = ", ".join(name for name in settings.symbols if name.casefold() not in known)
    return [f"These bars are {', '.join(symbols)}, so the settings for {unused} do not apply."] if unused else []


def _route(source: str, target: str, own: Contract, others: Sequence[Contract]) -> tuple[Leg, ...] | None:
    """Return the shortest way from one currency to another, of two exchanges at most."""
    pairs = [own, *others]
    routes: dict[str, tuple[Leg, ...]] = {source: ()}
    for _ in range(2):
        for held, legs in list(routes.items()):
            for pair in pairs:
                if held == pair.base_currency:
                    routes.setdefault(pair.profit_currency, (*legs, Leg(pair.symbol, 1)))
                elif held == pair.profit_currency:
                    routes.setdefault(pair.base_currency, (*legs, Leg(pair.symbol, -1)))
    return routes.get(target)


def _instrument(bars: Bars, given: SymbolSettings) -> Instrument:
    """A name that says nothing, on prices near 1 with five digits, is an FX pair's."""
    instrument, start = classify(bars.symbol), bars[:RECENT_BARS]
    is_unknown = instrument.asset_class is AssetClass.OTHER and not _is_pair(instrument, bars.symbol)
    if is_unknown and _digits(start, given)[-1] == 5 and 0.4 < start.close[0] < 3:
        return replace(instrument, asset_class=AssetClass.FOREX)
    return instrument


def _is_pair(instrument: Instrument, symbol: str) -> bool:
    if instrument.asset_class is AssetClass.OTHER:
        return instrument.quote in symbol.upper()
    return instrument.asset_class not in (AssetClass.INDEX, AssetClass.ENERGY)


def _digits(bars: Bars, given: SymbolSettings) -> Ints:
    if given.digits is not None:
        return np.full(len(bars), given.digits)
    # A file's spreads count its last written decimal, be that always 0. Without spreads, zeros may be mere padding.
    if bars.spread is not None and bars.digits is not None:
        start = bars[:RECENT_BARS]
        if (start.close.round(price_digits(start)[-1]) == start.close).all():  # or it was written with float noise
            return np.full(len(bars), bars.digits)
    of_tick = -int(Decimal(str(given.tick_size or 1)).normalize().as_tuple().exponent)
    return price_digits(bars).clip(min=of_tick)


def _at_each_bar(bars: Bars, fixed: Contract, given: SymbolSettings) -> list[Contract]:
    """Return the contract in force once 0, 1, 2... bars have closed. Its lot, currencies and commission are `fixed`."""
    instrument = _instrument(bars, given)
    spread_share = _SPREAD_BASIS_POINTS.get(instrument.asset_class, _OTHER_SPREAD_BASIS_POINTS) / 10_000

    @cache
    def contract_at(digits: int, level: int, is_raw: int, trades_saturdays: int) -> Contract:
        price, point = math.exp(level * _PRICE_STEP), 10.0**-digits
        tick = given.tick_size or point
        spread = 0.0 if is_raw else max(1, round(price * spread_share / tick)) * tick / point
        # A lot cannot change under a position, so the orders that are allowed follow the price instead.
        scale = 1.0 if given.contract_size else max(_lot_size(instrument, price) / fixed.contract_size, 1e-6)
        return replace(
            fixed,
            digits=digits,
            tick_size=tick,
            volume_min=given.volume_min or round(0.01 * scale, 8),
            volume_step=given.volume_step or round(0.01 * scale, 8),
            volume_max=given.volume_max or round(1000 * scale, 8),
            typical_spread_points=float(_charged(np.array(spread), tick / point, given)),
            swap=_swap(given, instrument.asset_class, bool(trades_saturdays)),
        )

    step = bars.timeframe.seconds
    late_on_saturday = (weekdays(bars.seconds) == _SATURDAY) & (bars.seconds % DAY + step > 3 * DAY // 4)
    levels = np.rint(np.log(np.abs(bars.close).clip(min=10.0**-_MOST_DIGITS)) / _PRICE_STEP).astype(np.int64)
    trades_saturdays = np.logical_or.accumulate(late_on_saturday & (step <= DAY))
    columns = (_digits(bars, given), levels, has_raw_spreads(bars), trades_saturdays)
    contracts = list(map(contract_at, *(column.tolist() for column in columns)))
    return [contracts[0], *contracts]


def _charged(points: Floats, tick_points: float, given: SymbolSettings) -> Floats:
    """Return spreads as the settings change them, in whole ticks."""
    wanted = points if given.spread_points is None else np.full_like(points, given.spread_points)
    return (np.ceil((wanted * given.spread_multiple / tick_points).round(6)) * tick_points).round(6)


def _with_spreads_charged(bars: Bars, contract: Contract, given: SymbolSettings) -> Bars:
    if bars.spread is None or (given.spread_points, given.spread_multiple, given.tick_size) == (None, 1, None):
        return bars
    return replace(bars, spread=_charged(bars.spread, contract.tick_size / contract.point, given))


def _lot_size(instrument: Instrument, price: float) -> float:
    if instrument.asset_class is AssetClass.FOREX:
        return 100_000.0
    # Cheap shares and coins trade in lots of many units: enough that a lot is worth a thousand or so.
    return float(_LOT_SIZES.get(instrument.base) or 10 ** max(0, round(3 - math.log10(price))))


def _swap(given: SymbolSettings, asset_class: AssetClass, trades_saturdays: bool) -> Swap:
    is_spot = asset_class in (AssetClass.FOREX, AssetClass.METAL)  # which settles two days on
    triple_weekday = _WEDNESDAY if is_spot and not trades_saturdays else None
    if (given.swap_long_points, given.swap_short_points) != (None, None):
        return Swap(SwapUnit.POINTS, given.swap_long_points or 0.0, given.swap_short_points or 0.0, triple_weekday)
    usual = _WEEKEND_FINANCING_PERCENT if trades_saturdays else _OTHER_FINANCING_PERCENT
    usual = _FOREX_FINANCING_PERCENT if asset_class is AssetClass.FOREX else usual
    percent = usual if given.financing_percent is None else given.financing_percent
    return Swap(SwapUnit.PERCENT_OF_CURRENT, -percent, -percent, triple_weekday)


def _span(values: set[float]) -> str:
    return " to ".join(np.format_float_positional(float(end), trim="-") for end in sorted({min(values), max(values)}))


def _spread_in_words(recording: Recording, given: SymbolSettings, first: int) -> str:
    bars, contracts = recording.bars[first:], recording.contracts[first:-1]
    recorded = np.zeros(len(bars)) if bars.spread is None else bars.spread
    points = np.where(recorded > 0, recorded, [contract.typical_spread_points for contract in contracts])
    share = np.mean(points * [contract.point for contract in contracts] / bars.open)
    guessed = np.mean((recorded == 0) & (points > 0))
    if given.spread_points is not None:
        source = "as set"
    elif guessed == 1:
        source = "guessed"
    else:
        source = "the file's" + (f", but guessed for the {guessed:.0%} of bars with none" if guessed >= 0.005 else "")
    if given.spread_multiple != 1:
        source += f", times {given.spread_multiple:g}"
    return f"a mean spread of {round(points.mean(), 1):,.10g} points or {share:.4%} ({source})"


def _swap_in_words(swap: Swap) -> str:
    if not (swap.long or swap.short):
        return "no swap"
    if swap.unit is SwapUnit.POINTS:
        return f"swap of {swap.long:g} points long and {swap.short:g} short"
    return f"financing of {-swap.long:g}% a year, long or short"
