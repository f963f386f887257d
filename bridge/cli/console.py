"""Where a command's page goes. Failing to write it never loses the results that the command prints.

How commands print. Results go to standard output; progress and remarks go to standard error.

Options that several commands share.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from core.errors import BarcastError

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file, such as paper.yaml.")]
ConfigOrHomeArgument = Annotated[
    Path, typer.Argument(metavar="CONFIG|DIR", help="A settings file, or the home of `barcast demo --home DIR`.")
]
DATE_FORMATS = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y.%m.%d", "%Y.%m.%d %H:%M", "%Y/%m/%d"]
ClusterOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
ModelOption = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="hidformer, kronos-nano, -mini, -small or -base, blend, random-walk, garch, a hub id or a folder.",
    ),
]
TokenizerOption = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        metavar="TOKENIZER",
        help="For a Kronos that brings none: kronos-tokenizer-base, kronos-tokenizer-2k, a hub id or a folder.",
    ),
]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_SUFFIXES = (".html", ".htm")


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


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield a function that takes the count done so far, a remark to show beside it, and perhaps a new total."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    title, remark = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[remark]}", markup=False)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True), remark)
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as progress:
        task = progress.add_task(label, total=total, remark="")
        yield lambda done, remark, total=None: progress.update(task, completed=done, remark=remark, total=total)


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
        help="The report's .html file, or a folder in which it takes a free name. [default: the current folder]",
    ),
]


@contextmanager
def report_written(page: str, chosen: Path | None, usual: Path = Path("report.html")) -> Iterator[str | None]:
    """Yield the page's path, or None. Only after the block does a `chosen` place that failed end the command."""
    from bridge.reporting.pages import save_as, save_new

    try:
        is_file = chosen and chosen.suffix.lower() in _SUFFIXES and not chosen.is_dir()
        path = save_as(page, chosen) if chosen and is_file else save_new(page, chosen / usual.name if chosen else usual)
    except BarcastError as error:
        yield None
        if chosen:
            raise
        print_remarks(f"There is no report. {error} Give --report another place.")
    else:
        yield str(path.absolute())
