"""Ticks and bars as they stand at a moment. Every timeframe is built from the same minutes, so they all agree."""

import math
from functools import lru_cache

import numpy as np

from core.market.clock import DAY, HOUR, MINUTE, WEEK, ClockRule
from core.market.timeframes import Timeframe
from tests.standin.listings import listing_of
from tests.standin.prices import minute_bars, minute_so_far, pushed_bars, pushed_so_far
from tests.synthetic import RATES_DTYPE

TICK_SECONDS = 0.25
_LONGEST_SHARED_BARS = 5000
_NONE = np.empty(0, RATES_DTYPE)
_parse_rule = lru_cache(ClockRule.parse)


class Feed:
    def __init__(self, scenario, now):
        self.rule, self.scenario = _parse_rule(scenario.clock), scenario
        self.first_utc = (int(now) // DAY - scenario.history_days) * DAY
        self.key = self.key_of(scenario)
        self._charts, self._minutes, self._seconds, self._pushes = {}, {}, {}, {}
        for symbol, *push in scenario.pushes:
            self._pushes[symbol] = (*self._pushes.get(symbol, ()), tuple(push))

    @staticmethod
    def key_of(scenario):
        return scenario.clock, scenario.quiet, scenario.history_days, scenario.pushes, scenario.listings

    def tick(self, symbol, now):
        """Return the last tick's server time, bid and ask, or None."""
        if not (last := self._last_minute(symbol, now)):
            return None
        second, (time, _, _, _, bid, _, spread, _) = last
        digits = listing_of(symbol, self.scenario).digits
        return time + second, bid, round(bid + spread * 10.0**-digits, digits)

    def rates(self, symbol, timeframe, now, skip, count):
        chart = self._chart(symbol, timeframe)
        known = chart.cover(now, skip + count)
        rates = chart.rates[max(0, known - skip - count) : max(0, known - skip)].copy()
        if skip or not known:
            return rates
        rates[-1] = self._forming(symbol, timeframe, int(chart.opens[known - 1]), rates[-1].item(), now)
        return rates

    def _forming(self, symbol, timeframe, opened, whole, now):
        if now > opened + 1.1 * timeframe.seconds + HOUR:
            return whole
        row = self._last_minute(symbol, now)[1]
        minutes = self._chart(symbol, Timeframe.M1)
        if opened < minutes.start:
            minutes.cover(now, int(now - opened) // MINUTE + 1)
        first, last = minutes.opens.searchsorted((opened, int(now) + 1)).tolist()
        if not len(earlier := minutes.rates[first : last - 1]):
            return (whole[0], *row[1:])
        high, low = max(row[2], *earlier["high"].tolist()), min(row[3], *earlier["low"].tolist())
        volume, spread = row[5] + sum(earlier["tick_volume"].tolist()), min(row[6], *earlier["spread"].tolist())
        return (whole[0], whole[1], high, low, row[4], volume, spread, 0)

    def _last_minute(self, symbol, now):
        """Return the second of the last tick, and its minute's bar so far."""
        minute, opened, row = self._minutes.get(symbol, (None, None, None))
        if minute != now // MINUTE:
            chart = self._chart(symbol, Timeframe.M1, pushed=False)
            if not (known := chart.cover(now, 1)):
                return None
            opened, row = int(chart.opens[known - 1]), chart.rates[known - 1].item()
            self._minutes[symbol] = (now // MINUTE, opened, row)
        second = min((now - opened) // TICK_SECONDS * TICK_SECONDS, MINUTE - TICK_SECONDS)
        moment, bar = self._seconds.get(symbol, (None, None))
        if moment != opened + int(second):
            digits, pushes = listing_of(symbol, self.scenario).digits, self._pushes.get(symbol)
            if pushes:
                bar = pushed_so_far(row, opened, int(second), digits, pushes)
            else:
                bar = minute_so_far(row, int(second), digits)
            self._seconds[symbol] = (opened + int(second), bar)
        return second, bar

    def _chart(self, symbol, timeframe, pushed=True):
        key = (symbol, timeframe, self._pushes.get(symbol, ()) if pushed else ())
        if key not in self._charts:
            self._charts[key] = _Chart(self, *key)
        return self._charts[key]


class _Chart:
    """Whole bars from `start` to `end`, some still in the future. It keeps no more than it has been asked for."""

    def __init__(self, feed, symbol, timeframe, pushes):
        self._feed, self._timeframe, self._pushes = feed, timeframe, pushes
        self._listing = listing_of(symbol, feed.scenario)
        self._gaps = tuple((first, last) for name, first, last in feed.scenario.quiet if name in (symbol, "*"))
        self._unit = timeframe if timeframe.seconds > DAY else Timeframe.D1
        self.start, self.end, self._depth = math.inf, -math.inf, 0
        self.opens, self.rates = np.empty(0, np.int64), _NONE  # `opens` is the UTC of each bar's first tick

    def cover(self, now, count):
        """Hold the last `count` bars that have opened, if there are so many. Return how many are held."""
        self._depth = max(self._depth, count)
        if not self.start <= now < self.end + 40 * DAY:
            self.start = self.end = self._boundary(now)
            self.opens, self.rates = self.opens[:0], _NONE
        while now >= self.end:
            self._grow_forward()
        while (known := int(self.opens.searchsorted(int(now), "right"))) < count and self.start > self._feed.first_utc:
            wanted = self.start - min(int(1.4 * (count - known) * self._timeframe.seconds), 400 * DAY)
            start = self._boundary(max(wanted, self._feed.first_utc))
            opens, rates = self._build(start, self.start)
            self.start, self.opens, self.rates = start, _joined(opens, self.opens), _joined(rates, self.rates)
        return known

    def _grow_forward(self):
        if len(self.opens) > self._depth:
            start = max(self.start, self._boundary(int(self.opens[-self._depth])))
            kept = self.opens.searchsorted(start)
            self.start, self.opens, self.rates = start, self.opens[kept:], self.rates[kept:]
        end = self._boundary(self.end + 1.2 * self._unit.seconds)
        opens, rates = self._build(self.end, end)
        self.end, self.opens, self.rates = end, _joined(self.opens, opens), _joined(self.rates, rates)

    def _boundary(self, utc):
        rule = self._feed.rule
        return int(rule.to_utc(int(_bar_times(np.array([int(rule.from_utc(utc))]), self._unit)[0])))

    def _build(self, start, end):
        pushes = tuple(push for push in self._pushes if push[0] < end)
        is_shared = not pushes and end - start <= _LONGEST_SHARED_BARS * self._timeframe.seconds
        build = _shared_bars if is_shared else _bars
        return build(self._listing, self._timeframe, self._feed.rule, self._gaps, pushes, start, end)


def _bars(listing, timeframe, rule, gaps, pushes, start, end):
    if pushes and end - start <= _LONGEST_SHARED_BARS * MINUTE:
        opens, minutes = _shared_bars(listing, Timeframe.M1, rule, gaps, (), start, end)
    else:
        opens, minutes = minute_bars(listing, rule, gaps, start, end)
    if pushes:
        minutes = pushed_bars(opens, minutes, listing.digits, pushes)
    if timeframe is Timeframe.M1 or not len(opens):
        return opens, minutes
    times = _bar_times(minutes["time"], timeframe)
    firsts = np.flatnonzero(np.diff(times, prepend=0))
    rates = minutes[firsts]
    rates["time"], rates["close"] = times[firsts], minutes["close"][np.append(firsts[1:], 0) - 1]
    for name, merge in (("high", np.maximum), ("low", np.minimum), ("spread", np.minimum), ("tick_volume", np.add)):
        rates[name] = merge.reduceat(minutes[name], firsts)
    return opens[firsts], rates


@lru_cache(maxsize=32)
def _shared_bars(*arguments):
    """Every stand-in in the process gets the same arrays, so none may write to them."""
    opens, rates = _bars(*arguments)
    opens.flags.writeable = rates.flags.writeable = False
    return opens, rates


def _joined(first, second):
    return np.append(first, second) if len(first) and len(second) else first if len(first) else second


def _bar_times(times, timeframe):
    if timeframe is Timeframe.MN1:
        return times.astype("datetime64[s]").astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
    if timeframe is Timeframe.W1:
        return times - (times + 4 * DAY) % WEEK  # stamped Sunday
    return times - times % timeframe.seconds
