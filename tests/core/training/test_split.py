import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from core import Timeframe
from core.market.clock import format_time
from core.training.job import split_by_time
from tests.synthetic import random_bars


def series(start, count, timeframe=Timeframe.H1):
    times = np.datetime64("2024-01-01T00:00:00") + (start + np.arange(count)) * timeframe.seconds
    return random_bars(timeframe=timeframe, times=times)


def test_last_tenth_validates_after_a_gap():
    split = split_by_time([series(0, 241)], gap=5)
    assert format_time(split.date) == "2024-01-10 00:00:00"
    assert (split.parts[0].training_end, split.parts[0].validation_start) == (216, 221)


def test_series_that_ends_early_only_trains_and_one_that_starts_late_only_validates():
    early, _, late = split_by_time([series(0, 100), series(0, 1_000), series(980, 20)], gap=5).parts
    assert (early.training_end, early.validation_start) == (100, 100)
    assert (late.training_end, late.validation_start) == (0, 5)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 99), st.sampled_from(["H1", "H4", "D1"])), min_size=1))
def test_every_training_bar_closes_before_any_validation_bar_opens(shapes):
    parts = split_by_time([series(start, count, Timeframe[name]) for start, count, name in shapes], gap=0).parts
    closes = np.concatenate([part.bars.seconds[: part.training_end] + part.bars.timeframe.seconds for part in parts])
    opens = np.concatenate([part.bars.seconds[part.validation_start :] for part in parts])
    assert closes.max(initial=0) <= opens.min()
