"""Train a model into a folder, and leave a report and a plot of its losses beside the checkpoint."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from core.errors import BarcastError, install_command
from core.market.bars import Bars
from core.market.clock import format_time
from core.models.hidformer.checkpoint import find_folder
from core.training.folder import workspace
from core.training.job import Job, TrainingResult
from core.training.task import Fit, Progress

_WIDTH, _HEIGHT = 720, 300  # of one stage's panel
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 690, 40, 255
_TRAINING, _VALIDATION = "#888888", "#0b62c4"

PLOT_FILE = "loss.svg"
REPORT_FILE = "training.json"

_MOST_STEPS = 100_000_000
_MOST_BARS = 20_000_000


def train(
    model: str,
    bars: Sequence[Bars],
    out: Path,
    *,
    tokenizer: str | None = None,
    from_scratch: bool = False,
    tune_tokenizer: bool = False,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> TrainingResult:
    """Fine-tune `model`, or train its architecture from scratch, and leave a checkpoint in `out`.

    `out` must be new, empty, or hold an unfinished run of the same call, which then carries on.
    """
    series = tuple(one for one in bars if len(one))
    _check_limits(sum(map(len, series)), steps, minutes, seed)
    try:
        import torch
    except (ImportError, OSError) as error:
        raise BarcastError(f"Training needs PyTorch ({error}). Run: {install_command('train')}") from error
    from core.training import hidformer, kronos

    source = find_folder(model)  # of a Hidformer. Any other name may be a Kronos's hub id.
    settings = {
        "model": model,
        "tokenizer": tokenizer,
        "from_scratch": from_scratch,
        "tune_tokenizer": tune_tokenizer,
        "steps": steps,
        "minutes": minutes,
        "seed": seed,
    }
    with workspace(out, {**settings, "bars": " ".join(one.digest for one in series)}) as (state_folder, folder):
        job = Job(model, tokenizer, series, from_scratch, tune_tokenizer, steps, minutes, seed, state_folder, progress)
        try:
            outcome = hidformer.train(job, source, folder) if source else kronos.train(job, folder)
        except (MemoryError, torch.OutOfMemoryError) as error:
            raise BarcastError(
                "Training ran out of memory. Give fewer bars or a smaller model. "
                "If the GPU is the one that is full, set CUDA_VISIBLE_DEVICES=-1 to train on the CPU."
            ) from error
        (folder / PLOT_FILE).write_text(loss_plot(outcome.fits), encoding="utf-8")
        (folder / REPORT_FILE).write_text(json.dumps(settings | summary(outcome), indent=2) + "\n", encoding="utf-8")
    return outcome


def summary(outcome: TrainingResult) -> dict[str, object]:
    """Return the outcome as JSON values."""
    parts = outcome.split.parts
    return {
        "improved": outcome.improved,
        "trained_until": format_time(outcome.trained_until),
        "validation_from": format_time(outcome.split.date),
        "training_bars": sum(part.training_end for part in parts),
        "validation_bars": sum(len(part.bars) - part.validation_start for part in parts),
        "stages": [
            {
                "stage": fit.stage,
                "steps": fit.checks[-1].step,
                "seconds": round(fit.seconds, 1),
                "ending": fit.ending,
                "first_score": fit.checks[0].score,
                "best_score": fit.best.score,
                "best_step": fit.best.step,
            }
            for fit in outcome.fits
        ],
    }


def _check_limits(count: int, steps: int | None, minutes: float | None, seed: int) -> None:
    if not 0 < count <= _MOST_BARS:
        raise BarcastError(f"Training takes from 1 to {_MOST_BARS:,} bars, but there are {count:,}. Give other bars.")
    if steps is not None and not 1 <= steps <= _MOST_STEPS:
        raise BarcastError(f"steps must be from 1 to {_MOST_STEPS:,}, not {steps}.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise BarcastError(f"minutes must be a number above 0, not {minutes}.")
    if seed < 0:
        raise BarcastError(f"seed must be 0 or more, not {seed}.")


def loss_plot(fits: Sequence[Fit]) -> str:
    panels = (f'<g transform="translate(0 {row * _HEIGHT})">\n{_panel(fit)}\n</g>\n' for row, fit in enumerate(fits))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT * len(fits)}" '
        f'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n'
        f"{''.join(panels)}</svg>\n"
    )


def _panel(fit: Fit) -> str:
    curves = {
        _TRAINING: [(check.step, check.loss) for check in fit.checks if check.loss is not None],
        _VALIDATION: [(check.step, check.score) for check in fit.checks],
    }
    # An untrained model's score would flatten all the rest, so the axis is set without it.
    values = [value for curve in curves.values() for step, value in curve if step] + [fit.best.score]
    low, high = min(values), max(values)
    high = max(high, min(fit.checks[0].score, 2 * high - low), low + 1e-6)
    last = max(1, fit.checks[-1].step)

    def x(step: float) -> float:
        return round(float(np.interp(step, (0, last), (_LEFT, _RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (low, high), (_BOTTOM, _TOP))), 1)

    shapes = [
        f'<text x="{_LEFT}" y="24"><tspan font-weight="bold">{fit.stage}:</tspan> '
        f'<tspan fill="{_TRAINING}">training loss</tspan> and <tspan fill="{_VALIDATION}">validation score</tspan> '
        f"by step. The dot marks the weights kept.</text>"
    ]
    for value in np.linspace(low, high, 5):
        shapes.append(f'<path d="M{_LEFT} {y(value)}H{_RIGHT}" stroke="#e4e4e4"/>')
        shapes.append(f'<text x="{_LEFT - 8}" y="{y(value)}" dy="4" text-anchor="end">{value:.4g}</text>')
    for step in sorted({last * quarter // 4 for quarter in range(5)}):
        shapes.append(f'<text x="{x(step)}" y="{_BOTTOM + 20}" text-anchor="middle">{step:,}</text>')
    for colour, curve in curves.items():
        points = " ".join(f"{x(step)},{y(value)}" for step, value in curve)
        shapes.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
    shapes.append(f'<circle cx="{x(fit.best.step)}" cy="{y(fit.best.score)}" r="4" fill="{_VALIDATION}"/>')
    return "\n".join(shapes)
