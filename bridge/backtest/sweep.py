"""Tries settings on the earlier bars, and chooses one for the later bars to judge. D: days, T: trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bridge.backtest.performance import FEWEST_DAYS, RESAMPLES, annual_sharpe, block_days, day_ends, equity_curve
from bridge.backtest.plan import Plan
from bridge.backtest.playing import OnProgress, inputs_of, play, with_forecasts
from bridge.journal import BacktestJournal
from bridge.journal.history import totals
from bridge.reporting.metrics import Curve
from config.loader import load_settings
from config.schema import Settings
from config.strategy import source_of
from core.arrays import Floats
from core.errors import BarcastError
from core.evaluation.cache import Arrays, ForecastCache
from core.evaluation.walk import run_tasks
from core.market.clock import DAY, ServerTime

MOST_TRIALS = 200
EARLIER_SHARE = 0.6


@dataclass(frozen=True)
class Candidate:
    values: Mapping[str, str]  # by dotted key, as they were typed
    settings: Settings

    def __str__(self) -> str:
        return _in_words(self.values)


@dataclass(frozen=True)
class Trial:
    """A candidate's record on the earlier bars."""

    candidate: Candidate
    trades: int
    gain: float
    drawdown: float
    sharpe: float


@dataclass(frozen=True)
class Sweep:
    trials: tuple[Trial, ...]  # the chosen one first
    begins: ServerTime
    split: ServerTime
    p_value: float  # how often the best of this many trials does as well when none can earn anything


def candidates_from(path: Path, options: Sequence[str]) -> list[Candidate]:
    """Return the settings in `path` with every combination of the values that `KEY=V1,V2` options give."""
    grid: dict[str, list[str]] = {}
    for option in options:
        name, _, listed = option.partition("=")
        key, values = name.strip().lower().replace("-", "_"), [value.strip() for value in listed.split(",")]
        if not (key.startswith(("strategy.", "risk.")) and any(values)):
            raise BarcastError(
                f'Cannot sweep "{option}". Give a key under strategy or risk and its values, as in '
                "--sweep strategy.enter_edge=0.1,0.2. Other settings would change the forecasts or the account."
            )
        grid[key] = list(dict.fromkeys([*grid.get(key, ()), *filter(None, values)]))
    if (count := math.prod(map(len, grid.values()))) > MOST_TRIALS:
        raise BarcastError(f"These values make {count:,} trials, and a sweep takes {MOST_TRIALS}. Give fewer.")
    combinations = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return [_candidate(path, values) for values in combinations] if grid else []


def sweep(plan: Plan, candidates: Sequence[Candidate], cluster: str | None, on_progress: OnProgress) -> Sweep:
    """Choose the candidate with the best Sharpe ratio. No trial sees a bar from the split on."""
    _check(plan, candidates)
    split = int(plan.begins + EARLIER_SHARE * (plan.ends - plan.begins)) // DAY * DAY
    earlier = plan.before(split)
    if not earlier.played or len(ends := day_ends(earlier, plan.begins)) < FEWEST_DAYS:
        raise BarcastError(f"A sweep chooses on {FEWEST_DAYS} trading days at least. Give more bars, or start earlier.")
    plans = with_forecasts([replace(earlier, settings=one.settings) for one in candidates], cluster, on_progress)

    # A model that was built in Python may not be what its name says.
    cache = ForecastCache() if all(model.source for model in plan.models) else None
    keys = [repr(inputs_of(one)).encode() for one in plans]
    outcomes = {index: arrays for index, key in enumerate(keys) if cache and (arrays := cache.get(key))}
    missing = [index for index in range(len(plans)) if index not in outcomes]
    on_progress("Trials", len(outcomes), len(plans))
    for task, arrays in run_tasks(_try, [plans[index] for index in missing], cluster):
        if cache:
            cache.put(keys[missing[task]], arrays)
        outcomes[missing[task]] = arrays
        on_progress("Trials", len(outcomes), len(plans))
    strategies = (track.chosen.strategy or one.settings.strategy for one in plans for track in one.tracks)
    if cache and any(map(source_of, strategies)):  # a user's may read files, so its trials serve only a killed sweep
        for key in keys:
            cache.put(key, {})

    trials, returns = [], []
    for index, candidate in enumerate(candidates):
        curve, [trades] = Curve(outcomes[index]["times"], outcomes[index]["equity"]), outcomes[index]["trades"]
        returns.append(curve.daily_returns(ends))
        sharpe = float(annual_sharpe(returns[-1], ends))
        trials.append(Trial(candidate, int(trades), curve.gain, curve.max_drawdown, sharpe))
    trials.sort(key=lambda trial: (not trial.trades, -trial.sharpe))
    return Sweep(tuple(trials), plan.begins, split, chance_of_luck(np.array(returns).T))


def chance_of_luck(returns: Floats) -> float:
    """Return the p-value of Hansen's test that no trial is better than not trading. [D, T]."""
    from arch.bootstrap import SPA

    active = returns[:, np.ptp(returns, axis=0) > 0]
    if not (active.mean(axis=0) > 0).any():
        return 1.0
    test = SPA(np.zeros(len(active)), -active, block_size=block_days(len(active)), reps=RESAMPLES, seed=0)
    test.compute()
    return float(test.pvalues["consistent"])


def _try(plan: Plan) -> Arrays:
    with BacktestJournal.in_memory() as journal:
        play(plan, journal)
        curve = equity_curve(journal, plan)
        return {"times": curve.times, "equity": curve.values, "trades": np.array([totals(journal).trades])}


def _check(plan: Plan, candidates: Sequence[Candidate]) -> None:
    changes_strategy = any(key.startswith("strategy.") for key in candidates[0].values)
    for track in plan.tracks:
        if changes_strategy and track.chosen.strategy:
            raise BarcastError(
                f"{track.chosen} has a strategy of its own, which the sweep would not change. "
                "Move it to the top level of the settings."
            )
        for candidate in candidates:
            track.check(candidate.settings)


def _candidate(path: Path, values: dict[str, str]) -> Candidate:
    changes: dict[str, Any] = {}
    for key, value in values.items():
        if inner := next((other for other in values if other.startswith(f"{key}.")), None):
            raise BarcastError(f"{inner} is a part of {key}. Sweep one of the two.")
        *sections, last = key.split(".")
        section = changes
        for name in sections:
            section = section.setdefault(name, {})
        section[last] = value
    try:
        return Candidate(values, load_settings(path, changes=changes))
    except BarcastError as error:
        raise BarcastError(f"With --sweep {_in_words(values)}: {error}") from None


def _in_words(values: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())
