"""Where a Kronos starts from, the stages that it goes through, and their settings."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from core.errors import BarcastError
from core.models.kronos.checkpoint import Stored, fresh_predictor, fresh_tokenizer, read_stored, write_checkpoint
from core.models.kronos.config import USUAL_CONTEXT, Manifest, PredictorConfig, TokenizerConfig
from core.models.kronos.forecaster import Kronos
from core.models.kronos.hub import NANO, short_name
from core.models.registry import load_model
from core.training.job import Job, TrainingResult, split_by_time
from core.training.kronos_tasks import GAP, PredictorTask, TokenizerTask, Windows
from core.training.loop import device
from core.training.task import Schedule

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


@dataclass(frozen=True)
class _Start:
    config: PredictorConfig
    tokenizer_config: TokenizerConfig
    model: Stored
    tokenizer: Stored
    manifest: Manifest


def recognises(model: str) -> bool:
    return True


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
