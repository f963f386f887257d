"""What the quantile model reads of a market: its past bars, and what is usual for the bars to come.

Everything is a ratio, so the price, the volume's unit and the volatility of a market cancel. Times are only ever
compared with each other, so the broker's clock cancels too. Nothing about a bar depends on a later one.

M: bars, C: channels, H: horizon, F: facts about a coming bar, V: kinds of activity, R: days to look back by.
"""

from typing import NamedTuple

import numpy as np

from core.arrays import Array, Floats, namespace
from core.errors import BarcastError
from core.market.bars import Bars
from core.market.clock import DAY, format_time
from core.market.timeframes import Timeframe

LOOKBACK = 2048  # no older bar changes a forecast
FEWEST_BARS = 32
CHANNELS = 17
COMING_FACTS = 24
SIGNED_CHANNELS = (0, 1)  # those that change sign when the chart is turned upside down
VOLUME_CHANNELS, VOLUME_FACTS = (2, 3), (12, 13, 14, 15)

_ATR_BARS = 120  # the ATR (average true range) over this many bars is the unit of everything else
_LEVEL_BARS = (6, 24, 480, 1440)  # of shorter and longer ATRs
_LONGEST_GAP = 300  # in bars; about the longest weekend that it was trained on
_LEAST_ATR = 1e-12
_LEAST_RATIO, _LARGEST_RATIO = 0.05, 8.0
_HABIT_BARS = 1200  # from which each past bar learns what was usual until then
_SWING_BARS = 8
COMING_SPAN = LOOKBACK - _ATR_BARS - 2
LONGEST_REACH = LOOKBACK - max(_LEVEL_BARS) - 2

_LAGS = np.array([*range(1, 36), *range(42, 85, 7)])  # [R]
# Four averages of the same time of day: recent days, many days, and the same weekday in recent and in many weeks.
_LAG_WEIGHTS = np.array(
    [0.8 ** (_LAGS - 1), 0.98 ** (_LAGS - 1), (_LAGS % 7 == 0) * 0.6 ** (_LAGS / 7 - 1), _LAGS % 7 == 0], np.float32
).T
_PRIOR_WEIGHT = 0.3  # of "an average bar", in each of them


class Tape(NamedTuple):
    """One row for each bar, oldest first."""

    seconds: Array  # [M]
    activity: Array  # [V, M], each 0 for an average bar


class MarketInputs(NamedTuple):
    tape: Tape
    scale: Floats  # [M], the ATR as a log return
    channels: Array  # [rows, C] of the last bars


def read_market(bars: Bars, rows: int) -> MarketInputs:
    """Measure every bar, and describe the last `rows` for the towers."""
    moves = _Moves.of(bars)
    scale = np.maximum(_trailing_mean(moves.true_range, _ATR_BARS), _LEAST_ATR)
    volume = np.zeros(len(bars)) if bars.volume is None else bars.volume
    log_range = _log_ratio(moves.true_range, scale)
    activity = [
        np.minimum(moves.true_range / scale, _LARGEST_RATIO) - 1,
        np.minimum(2 * np.abs(moves.returns) / scale, _LARGEST_RATIO) - 1,  # a return is about half of a range
        log_range,
        _log_ratio(volume, _trailing_mean(volume, _ATR_BARS)),
    ]
    tape = Tape(bars.seconds, np.array(activity, np.float32))

    last = np.arange(max(0, len(bars) - rows), len(bars))
    usual, _ = _profiles(tape, bars.seconds[last], last, _HABIT_BARS)
    waits = bars.seconds[last] - bars.seconds[np.maximum(last - 1, 0)]
    usual_range, usual_return, usual_swing, usual_log_range = (
        _trailing_mean(np.abs(values), _HABIT_BARS)[last]
        for values in (moves.true_range, moves.returns, moves.swing, log_range)
    )
    channels = [
        np.arcsinh(2 * moves.returns[last] / scale[last]),
        np.arcsinh(moves.lean[last] / scale[last]),
        tape.activity[3, last],
        usual[3, :, 1],
        *tape.activity[:3, last],
        usual[2, :, 1],
        usual[2, :, 3],
        _gaps(waits.astype(np.float64), bars.timeframe.seconds),
        *(2 * _log_ratio(_trailing_mean(moves.true_range, count)[last], scale[last]) for count in _LEVEL_BARS),
        4 * _log_ratio(2 * usual_return, usual_range),  # how much of a range a close keeps
        4 * _log_ratio(usual_swing, usual_return * _SWING_BARS**0.5),  # whether moves run on or come back
        4 * usual_log_range - 2,  # how uneven the bars are
    ]
    return MarketInputs(tape, scale, np.stack(channels, axis=-1, dtype=np.float32))


def coming_facts(tape: Tape, origins: Array, seconds: Array, bar_seconds: Array, horizon: int, span: Array) -> Array:
    """Describe the bars that open at `seconds`, from the `span` bars up to each origin. [..., H] -> [..., H, F].

    Steps past the `horizon` that the model was trained on count as its last step.
    """
    xp = namespace(seconds)
    usual, evidence = _profiles(tape, seconds, origins[..., None], span)
    waits = seconds - xp.concat([tape.seconds[origins][..., None], seconds[..., :-1]], axis=-1)
    gaps = _gaps(xp.astype(waits, xp.float32), bar_seconds[..., None])
    steps = xp.cumulative_sum(xp.ones_like(gaps), axis=-1).clip(max=horizon)
    # Bars outside the lengths that it was trained on count as the nearest of those.
    length = xp.astype(bar_seconds, xp.float32).clip(Timeframe.M15.seconds, DAY)[..., None] + xp.zeros_like(gaps)
    others = xp.stack([gaps, xp.log(steps) - 2, 1 / steps, xp.log(length / Timeframe.H2.seconds) / 2], axis=-1)
    return xp.concat([*(2 * usual), xp.log1p(evidence) - 1, others], axis=-1)


class _Moves(NamedTuple):
    """Differences of log prices. [M]."""

    returns: Floats
    swing: Floats  # the return over several bars
    true_range: Floats
    lean: Floats  # how far the middle of the true range lies above the close, doubled

    @classmethod
    def of(cls, bars: Bars) -> "_Moves":
        if (lowest := np.minimum(bars.low, bars.close)).min() <= 0:
            when = format_time(int(bars.seconds[lowest.argmin()]))
            raise BarcastError(
                f"Hidformer needs prices above zero, and the bar of {when} has one that is not. Use a Kronos model."
            )
        before, earlier = (bars.close[np.maximum(np.arange(len(bars)) - back, 0)] for back in (1, _SWING_BARS))
        high = np.log(np.maximum(np.maximum(bars.high, bars.close), before) / bars.close)
        low = np.log(np.minimum(lowest, before) / bars.close)
        return cls(np.log(bars.close / before), np.log(bars.close / earlier), high - low, high + low)


def _profiles(tape: Tape, seconds: Array, origins: Array, span: Array) -> tuple[Array, Array]:
    """Average the activity at the same time on earlier days. -> [V, ..., 4], and each average's weight, [..., 4]."""
    xp = namespace(seconds)
    wanted = seconds[..., None] - xp.asarray(_LAGS * DAY, device=seconds.device)  # [..., R]
    found = xp.searchsorted(tape.seconds, wanted, side="right") - 1
    ages = origins[..., None] - found
    known = xp.astype((tape.seconds[found] == wanted) & (ages >= 0) & (ages < span), xp.float32)
    weights = xp.asarray(_LAG_WEIGHTS, device=seconds.device)
    evidence = known @ weights
    return (tape.activity[:, found] * known) @ weights / (evidence + _PRIOR_WEIGHT), evidence


def _gaps(waits: Array, bar_seconds: Array) -> Array:
    """Measure the closure before a bar: 0 for none."""
    xp = namespace(waits)
    return xp.astype(xp.log((waits / bar_seconds).round().clip(1, _LONGEST_GAP)), waits.dtype)


def _log_ratio(values: Floats, usual: Floats) -> Floats:
    """Bounded, and 0 where the values are as usual, or nothing is."""
    ratio = np.divide(values, usual, out=np.ones(len(values)), where=usual > 0)
    return np.log((np.minimum(ratio, 2 * _LARGEST_RATIO) + _LEAST_RATIO) / (1 + _LEAST_RATIO))


def _trailing_mean(values: Floats, count: int) -> Floats:
    """Average each value with those before it, `count` in all, or as many as there are."""
    sums = np.cumsum(values)
    sums[count:] = sums[count:] - sums[:-count]
    return sums / np.minimum(np.arange(1, len(values) + 1), count)
