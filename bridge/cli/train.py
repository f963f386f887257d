"""`barcast train`: fine-tune a model on bar files, or train one from scratch."""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import (
    DATE_FORMATS,
    JsonFlag,
    ProgressBars,
    TokenizerOption,
    print_facts,
    print_json,
    print_remarks,
    print_table,
)
from core.errors import BarcastError
from core.market.clock import DAY, format_time, from_datetime

if TYPE_CHECKING:
    from core.market.bars import Bars
    from core.training import TrainingResult
    from core.training.task import Fit, Progress

_BAR_FILES = (".csv", ".csv.gz")


def train(
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="hidformer, a Kronos or a checkpoint's folder.")
    ],
    bars: Annotated[list[str], typer.Option(metavar="FILE", help="Bar files, folders of them, or wildcards.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run to resume.")],
    more_bars: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", hidden=True)] = None,
    tokenizer: TokenizerOption = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    tune_tokenizer: Annotated[bool, typer.Option("--tune-tokenizer", help="Fine-tune Kronos's tokenizer too.")] = False,
    until: Annotated[
        datetime | None,
        typer.Option(formats=DATE_FORMATS, metavar="DATE", help="The last day, or time, to use bars from."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Stop each stage after this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Stop after this many minutes in all.")] = None,
    seed: Annotated[int, typer.Option(help="On one CPU, the same seed and steps give the same weights.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune a model on bar files, or train one from scratch."""
    from core import training
    from core.training.run import PLOT_FILE, summary

    files = _find_files([*bars, *(more_bars or [])])
    series = [_up_to(core.read_bars(file), until) for file in files]
    if not any(series):
        raise BarcastError(f"No bar closes by {until}. Give a later --until.")
    out = out.expanduser()
    with ProgressBars() as shown:
        outcome = training.train(
            model,
            series,
            out,
            tokenizer=tokenizer,
            from_scratch=from_scratch,
            tune_tokenizer=tune_tokenizer,
            steps=steps,
            minutes=minutes,
            seed=seed,
            progress=_progress(shown),
        )
    print_remarks(*_remarks(outcome, [file for file, bars in zip(files, series, strict=True) if len(bars)]))
    facts = summary(outcome)
    if as_json:
        print_json({"model": model, "out": str(out), **facts})
        return
    header = ["stage", "steps", "seconds", "ended by", "first score", "best score", "at step"]
    print_table(header, map(_as_row, outcome.fits))
    print()
    print_facts(
        {
            "Training": f"{facts['training_bars']:,} bars",
            "Validation": f"{facts['validation_bars']:,} bars, after {facts['validation_from']}",
            "Trained until": facts["trained_until"],
            "Checkpoint": out,
            "Loss plot": out / PLOT_FILE,
        }
    )


def _as_row(fit: "Fit") -> list[str]:
    scores = f"{fit.checks[0].score:.5g}", f"{fit.best.score:.5g}"
    return [fit.stage, f"{fit.checks[-1].step:,}", f"{fit.seconds:.0f}", fit.ending, *scores, f"{fit.best.step:,}"]


def _find_files(names: Sequence[str]) -> list[Path]:
    """Expand folders and wildcards, which the shells of Windows leave as they are. The order given does not matter."""
    files = set()
    for name in map(os.path.expanduser, names):
        matches = [name] if os.path.exists(name) else glob.glob(name)  # noqa: PTH110, PTH207
        if not matches:
            raise BarcastError(f'No file or folder matches "{name}". Check the path.')
        for path in map(Path, matches):
            inside = [file for file in path.glob("[!.]*") if file.name.lower().endswith(_BAR_FILES)]
            if path.is_dir() and not inside:
                raise BarcastError(f"{path} holds no {' or '.join(_BAR_FILES)} files. Name the bar files themselves.")
            files |= {file.resolve() for file in inside or [path]}
    return sorted(files)


def _up_to(bars: "Bars", until: datetime | None) -> "Bars":
    """Keep the bars that close by `until`, where a bare date means the end of that day."""
    if until is None:
        return bars
    end = from_datetime(until) + (DAY if until.time() == time() else 0)
    count = int(bars.seconds.searchsorted(end))
    return bars[: count - 1 if count and bars.timeframe.close_time(int(bars.seconds[count - 1])) > end else count]


def _progress(bars: ProgressBars) -> "Progress":
    """Into a log, where a bar would appear only at the end, print a line for each tenth of a stage."""
    if sys.stderr.isatty():
        return lambda stage, done, remark: bars.show(stage, int(100 * done), 100, remark)
    printed = set()

    def log(stage: str, done: float, remark: str) -> None:
        if (tenth := (stage, int(10 * done))) not in printed:
            printed.add(tenth)
            print_remarks(f"{stage} {done:.0%}: {remark}")

    return log


def _remarks(outcome: "TrainingResult", files: Sequence[Path]) -> Iterator[str]:
    for file, part in zip(files, outcome.split.parts, strict=False):
        if not part.training_end:
            yield (
                f"{file.name} starts after {format_time(outcome.split.date)}, where validation starts, so it was "
                "not trained on. To learn from it, leave out some of the earlier files."
            )
    for fit in outcome.fits:
        if fit.ending == "diverged":
            yield f"The loss of the {fit.stage} stopped being finite. Its best weights before that were kept."
    if not outcome.improved:
        yield "Training never beat the starting weights on the validation bars, so the checkpoint keeps them."
