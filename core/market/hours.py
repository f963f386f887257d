"""The calendar of bars: their weekdays and stamps, and a symbol's weekly trading hours.

MT5's Python package does not tell the hours, so they are learned from recent bars.
"""

from dataclasses import dataclass

import numpy as np

from core.arrays import Flags, Ints, Times
from core.market.bars import Bars
from core.market.clock import DAY, HOUR, MINUTE, WEEK, ServerTime, weekday_from_mql5
from core.market.symbols import AssetClass, classify
from core.market.timeframes import Timeframe

STAMP_FIELDS = ("minute", "hour", "weekday", "day", "month")

_EPOCH_WEEKDAY = weekday_from_mql5(4)  # 1 January 1970 was MQL5's THURSDAY

# Christmas and New Year close the same weekday twice running, so five is the shortest vote that they lose.
WEEKS = 5
_STRAY_GAP = 6 * HOUR
_SHORTEST_BREAK = HOUR // 2  # a shorter gap is a quiet spell, unless it comes every week
_SATURDAY = 5


def weekdays(seconds: Ints) -> Ints:
    """Return the weekday of each server time, with Monday = 0."""
    return (seconds // DAY + _EPOCH_WEEKDAY) % 7


def calendar_stamps(times: Times) -> Ints:
    """Return the `STAMP_FIELDS` of each time. Days and months count from 1. [...] -> [..., 5]."""
    seconds = times.astype("datetime64[s]").astype(np.int64)
    months = times.astype("datetime64[M]")
    day = (times.astype("datetime64[D]") - months).astype(np.int64) + 1
    month = months.astype(np.int64) % 12 + 1
    return np.stack([seconds % HOUR // MINUTE, seconds % DAY // HOUR, weekdays(seconds), day, month], axis=-1)


def bars_to_learn_from(timeframe: Timeframe) -> int:
    """Return a count of bars that covers all that `TradingHours.learn` reads."""
    return WEEKS * WEEK // timeframe.seconds + 1


@dataclass(frozen=True, eq=False)
class TradingHours:
    """Which bars of the week exist. Slot 0 opens at `anchor`, and the pattern repeats every week."""

    timeframe: Timeframe
    anchor: ServerTime
    open_slots: Flags

    @classmethod
    def learn(cls, bars: Bars) -> "TradingHours":
        """Let the last weeks vote on each slot. Holidays, outages and stray bars lose."""
        step = bars.timeframe.seconds
        anchor = bars.last_time + step
        if step >= WEEK:
            return cls(bars.timeframe, anchor, np.ones(1, dtype=bool))

        if anchor % (grid := min(step, HOUR)):  # the last bar may have opened late, with its session
            usual = int(np.bincount(bars.seconds[-bars_to_learn_from(bars.timeframe) :] % grid).argmax())
            anchor -= (anchor - usual + grid // 2) % grid - grid // 2
        slots = WEEK // step
        start = anchor - WEEKS * WEEK
        times = bars.seconds[bars.seconds.searchsorted(start) :]
        seen = np.zeros((WEEKS, slots), dtype=bool)
        seen.ravel()[(times[~_are_strays(times, step)] - (start - step // 2)) // step] = True
        covered = np.arange(start, anchor, step).reshape(WEEKS, slots) >= bars.seconds[0]
        if step <= HOUR:
            _follow_daylight_saving(seen, covered, HOUR // step)

        votes, voters = seen.sum(axis=0), covered.sum(axis=0)
        open_slots = (votes > 0) & (2 * votes >= voters)
        if step < _SHORTEST_BREAK:
            open_slots |= _in_short_gap(open_slots, _SHORTEST_BREAK // step) & ((votes > 0) | (voters < 3))
        if not voters.all():
            open_slots = _guess_unseen(open_slots, voters > 0, anchor, step, bars.symbol)
        return cls(bars.timeframe, anchor, open_slots if open_slots.any() else ~open_slots)

    def times_after(self, last_open: ServerTime, count: int) -> Times:
        """Return the open times of the `count` bars that follow the one opening at `last_open`."""
        if self.timeframe is Timeframe.MN1:
            months = np.datetime64(last_open, "s").astype("datetime64[M]") + np.arange(1, count + 1)
            return np.asarray(months, dtype="datetime64[s]")
        offsets = np.flatnonzero(self.open_slots) * self.timeframe.seconds
        week, into_week = divmod(last_open - self.anchor, WEEK)
        weeks, slots = np.divmod(offsets.searchsorted(into_week, "right") + np.arange(count), len(offsets))
        return np.asarray(self.anchor + (week + weeks) * WEEK + offsets[slots], dtype="datetime64[s]")


def without_weekend_strays(bars: Bars) -> Bars:
    """Drop the lone weekend bars of some exports. They hold the prices of hours that come after them."""
    strays = _are_strays(bars.seconds, bars.timeframe.seconds) & (weekdays(bars.seconds) >= _SATURDAY)
    return bars.with_columns(lambda name: getattr(bars, name)[~strays]) if strays.any() else bars


def _are_strays(times: Ints, step: int) -> Flags:
    """Mark lone bars far from any other, such as the Sunday 00:00 bar that some brokers print every week."""
    far = times[1:] - times[:-1] >= max(_STRAY_GAP, 4 * step)
    lone: Flags = np.concatenate([[True], far]) & np.concatenate([far, [False]])
    # Where many bars are lone, that is how the symbol trades.
    return lone if step < DAY and 10 * np.count_nonzero(lone) < len(times) else np.zeros_like(lone)


def _follow_daylight_saving(seen: Flags, covered: Flags, hour: int) -> None:
    """Move each earlier week by an hour if it then agrees better with the latest one. [WEEKS, slots]."""
    # Only the latest week's bars count, as a gap may be a holiday. It may hold the change, so newer ones count more.
    latest, slots = np.flatnonzero(seen[-1]), seen.shape[1]
    for week in np.flatnonzero((seen[-1] > seen[:-1]).any(axis=1) & covered[:-1, 0]):
        shifted = (np.roll(seen[week], shift) for shift in (0, -hour, hour))  # no shift comes first, to win ties
        seen[week] = min(shifted, key=lambda open_slots: int(~open_slots[latest] @ (slots + latest)))


def _in_short_gap(open_slots: Flags, shortest_break: int) -> Flags:
    """Mark the slots whose open neighbours on both sides are less than a break apart."""
    opens = np.flatnonzero(open_slots)
    if not len(opens):
        return open_slots
    slots = len(open_slots)
    around = np.concatenate([opens[-1:] - slots, opens, opens[:1] + slots])
    return np.asarray((np.diff(around) <= shortest_break)[open_slots.cumsum() - open_slots])


def _guess_unseen(open_slots: Flags, known: Flags, anchor: ServerTime, step: int, symbol: str) -> Flags:
    """With under a week of bars, give unseen days the hours of the seen ones, and most symbols a weekend."""
    weekday = weekdays(anchor + step * np.arange(len(known)))
    weekend = weekday >= _SATURDAY
    saturday = open_slots[known & (weekday == _SATURDAY)]
    all_week = saturday.mean() > 0.5 if len(saturday) else classify(symbol).asset_class is AssetClass.CRYPTO
    examples = (known & (all_week | ~weekend)).reshape(7, -1)
    usual = (open_slots.reshape(7, -1) & examples).any(axis=0) | ~examples.any(axis=0)
    return np.where(known, open_slots, np.tile(usual, 7) & (all_week | ~weekend))
