"""A symbol's M1 bars, which all ticks and bars are built from: a file's, or a function of the UTC minute."""

import math
from functools import cache, lru_cache

import numpy as np

from core.market.clock import DAY, HOUR, MINUTE, NEW_YORK_PLUS_7, WEEK
from tests.synthetic import RATES_DTYPE

_MINUTE_DEVIATION = 1.5e-4
TURNS = (0, 20, 40, 59)  # the seconds at which a minute opens, makes its two extremes, and closes


def minute_bars(listing, rule, gaps, start, end):
    """Return the UTC opens and the M1 bars of the minutes from `start` to `end` that have ticks."""
    utc, rates = (_real_minutes if listing.bars else _made_up_minutes)(listing, start, end)
    has_ticks = np.ones(len(utc), bool)
    for first, last in gaps:
        has_ticks &= (utc < first) | (utc >= last)
    utc, rates = utc[has_ticks], rates[has_ticks]
    rates["time"] = utc + _offsets(rule, utc)
    return utc, rates


def _real_minutes(listing, start, end):
    utc, rates = _read_minutes(listing.bars)
    wanted = slice(*utc.searchsorted((start, end)))
    return utc[wanted], rates[wanted]


@lru_cache(maxsize=2)
def _read_minutes(path):
    """The columns are time, open, high, low, close, tick_volume and spread, under a header."""
    columns = [("time", "M8[s]"), *RATES_DTYPE.descr[1:7]]
    rows = np.loadtxt(path, columns, delimiter=",", skiprows=1)
    rates = np.zeros(len(rows), RATES_DTYPE)
    for name, _ in columns:
        rates[name] = rows[name]
    return rates["time"] - _offsets(NEW_YORK_PLUS_7, rates["time"] - 2 * HOUR), rates


def _made_up_minutes(listing, start, end):
    utc = np.arange(start, end, MINUTE)
    # On this clock the FX week is Monday 00:00 to Friday 24:00, whatever the broker's own clock is.
    in_week = (utc + _offsets(NEW_YORK_PLUS_7, utc) + 3 * DAY) % WEEK
    is_open = (in_week < 5 * DAY) | listing.weekends
    if listing.daily_break:
        is_open &= in_week % DAY >= HOUR
    utc, in_day = utc[is_open], in_week[is_open] % DAY

    rates, minutes = np.zeros(len(utc), RATES_DTYPE), utc // MINUTE
    if len(utc):
        prices = _prices(listing, np.arange(minutes[0], minutes[-1] + 2))
        open_, close = prices[minutes - minutes[0]], prices[minutes - minutes[0] + 1]
        wick = np.abs(_noise(listing.seed + 100, minutes)) * listing.price * _MINUTE_DEVIATION
        rates["open"], rates["close"] = open_.round(listing.digits), close.round(listing.digits)
        rates["high"] = (np.maximum(open_, close) + wick).round(listing.digits)
        rates["low"] = (np.minimum(open_, close) - wick).round(listing.digits)
        rates["tick_volume"] = 120 + 60 * _noise(listing.seed + 101, minutes)
        rates["spread"] = np.where((in_day + 5 * MINUTE) % DAY < 10 * MINUTE, 8 * listing.spread, listing.spread)
    return utc, rates


def minute_so_far(row, second, digits):
    """Return a minute's bar as it stood at `second`. The price runs straight from each turn to the next."""
    if second >= TURNS[-1]:
        return row
    time, open_, high, low, close, volume, spread, _ = row
    turns = (open_, low, high, close) if close >= open_ else (open_, high, low, close)
    leg = second // 20
    share = (second - TURNS[leg]) / (TURNS[leg + 1] - TURNS[leg])
    seen = (*turns[: leg + 1], round(turns[leg] + share * (turns[leg + 1] - turns[leg]), digits))
    return (time, open_, max(seen), min(seen), seen[-1], volume * (second + 1) // 60, spread, 0)


def pushed_so_far(row, opened, second, digits, pushes):
    """The same with `pushes` of (from, to or None, distance), for the minute that opens at the UTC `opened`."""

    def shift(moment):
        return sum(distance for start, end, distance in pushes if start <= moment < (end or math.inf))

    bar = minute_so_far(row, second, digits)
    edges = [edge - opened for push in pushes for edge in push[:2] if edge and 0 <= edge - opened <= second]
    # The second of an edge has a tick before the jump and one after it.
    ticks = sorted({(at, at) for at in (*TURNS, *edges, second) if at <= second} | {(at, at - 1) for at in edges})
    bids = [round(minute_so_far(row, at, digits)[4] + shift(opened + felt), digits) for at, felt in ticks]
    return (bar[0], bids[0], max(bids), min(bids), bids[-1], *bar[5:])


def pushed_bars(opens, rates, digits, pushes):
    pushed = rates.copy()
    shifts = sum(distance * ((start <= opens) & (opens < (end or math.inf))) for start, end, distance in pushes)
    for name in ("open", "high", "low", "close"):
        pushed[name] = (rates[name] + shifts).round(digits)
    for index in np.flatnonzero(np.isin(opens, [edge - edge % MINUTE for push in pushes for edge in push[:2] if edge])):
        pushed[index] = pushed_so_far(rates[index].item(), int(opens[index]), TURNS[-1], digits, pushes)
    return pushed


def _prices(listing, minutes):
    """Layers of noise, each four times as slow and twice as large as the last, wander much as a random walk does."""
    log_price = np.zeros(len(minutes))
    for layer in range(9):
        period = 4**layer
        knots = np.arange(minutes[0] // period, minutes[-1] // period + 2)
        log_price += np.interp(minutes, knots * period, _noise(listing.seed + layer, knots)) * math.sqrt(period)
    return listing.price * np.exp(_MINUTE_DEVIATION * log_price)


def _noise(seed, numbers):
    """Hash whole numbers to values between -1 and 1."""
    mixed = numbers.astype(np.uint64) + np.uint64(seed << 30)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(multiplier)
        mixed ^= mixed >> np.uint64(31)
    return mixed.view(np.int64) / 2.0**63


def _offsets(rule, utc):
    if not len(utc):
        return 0
    first = int(utc[0]) // DAY
    hourly = np.concatenate([_hourly_offsets(rule, day) for day in range(first, int(utc[-1]) // DAY + 1)])
    return hourly[utc // HOUR - first * 24]


@cache
def _hourly_offsets(rule, day):
    return np.array([rule.offset(day * DAY + hour * HOUR) for hour in range(24)])
