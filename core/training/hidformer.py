"""Train Hidformer's quantile model on bars.

M: bars of all series, B: batch, T: windows of a run, H: horizon, Q: levels, C: channels, F: facts about a coming bar.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from core.errors import BarcastError
from core.market.clock import DAY
from core.models.forecast import LEVELS
from core.models.hidformer import inputs
from core.models.hidformer.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from core.models.hidformer.network import Sizes, quantiles
from core.models.hidformer.weights import Builder, Drawn, taken_from
from core.training.job import Job, Part, TrainingResult, split_by_time
from core.training.loop import device
from core.training.task import Parameters, Schedule

_LEAST_SCALE = 1e-7  # below this the quotes are frozen, and the next move has no unit
_LARGEST_MOVE = 200.0  # in scales. Clipping moves no quantile, and keeps one bad print from deciding a validation.
_SERIES_APART = 365 * DAY  # on the common tape, so that no series finds the bars of another
_VALIDATION_BATCH = 4096


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    runs: int  # in a batch
    dropout: float = 0.2
    most_validated: int = 4096


FROM_SCRATCH = Recipe(Schedule(3000, 3e-3, weight_decay=0.2, averaging=0.997, checks=15), runs=64)
# A GPU spends its time on starting kernels, so there a large batch is nearly free.
FROM_SCRATCH_ON_GPU = replace(FROM_SCRATCH, runs=1024, most_validated=65_536)
FINE_TUNING = Recipe(Schedule(600, 2e-4, averaging=0.98, checks=12, patience=4), runs=64)


def train(job: Job, source: Path, folder: Path) -> TrainingResult:
    if job.tokenizer is not None or job.tune_tokenizer:
        raise BarcastError(f"{job.model} has no tokenizer. Leave that option out, or name a Kronos model.")
    start = untrained(Sizes(), job.seed) if job.from_scratch else load_checkpoint(source)
    from_scratch = FROM_SCRATCH_ON_GPU if device().type == "cuda" else FROM_SCRATCH
    recipe = from_scratch if job.from_scratch else FINE_TUNING
    split = split_by_time(job.bars, gap=start.sizes.horizon)
    fit = job.fit("hidformer", QuantileTask(split.parts, start.sizes, recipe), start.weights, recipe.schedule)
    trained_until = job.trained_until(start.trained_until)
    save_checkpoint(replace(start, weights=fit.weights, trained_until=trained_until), folder)
    return TrainingResult((fit,), split, trained_until)


def untrained(sizes: Sizes, seed: int) -> Checkpoint:
    drawn = Drawn(seed)
    Builder(sizes, drawn).quantile_model()
    return Checkpoint(sizes, drawn.tensors, None)


class RunBatch(NamedTuple):
    rows: Tensor  # [B, reach, C]
    coming: Tensor  # [B, T, H, F]
    moves: Tensor  # [B, T, H], log returns since each origin, in units of its scale
    usable: Tensor  # [B, T]


class QuantileTask:
    """CRPS in units of each market's recent range, so that a calm market counts as much as a wild one."""

    def __init__(self, parts: Sequence[Part], sizes: Sizes, recipe: Recipe) -> None:
        self._sizes, self._recipe = sizes, recipe
        markets = [inputs.read_market(part.bars, len(part.bars)) for part in parts]
        counts = [len(part.bars) for part in parts]

        def joined(columns: Sequence[np.ndarray], axis: int = 0) -> Tensor:
            return torch.tensor(np.concatenate(columns, axis), device=device())

        def repeated(values: Sequence[int] | np.ndarray) -> np.ndarray:
            return np.repeat(values, counts)

        firsts = np.cumsum(counts) - counts
        spans = [part.bars.last_time - part.bars.seconds[0] + _SERIES_APART for part in parts]
        seconds = [
            part.bars.seconds - part.bars.last_time + end for part, end in zip(parts, np.cumsum(spans), strict=True)
        ]
        self._tape = inputs.Tape(joined(seconds), joined([market.tape.activity for market in markets], axis=1))
        self._channels = joined([market.channels for market in markets])
        self._scale = joined([market.scale for market in markets])
        self._log_close = joined([np.log(part.bars.close) for part in parts])
        self._first = joined([repeated(firsts)])
        self._bar_seconds = joined([repeated([part.bars.timeframe.seconds for part in parts])])

        # An origin is the last bar that a forecast reads.
        index = np.arange(sum(counts)) - repeated(firsts)
        usable = (index >= inputs.FEWEST_BARS - 1) & (self._scale > _LEAST_SCALE).cpu().numpy()
        self._usable = joined([usable])
        trains = index + sizes.horizon < repeated([part.training_end for part in parts])
        scores = (index + 1 >= repeated([part.validation_start for part in parts])) & (
            index + sizes.horizon < repeated(counts)
        )
        self.training_origins, held_out = np.flatnonzero(usable & trains), np.flatnonzero(usable & scores)
        if not len(self.training_origins) or not len(held_out):
            raise BarcastError(
                f"There are too few bars with moving prices: the last tenth, which validates, needs over "
                f"{2 * sizes.horizon} of one series. Give more bars."
            )
        self.validation_origins = np.random.default_rng(0).permutation(held_out)[: recipe.most_validated]

    def loss(self, parameters: Parameters, rng: np.random.Generator) -> Tensor:
        runs = self._recipe.runs
        # Some markets have no volume, and on short timeframes the look-back holds only a few days.
        flipped, silent, brief = torch.tensor(rng.random((3, runs, 1, 1)) < [[[[0.5]]], [[[0.15]]], [[[0.15]]]]).to(
            device()
        )
        lengths = torch.tensor(rng.integers(1, inputs.COMING_SPAN // 4, (runs, 1, 1, 1)), device=device())
        span = torch.where(brief[..., None], lengths, inputs.COMING_SPAN)
        batch = self.batch(rng.choice(self.training_origins, runs), self._sizes.depth, span)
        # Half of the charts are upside down, so that the drift of the training years cannot be learned.
        sign = 1.0 - 2.0 * flipped
        batch.rows[..., inputs.SIGNED_CHANNELS] *= sign
        batch.moves.mul_(sign)
        batch.rows[..., inputs.VOLUME_CHANNELS] *= ~silent
        batch.coming[..., inputs.VOLUME_FACTS] *= ~silent[..., None]
        return self._weighted(self.crps(parameters, batch, self._recipe.dropout), batch.usable)

    def validate(self, parameters: Parameters) -> float:
        origins, total = self.validation_origins, 0.0
        for start in range(0, len(origins), _VALIDATION_BATCH):
            batch = self.batch(origins[start : start + _VALIDATION_BATCH])
            total += float(self._weighted(self.crps(parameters, batch), batch.usable)) * len(batch.rows)
        return total / len(origins)

    def batch(self, last_origins: np.ndarray, windows: int = 1, span: Tensor | int = inputs.COMING_SPAN) -> RunBatch:
        """Gather the runs that end at `last_origins`, with what follows each of their last `windows`."""
        sizes, count = self._sizes, partial(torch.arange, device=device())
        last = torch.tensor(last_origins, device=device())[:, None]
        first = self._first[last]
        read = last - count(sizes.reach)
        rows = self._channels[read.maximum(first)] * (read >= first)[..., None]
        origins = (last - sizes.hop * count(windows - 1, -1, -1)).maximum(first)  # [B, T]
        ahead = origins[..., None] + count(1, sizes.horizon + 1)
        seconds, bar_seconds = self._tape.seconds[ahead], self._bar_seconds[origins]
        coming = inputs.coming_facts(self._tape, origins, seconds, bar_seconds, sizes.horizon, span)
        moves = (self._log_close[ahead] - self._log_close[origins, None]) / self._scale[origins, None]
        return RunBatch(rows, coming, moves.clip(-_LARGEST_MOVE, _LARGEST_MOVE).float(), self._usable[origins])

    def crps(self, parameters: Parameters, batch: RunBatch, dropout: float = 0.0) -> Tensor:
        """[B, T, H]."""
        model = Builder(self._sizes, taken_from(parameters)).quantile_model()
        forecast: Tensor = quantiles(batch.rows, batch.coming, model, partial(torch.dropout, p=dropout, train=True))
        misses = batch.moves[..., None] - forecast
        return 2 * (misses * (misses.new_tensor(LEVELS) - (misses < 0).float())).mean(dim=-1)

    @staticmethod
    def _weighted(crps: Tensor, usable: Tensor) -> Tensor:
        """Average with the root of each step taken out, and then once more, since near steps are traded on most."""
        roots = torch.arange(1, crps.shape[-1] + 1, device=crps.device) ** -0.5
        return (crps @ (roots * roots / roots.sum()) * usable).sum() / usable.sum()
