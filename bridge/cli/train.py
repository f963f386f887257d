"""`barcast train`: fine-tune a model on bar files, or train one from scratch."""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import JsonFlag, TokenizerOption, print_facts, print_json, print_table, progress_bar
from core.errors import BarcastError
from core.market.clock import DAY, format_time, from_datetime

if TYPE_CHECKING:
    from core.market.bars import Bars
    from core.training import TrainingResult
    from core.training.task import Fit, Progress

_BAR_FILES = (".csv", ".csv.gz")
_DATES = [f"%Y{mark}%m{mark}%d{clock}" for mark in "-./" for clock in ("", " %H:%M", " %H:%M:%S")]


def train(
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="hidformer, a Kronos or a checkpoint's folder.")
    ],
    bars: Annotated[list[str], typer.Option(metavar="FILE", help="Bar files, folders of them, or wildcards.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or that of an interrupted run to resume.")],
    more_bars: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", hidden=True)] = None,
    tokenizer: TokenizerOption = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Keep only the model's sizes.")] = False,
    tune_tokenizer: Annotated[bool, typer.Option("--tune-tokenizer", help="Fine-tune Kronos's tokenizer too.")] = False,
    until: Annotated[
        datetime | None, typer.Option(formats=_DATES, metavar="DATE", help="The last day, or time, to use bars from.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The most steps of each stage.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The most minutes of all stages together.")] = None,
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
    with _stage_bars() as progress:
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
            progress=progress,
        )
    for remark in _remarks(outcome, [file for file, bars in zip(files, series, strict=True) if len(bars)]):
        print(remark, file=sys.stderr)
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


@contextmanager
def _stage_bars() -> Iterator["Progress"]:
    """Show a bar for each stage. Into a log, where a bar would appear only at the end, print a line for each tenth."""
    with ExitStack() as stack:
        shown, show = ("", -1), None

        def progress(stage: str, done: float, remark: str) -> None:
            nonlocal shown, show
            if sys.stderr.isatty():
                if show is None or stage != shown[0]:
                    stack.close()
                    show = stack.enter_context(progress_bar(stage, 100))
                show(int(100 * done), remark)
            elif (stage, int(10 * done)) != shown:
                print(f"{stage} {done:.0%}: {remark}", file=sys.stderr)
            shown = stage, int(10 * done)

        yield progress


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
