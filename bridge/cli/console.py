"""What the commands share: their options, their printing, and where their report goes.

Results go to standard output. Progress and remarks go to standard error.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from textwrap import fill
from typing import Annotated

import typer

from core.errors import BarcastError

DATE_FORMATS = [f"%Y{mark}%m{mark}%d{clock}" for mark in "-./" for clock in ("", " %H:%M", " %H:%M:%S")]

_SUFFIXES = (".html", ".htm")

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file, such as paper.yaml.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
ClusterOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
LookbackOption = Annotated[int | None, typer.Option(help="Past bars to read. The default depends on the model.")]
HorizonOption = Annotated[int | None, typer.Option(help="Bars to forecast. The default depends on the timeframe.")]
PathsOption = Annotated[int, typer.Option(help="How many possible price paths Kronos draws.")]
TokenizerOption = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        metavar="TOKENIZER",
        help="For a Kronos model that has none: kronos-tokenizer-base, kronos-tokenizer-2k, a hub id or a folder.",
    ),
]


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_remarks(*remarks: str) -> None:
    for remark in remarks:
        print(remark, file=sys.stderr)


def print_facts(facts: Mapping[str, object]) -> None:
    """Print labels and values in two columns."""
    width = max(map(len, facts))
    for label, value in facts.items():
        print(f"{label:<{width}}  {value}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print the first column flush left and the others flush right."""
    lines = [header, *rows]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    for line in lines:
        print(line[0].ljust(first), *map(str.rjust, line[1:], others), sep="  ")


def print_paragraphs(*paragraphs: str) -> None:
    for paragraph in paragraphs:
        print(fill(paragraph, 110), end="\n\n")


class ProgressBars(ExitStack):
    """Shows a progress bar for each stage in turn, until the `with` block ends."""

    _stage: str | None = None

    def show(self, stage: str, done: int, total: int, remark: str = "") -> None:
        if stage != self._stage:
            from rich import progress
            from rich.console import Console

            self.close()
            title = progress.TextColumn("{task.description}", markup=False)
            note = progress.TextColumn("{task.fields[remark]}", markup=False)
            time = progress.TimeRemainingColumn(elapsed_when_finished=True)
            columns = (title, progress.BarColumn(), progress.MofNCompleteColumn(), time, note)
            bar = progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4)
            bar.add_task(stage, total=total, remark=remark)
            self._stage, self._bar = stage, self.enter_context(bar)
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, remark=remark)


def html_file(path: Path | None) -> Path | None:
    """Refuse, before any work, a name that a page cannot have."""
    if path is None:
        return None
    from bridge.reporting.pages import refuse_other_page

    if path.suffix.lower() not in _SUFFIXES:
        raise BarcastError(f"Barcast writes pages as HTML, so it cannot write {path}. Give a name that ends in .html.")
    refuse_other_page(path)
    return path


def _file_or_folder(path: Path | None) -> Path | None:
    return path if path is None or path.is_dir() or not path.suffix else html_file(path)


ReportOption = Annotated[
    Path | None,
    typer.Option(
        "--report",
        metavar="PATH",
        envvar="BARCAST_REPORT",
        callback=_file_or_folder,
        help="The report's .html file, or a folder to save it in under an unused name. [default: the current folder]",
    ),
]


@contextmanager
def report_written(page: str, chosen: Path | None, usual: Path = Path("report.html")) -> Iterator[str | None]:
    """Yield the page's path, or None. A `chosen` place that fails ends the command, but only once it has printed."""
    from bridge.reporting.pages import save_as, save_new

    try:
        is_file = chosen and chosen.suffix.lower() in _SUFFIXES and not chosen.is_dir()
        path = save_as(page, chosen) if chosen and is_file else save_new(page, chosen / usual.name if chosen else usual)
    except BarcastError as error:
        yield None
        if chosen:
            raise
        print_remarks(f"The report was not written. {error} Use --report to choose another place.")
    else:
        yield str(path.absolute())
