"""Where a command's page goes. Failing to write it never loses the results that the command prints."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.output import print_remarks
from core.errors import BarcastError

_SUFFIXES = (".html", ".htm")


def html_file(path: Path | None) -> Path | None:
    """Refuse, before any work, a name that a page cannot have."""
    if path is None:
        return None
    from bridge.web.pages import refuse_other_page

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
    from bridge.web.pages import save_as, save_new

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
