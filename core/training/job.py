"""One call of `train`: what it was asked, how its bars divide into training and validation, and what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from core.market.bars import Bars
from core.market.clock import ServerTime
from core.training.task import Fit, Progress, Schedule, Task, Weights

VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Part:
    """One series. Training reads only the bars before `training_end`.

    Validation scores only those from `validation_start`, and may read earlier ones as their look-back.
    """

    bars: Bars
    training_end: int
    validation_start: int


@dataclass(frozen=True)
class Split:
    date: ServerTime
    parts: tuple[Part, ...]


def split_by_time(series: Sequence[Bars], gap: int, share: float = VALIDATION_SHARE) -> Split:
    """Hold out the latest `share` of all bars, and leave `gap` bars of each series unused before scoring.

    One date serves every series, since markets move together: a later date for one of them would train on the
    very days that validate another. So a series that ends before it only trains, and one that starts after it only
    validates.
    """
    date = int(np.quantile(np.concatenate([bars.seconds for bars in series]), 1 - share, method="lower"))
    return Split(date, tuple(_part(bars, date, gap) for bars in series))


def _part(bars: Bars, date: ServerTime, gap: int) -> Part:
    closed = int(np.searchsorted(bars.seconds, date - bars.timeframe.seconds, side="right"))
    return Part(bars, closed, min(len(bars), int(np.searchsorted(bars.seconds, date)) + gap))


@dataclass(frozen=True)
class Job:
    model: str  # a name or a folder
    tokenizer: str | None
    bars: tuple[Bars, ...]  # none is empty
    from_scratch: bool
    tune_tokenizer: bool
    steps: int | None
    minutes: float | None
    seed: int
    state_folder: Path
    progress: Progress | None

    def fit(self, stage: str, task: Task, start: Weights, defaults: Schedule, share: float = 1.0) -> Fit:
        """Run one resumable stage, with the user's seed and steps, and `share` of the user's minutes."""
        from core.training.loop import fit

        minutes = None if self.minutes is None else self.minutes * share
        schedule = replace(defaults, steps=self.steps or defaults.steps, minutes=minutes, seed=self.seed)
        state_file = self.state_folder / f"{stage}.safetensors"
        return fit(task, start, schedule, stage=stage, state_file=state_file, progress=self.progress)

    def trained_until(self, base: ServerTime | None) -> ServerTime:
        """Return the last bar seen, given that of the starting model. Validation bars count: they chose the weights."""
        latest = max(bars.last_time for bars in self.bars)
        return latest if self.from_scratch or base is None else max(base, latest)


@dataclass(frozen=True)
class TrainingResult:
    fits: tuple[Fit, ...]  # one for each stage
    split: Split
    trained_until: ServerTime

    @property
    def improved(self) -> bool:
        """Whether the last stage beat its starting weights. If not, the checkpoint holds the starting weights."""
        return self.fits[-1].improved
