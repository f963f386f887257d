"""Train Kronos on bars: first its tokenizer, and then the predictor of those tokens.

A window is a look-back that sets the scale, and the bars after it, which alone are scored.
B: windows, L: look-back, H: horizon, C: the six columns of a bar, Z: bits of both tokens together.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from core.arrays import Array, Flags, Ints
from core.errors import BarcastError
from core.market.bars import PRICES
from core.market.clock import format_time
from core.market.hours import calendar_stamps
from core.models.kronos.checkpoint import Stored, fresh_predictor, fresh_tokenizer, read_stored, write_checkpoint
from core.models.kronos.config import USUAL_CONTEXT, Manifest, PredictorConfig, TokenizerConfig
from core.models.kronos.folding import fold_coarse_tokenizer, fold_predictor, fold_tokenizer
from core.models.kronos.forecaster import CLIP, Kronos, columns_of, standardise
from core.models.kronos.hub import NANO, short_name
from core.models.kronos.predictor import Predictor, forced_logits
from core.models.kronos.tokenizer import Tokenizer, decode, encode, quantise
from core.models.options import paper_window
from core.models.registry import load_model
from core.training.job import Job, Split, TrainingResult, split_by_time
from core.training.loop import device
from core.training.task import Parameters, Schedule

GAP = 24  # bars between training and validation

_SHORTEST_LOOKBACK = 24
_SHORTEST_HORIZON = 12  # and the horizon of validation
_HORIZON_SHARES = (0.15, 0.6)  # of the look-back: the range of the default windows
_WITHOUT_VOLUME = 0.15  # of the training windows
_VALIDATION_BATCHES = 8
_MIRRORED = [0, 2, 1, 3]  # upside down, the high is the low

_CLOSE = PRICES.index("close")
# Prices count in the look-back's mean moves, and volume and amount in its deviations.
_COLUMN_WEIGHTS = (0.15, 0.15, 0.15, 0.45, 0.05, 0.05)
_SMALLEST_MOVE = 0.03  # deviations
_COARSE_WEIGHT = 0.1

_LEVEL_BITS = 7
_LEVEL_WEIGHT = 0.5
_LEVEL_SCALE = 1.8  # deviations; at this distance from the mean, levels are twice as far apart
_ENTROPY_WEIGHT = 0.03
_ENTROPY_BITS = 11  # in a group, all of whose codes are listed
_ENTROPY_SHARPNESS = 8.0

# Small enough that the demo can make thousands of forecasts in a minute.
_NANO_MODEL = PredictorConfig(s1_bits=8, s2_bits=8, d_model=96, n_heads=3, ff_dim=256, n_layers=3, learn_te=True)
_NANO_TOKENIZER = TokenizerConfig(
    s1_bits=8, s2_bits=8, d_model=64, n_heads=1, ff_dim=128, d_in=6, n_enc_layers=3, n_dec_layers=3
)
_NANO_CONTEXT = 256

# Peak learning rates, times the model's width: a wider model needs a lower rate.
_FROM_SCRATCH = {"tokenizer": 0.4, "predictor": 0.4}
_FINE_TUNING = {"tokenizer": 0.01, "predictor": 0.02}
_TOKENIZER_SHARE = 0.35  # of the minutes
# Bars in a batch: at most the first number, and at most the second over the model's width and depth, for memory.
_BATCH_BARS = {"cpu": (2_048, 1 << 22), "cuda": (32_768, 1 << 24)}


class WindowBatch(NamedTuple):
    bars: Tensor  # [B, 1, L + H, C], normalised
    stamps: Tensor  # [B, 1, L + H, 5]
    lookback: int


class Windows:
    """Batches of about `batch_bars` bars, in windows of at most `context`. No window spans two series."""

    def __init__(self, split: Split, context: int, batch_bars: int, *, mirror: bool) -> None:
        self._parts, self._batch_bars, self._mirror = split.parts, batch_bars, mirror
        self._offsets = np.cumsum([0, *(len(part.bars) for part in split.parts)])[:-1]
        self._training_ends = np.array([part.training_end for part in split.parts])
        self._longest = min(context, int(self._training_ends.max()))
        columns = np.concatenate([columns_of(part.bars) for part in split.parts], axis=1)
        stamps = np.concatenate([calendar_stamps(part.bars.time).astype(np.uint8) for part in split.parts])
        self._columns, self._stamps = _on_device(columns), _on_device(stamps)
        shortest = _SHORTEST_LOOKBACK + _SHORTEST_HORIZON
        self.validation = list(self._validation()) if self._longest >= shortest else []
        if not self.validation:
            raise BarcastError(
                f"There are too few bars to train on. Kronos needs a run of {shortest} before "
                f"{format_time(split.date)}, where validation starts, and one of {GAP + _SHORTEST_HORIZON} after it. "
                "Give a file with 400 bars or more; thousands are better."
            )

    def sample(self, rng: np.random.Generator) -> WindowBatch:
        """Draw one shape, and windows of that shape from all the training bars alike."""
        most = max(_SHORTEST_LOOKBACK, self._longest / (1 + _HORIZON_SHARES[0]))
        lookback = round(math.exp(rng.uniform(math.log(_SHORTEST_LOOKBACK), math.log(most))))
        lookback = min(lookback, self._longest - _SHORTEST_HORIZON)
        horizon = max(_SHORTEST_HORIZON, round(lookback * rng.uniform(*_HORIZON_SHARES)))
        length = min(lookback + horizon, self._longest)
        count = max(1, self._batch_bars // length)
        room = np.maximum(self._training_ends - length + 1, 0)
        starts = _places(self._offsets, room, rng.integers(room.sum(), size=count))
        bars, stamps, _ = self._cut(starts, lookback, length)
        prices, trade = bars[..., : len(PRICES)], bars[..., len(PRICES) :]
        if self._mirror:
            # The model then cannot learn which way the markets happened to go on a date.
            mirrored = -torch.stack([prices[..., column] for column in _MIRRORED], dim=-1)
            prices = torch.where(_each_window(rng.random(count) < 0.5), mirrored, prices)
        trade = torch.where(_each_window(rng.random(count) < _WITHOUT_VOLUME), 0.0, trade)
        return WindowBatch(torch.cat([prices, trade], dim=-1), stamps, lookback)

    def _validation(self) -> Iterator[WindowBatch]:
        """Spread windows evenly over the validation bars, each with its timeframe's default look-back."""
        parts = self._parts
        room = np.array([len(part.bars) for part in parts]) - _SHORTEST_HORIZON
        wanted = np.array([paper_window(part.bars.timeframe).lookback for part in parts])
        lookbacks = np.minimum(wanted, self._longest - _SHORTEST_HORIZON)
        firsts = np.maximum([part.validation_start for part in parts], lookbacks)
        counts = np.maximum((room - firsts) // _SHORTEST_HORIZON + 1, 0)  # of windows whose scored bars do not overlap
        thinning = max(1.0, counts @ (lookbacks + _SHORTEST_HORIZON) / (_VALIDATION_BATCHES * self._batch_bars))
        for lookback in np.unique(lookbacks).tolist():
            chosen, length = lookbacks == lookback, lookback + _SHORTEST_HORIZON
            picks = np.arange(0, counts[chosen].sum(), thinning).astype(np.int64)
            starts = _places((self._offsets + firsts)[chosen] - lookback, counts[chosen], picks, _SHORTEST_HORIZON)
            size = max(1, self._batch_bars // length)
            for first in range(0, len(starts), size):
                yield self._cut(starts[first : first + size], lookback, length)

    def _cut(self, starts: Ints, lookback: int, length: int) -> WindowBatch:
        rows = _on_device(starts)[:, None, None] + torch.arange(length, device=self._columns.device)
        columns = self._columns[:, rows].movedim(0, -2)  # [B, 1, C, L + H]
        return WindowBatch(standardise(columns, lookback).values, self._stamps[rows].long(), lookback)


def _places(firsts: Ints, counts: Ints, picks: Ints, stride: int = 1) -> Ints:
    """Number the places of all series in a row, `counts` from each of `firsts`, and return those picked."""
    ends = np.cumsum(counts)
    series = np.searchsorted(ends, picks, side="right")
    places: Ints = firsts[series] + (picks - (ends - counts)[series]) * stride
    return places


def _each_window(flags: Flags) -> Tensor:
    return _on_device(flags)[:, None, None, None]


def _on_device(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(device(), non_blocking=True)


class TokenizerTask:
    """Reconstruct bars from both tokens, and roughly from the coarse one alone.

    The published loss is the squared error in deviations, which spends most bits on volume. A bar's move is a small
    part of a deviation, so here prices are measured against the move.
    """

    def __init__(self, config: TokenizerConfig, stored: Stored, windows: Windows, *, from_scratch: bool) -> None:
        self._config, self._windows, self._from_scratch = config, windows, from_scratch
        self._constants = _Tensors.of(stored.constants)
        self._column_weights = torch.tensor(_COLUMN_WEIGHTS, device=device())

    def loss(self, parameters: Parameters, rng: np.random.Generator) -> Tensor:
        batch, tensors = self._windows.sample(rng), _Tensors({**self._constants, **parameters})
        whole = fold_tokenizer(tensors, self._config)
        latent = encode(batch.bars, whole)
        code, levels = _code(latent), min(_LEVEL_BITS, self._config.s1_bits)
        if self._from_scratch:  # the level bits answer to `_level_loss` alone
            code = torch.cat([code[..., :levels].detach(), code[..., levels:]], dim=-1)
        coarse = self._error(batch, code[..., : self._config.s1_bits], fold_coarse_tokenizer(tensors, whole))
        loss = self._error(batch, code, whole) + _COARSE_WEIGHT * coarse
        if self._from_scratch:  # a trained tokenizer's bits already have their meanings
            scored, closes = latent[:, :, batch.lookback :], batch.bars[:, :, batch.lookback :, _CLOSE]
            loss = loss + _LEVEL_WEIGHT * _level_loss(scored[..., :levels] * math.sqrt(scored.shape[-1]), closes)
            for group in torch.split(scored[..., levels:], _ENTROPY_BITS, dim=-1):
                loss = loss + _ENTROPY_WEIGHT * _entropy_loss(group)
        return loss

    def validate(self, parameters: Parameters) -> float:
        whole = fold_tokenizer(_Tensors({**self._constants, **parameters}), self._config)
        return _mean_over(self._windows, lambda batch: self._error(batch, _code(encode(batch.bars, whole)), whole))

    def _error(self, batch: WindowBatch, code: Tensor, w: Tokenizer) -> Tensor:
        bars, lookback = batch.bars, batch.lookback
        move = bars[:, :, :lookback, _CLOSE].diff().abs().mean(dim=-1).clamp(min=_SMALLEST_MOVE)  # [B, 1]
        errors: Tensor = (decode(code, w) - bars)[:, :, lookback:].abs().mean(dim=2) * self._column_weights  # [B, 1, C]
        return (errors[..., : len(PRICES)].sum(dim=-1) / move + errors[..., len(PRICES) :].sum(dim=-1)).mean()


def _code(latent: Tensor) -> Tensor:
    """Round to a corner, and let the gradient pass straight through. [..., Z]."""
    corner = torch.where(latent > 0, 1.0, -1.0) * float(latent.shape[-1] ** -0.5)
    return latent + (corner - latent).detach()


def _level_loss(latent: Tensor, closes: Tensor) -> Tensor:
    """Lead these bits towards a Gray code of the close, whose bit j is the sign of a cosine of 2**j half turns.

    Left alone, each bit becomes one threshold, and Z bits tell only about Z levels apart. A Gray code tells 2**Z, and
    a bit that errs at a boundary costs one level. latent: [..., bits], scaled so that a corner is ±1.
    """
    level = 0.5 + torch.atan(closes / _LEVEL_SCALE) / (2 * math.atan(CLIP / _LEVEL_SCALE))  # from 0 to 1
    waves = torch.cos(math.pi * level[..., None] * 2 ** torch.arange(latent.shape[-1], device=latent.device))
    return (latent - waves).square().sum(dim=-1).mean()


def _entropy_loss(latent: Tensor) -> Tensor:
    """Make each bar sure of its code, and the batch use all codes. latent: [..., bits]."""
    bits = torch.arange(latent.shape[-1], device=latent.device)
    corners = (torch.arange(1 << len(bits), device=latent.device) >> bits[:, None] & 1) * 2.0 - 1
    log_odds = torch.log_softmax(_ENTROPY_SHARPNESS * latent.flatten(end_dim=-2) @ corners, dim=-1)
    odds = log_odds.exp()
    usage = odds.mean(dim=0) + 1e-9
    return (usage * usage.log()).sum() - (odds * log_odds).sum(dim=-1).mean()


class PredictorTask:
    """Give the odds of each next bar's tokens. The score is the mean of the two tokens' losses, in nats."""

    def __init__(
        self,
        config: PredictorConfig,
        stored: Stored,
        tokenizer_config: TokenizerConfig,
        tokenizer: Stored,
        windows: Windows,
    ) -> None:
        self._config, self._windows = config, windows
        self._constants = _Tensors.of(stored.constants)
        self._tokenizer = fold_tokenizer(_Tensors.of({**tokenizer.weights, **tokenizer.constants}), tokenizer_config)

    def loss(self, parameters: Parameters, rng: np.random.Generator) -> Tensor:
        return self._token_loss(self._windows.sample(rng), self._fold(parameters))

    def validate(self, parameters: Parameters) -> float:
        predictor = self._fold(parameters)
        return _mean_over(self._windows, lambda batch: self._token_loss(batch, predictor))

    def _fold(self, parameters: Parameters) -> Predictor:
        return fold_predictor(_Tensors({**self._constants, **parameters}), self._config)

    def _token_loss(self, batch: WindowBatch, w: Predictor) -> Tensor:
        tokens = quantise(encode(batch.bars, self._tokenizer), self._tokenizer.config)
        coarse, fine = (
            functional.cross_entropy(logits.flatten(end_dim=-2), target.reshape(-1))
            for logits, target in zip(
                forced_logits(tokens, batch.stamps, batch.lookback, w), tokens.between(batch.lookback), strict=True
            )
        )
        return (coarse + fine) / 2


def _mean_over(windows: Windows, score: Callable[[WindowBatch], Tensor]) -> float:
    sizes = [len(batch.bars) for batch in windows.validation]
    return float(np.average([float(score(batch)) for batch in windows.validation], weights=sizes))


class _Tensors(dict[str, Tensor]):
    """Torch's tensors, as folding reads them."""

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "_Tensors":
        return cls({name: torch.tensor(array, dtype=torch.float32, device=device()) for name, array in arrays.items()})

    def read(self, name: str, *shape: int) -> Array:
        return self[name]


@dataclass(frozen=True)
class _Start:
    config: PredictorConfig
    tokenizer_config: TokenizerConfig
    model: Stored
    tokenizer: Stored
    manifest: Manifest


def train(job: Job, folder: Path) -> TrainingResult:
    start = _start(job)
    config, model, tokenizer = start.config, start.model, start.tokenizer
    split = split_by_time(job.bars, GAP)
    most, memory = _BATCH_BARS[device().type]
    batch_bars = min(most, memory // (config.d_model * config.n_layers))
    windows = Windows(split, min(start.manifest.context, USUAL_CONTEXT), batch_bars, mirror=job.from_scratch)

    fits, share = [], 1.0
    if job.from_scratch or job.tune_tokenizer:
        reconstruct = TokenizerTask(start.tokenizer_config, tokenizer, windows, from_scratch=job.from_scratch)
        schedule = _schedule(job, "tokenizer", start.tokenizer_config.d_model)
        fits.append(job.fit("tokenizer", reconstruct, tokenizer.weights, schedule, _TOKENIZER_SHARE))
        tokenizer, share = tokenizer.with_weights(fits[-1].weights), 1 - _TOKENIZER_SHARE
    predict = PredictorTask(config, model, start.tokenizer_config, tokenizer, windows)
    fits.append(job.fit("predictor", predict, model.weights, _schedule(job, "predictor", config.d_model), share))
    if not fits[-1].improved:
        tokenizer = start.tokenizer  # the starting predictor knows only its own tokenizer's tokens

    until = job.trained_until(start.manifest.trained_until)
    write_checkpoint(folder, model.with_weights(fits[-1].weights), tokenizer, Manifest(start.manifest.context, until))
    return TrainingResult(tuple(fits), split, until)


def _schedule(job: Job, stage: str, width: int) -> Schedule:
    decay = 0.01 if stage == "tokenizer" else 0.1
    if job.from_scratch:
        return Schedule(20_000, _FROM_SCRATCH[stage] / width, weight_decay=decay, averaging=0.99)
    return Schedule(1_000, _FINE_TUNING[stage] / width, weight_decay=decay, checks=20, patience=6)


def _start(job: Job) -> _Start:
    if job.from_scratch and short_name(job.model) == NANO and job.tokenizer is None:
        return _fresh(_NANO_MODEL, _NANO_TOKENIZER, _NANO_CONTEXT, job.seed)
    base = load_model(job.model, job.tokenizer)
    if not isinstance(base, Kronos):
        raise BarcastError(f"{base.name} has no weights to train. Name hidformer, a Kronos or a checkpoint's folder.")
    checkpoint = base.checkpoint
    configs = checkpoint.predictor.config, checkpoint.tokenizer.config
    if job.from_scratch:
        return _fresh(*configs, min(base.context, USUAL_CONTEXT), job.seed)
    stored = read_stored(checkpoint.model_folder), read_stored(checkpoint.tokenizer_folder)
    return _Start(*configs, *stored, Manifest(base.context, base.trained_until))


def _fresh(config: PredictorConfig, tokenizer: TokenizerConfig, context: int, seed: int) -> _Start:
    rng = np.random.default_rng(seed)
    config = replace(config, learn_te=True)
    return _Start(config, tokenizer, fresh_predictor(config, rng), fresh_tokenizer(tokenizer, rng), Manifest(context))
