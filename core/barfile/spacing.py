"""The timeframe, from the gaps between bars."""

import math

import numpy as np

from core.arrays import Flags, Ints
from core.barfile.cells import RowError
from core.errors import BarcastError
from core.market.clock import DAY, HOUR, MINUTE, format_time
from core.market.timeframes import Timeframe

# Days stretch with summer time and early closes, weeks and months with holidays and the calendar.
_SLACK = {Timeframe.D1: 4 * HOUR, Timeframe.W1: DAY + HOUR, Timeframe.MN1: 5 * DAY}
# A quiet market skips bars at random. A run of even gaps is another timeframe once its odds are below 1 in 2 ** this.
_CHANCE_BITS = 20


def refuse_ticks(times: Ints, rows: Ints) -> None:
    gaps = np.diff(times)
    close = (gaps > 0) & (gaps < MINUTE)
    if close.sum() * 2 > np.count_nonzero(gaps):
        cause = "the rows are seconds apart, so these are ticks and not bars. Export bars of M1 or longer."
        raise RowError(cause, rows[close.argmax() + 1])


def find_timeframe(times: Ints, rows: Ints, given: Timeframe | None, hinted: Timeframe | None) -> Timeframe:
    """Return the one timeframe of ascending `times`. The file name's hint counts only where the bars are too few."""
    gaps = np.diff(times)
    sizes, counts = np.unique(gaps, return_counts=True)
    steps = {timeframe: int(counts[_is_step(sizes, timeframe)].sum()) for timeframe in Timeframe}
    if not given and hinted and len(gaps) < 3 and max(steps.values()) < 2 and not _too_short(gaps, hinted).any():
        return hinted
    timeframe = given or _finest(gaps, _usual(sizes, counts, steps))
    if (short := _too_short(gaps, timeframe)).any():
        at = int(short.argmax()) + 1
        raise RowError(
            f"the bar of {format_time(int(times[at]))} comes {_duration(gaps[at - 1])} after the one before it, "
            f"too soon for {timeframe}. Check the timeframe, or delete the row.",
            rows[at],
        )
    for coarser in reversed(Timeframe):
        if coarser.seconds > timeframe.seconds and steps[coarser] >= 3:
            _refuse_stretch(times, gaps, rows, timeframe, coarser)
    return timeframe


def _is_step(gaps: Ints, timeframe: Timeframe) -> Flags:
    return np.abs(gaps - timeframe.seconds) <= _SLACK.get(timeframe, 0)


def _usual(sizes: Ints, counts: Ints, steps: dict[Timeframe, int]) -> Timeframe:
    if not len(sizes):
        raise BarcastError("one bar does not show its timeframe. Give the timeframe, or export more bars.")
    usual = max(steps, key=steps.__getitem__)
    total, most = counts.sum(), counts.max()
    if steps[usual] and (most <= steps[usual] or most < max(5, 0.6 * total)):
        return usual
    if total < 3 and not (sizes % DAY).any() and sizes[0] < 6 * DAY:
        return Timeframe.D1
    raise BarcastError(
        f"the bars are mostly {_duration(sizes[counts.argmax()])} apart, which is no timeframe of MT5. "
        "Export one that is, or give the timeframe if bars are missing."
    )


def _finest(gaps: Ints, usual: Timeframe) -> Timeframe:
    """In a quiet market or a mixed file, the usual gap is not the shortest."""
    short = gaps[_too_short(gaps, usual)]
    if not len(short):
        return usual
    grid = np.gcd.reduce(short, initial=min(usual.seconds, DAY))
    return next((timeframe for timeframe in reversed(Timeframe) if grid % timeframe.seconds == 0), usual)


def _too_short(gaps: Ints, timeframe: Timeframe) -> Flags:
    """Flag the gaps shorter than a bar, except a lone one that summer time or the edge of a session explains."""
    least = timeframe.seconds - _SLACK.get(timeframe, 0)
    short = gaps < least
    if len(gaps) < 2 or not short.any():
        return short
    around = np.pad(gaps, 1, constant_values=2 * timeframe.seconds)
    before, after = around[:-2], around[2:]
    explained = (np.maximum(before, after) > timeframe.seconds) | (gaps == timeframe.seconds - HOUR)
    # A session that opens late has its first bars off the usual grid, until one short gap returns to it.
    phases = np.cumsum(np.append(0, gaps)) % min(timeframe.seconds, HOUR)
    on_grid = phases == np.bincount(phases).argmax()
    returns = on_grid[1:] & ~on_grid[:-1] & (on_grid.mean() > 0.6)
    lone = np.minimum(before, after) >= least
    excused: Flags = lone & (returns | explained & (timeframe.seconds >= 20 * MINUTE))
    return short & ~excused


def _refuse_stretch(times: Ints, gaps: Ints, rows: Ints, timeframe: Timeframe, coarser: Timeframe) -> None:
    """Refuse a run of bars that are spaced as `coarser` ones are."""
    wide = np.flatnonzero(gaps >= coarser.seconds - _SLACK.get(coarser, 0))
    if coarser not in _SLACK:
        wide = wide[gaps[wide] % coarser.seconds == 0]
    runs = np.cumsum(np.diff(wide, prepend=wide[0]) > 1)
    steps = np.bincount(runs, _is_step(gaps[wide], coarser))
    run = wide[runs == steps.argmax()]
    first, last, others = int(run[0]), int(run[-1]) + 1, len(gaps) - len(run)
    bits = _CHANCE_BITS if first and last < len(gaps) else _CHANCE_BITS / 2  # a file has only two ends for luck to hit
    unlikely = steps.max() * math.log2(coarser.seconds / timeframe.seconds) >= bits
    stands_out = len(run) * 4 >= others and _is_step(gaps, timeframe).sum() >= 0.8 * others
    if steps.max() < 3 or not (unlikely or stands_out):
        return
    if not others:
        raise BarcastError(f"the bars are {coarser}, not {timeframe}. Check the timeframe.")
    if not _is_step(gaps[run[-1:]], coarser)[0] and not first:
        last -= 1  # the last gap is the one between the two parts
    start, end = (format_time(int(times[at])) for at in (first, last))
    raise RowError(
        f"mixed timeframes: the bars from {start} to {end} are {coarser}, but others are {timeframe}. "
        "Keep the rows of one timeframe and delete the others.",
        rows[first] if first else rows[last + 1],
    )


def _duration(seconds: int) -> str:
    unit, name = next(
        pair for pair in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (1, "second")) if seconds % pair[0] == 0
    )
    return f"{seconds // unit} {name}{'s' * int(seconds != unit)}"
