"""`barcast evaluate`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.arguments import DATE_FORMATS, ClusterOption, TokenizerOption
from bridge.cli.output import JsonFlag, print_json, print_table, progress_bar
from bridge.cli.reports import ReportOption, report_written

if TYPE_CHECKING:
    from core import Evaluation


def evaluate(
    bar_files: Annotated[list[Path], typer.Option("--bars", metavar="FILE", help="A bar file. May be repeated.")],
    names: Annotated[list[str] | None, typer.Option("--model", metavar="M", help="A model. May be repeated.")] = None,
    start: Annotated[
        datetime | None, typer.Option(formats=DATE_FORMATS, metavar="DATE", help="The first bar to score.")
    ] = None,
    horizon: Annotated[int, typer.Option(metavar="H", help="Bars to forecast.")] = 12,
    stride: Annotated[int, typer.Option(min=1, metavar="N", help="Forecast from every Nth bar.")] = 1,
    include_training: Annotated[
        bool, typer.Option("--include-training", help="Also score bars that a model was trained on.")
    ] = False,
    tokenizer: TokenizerOption = None,
    cluster: ClusterOption = None,
    report: ReportOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score forecasts over history, beside a random walk and GARCH."""
    from bridge.web.evaluation import evaluation_page
    from core.evaluation.results import names_of

    with progress_bar("Forecasts", 1) as advance:
        found = core.evaluate(
            tuple(bar_files),
            tuple(names or ()),
            start=start,
            horizon=horizon,
            stride=stride,
            include_training=include_training,
            tokenizer=tokenizer,
            cluster=cluster,
            on_progress=lambda done, total: advance(done, "", total),
        )
    with report_written(evaluation_page(found), report, Path("barcast-evaluation.html")) as path:
        if as_json:
            verdicts = [names_of(finding) | asdict(verdict) for finding, verdict in found.verdicts.items()]
            said = {"period": found.period, "verdicts": verdicts, "cautions": found.cautions}
            print_json(said | {"rows": found.rows(), "report": path})
            return
        _print(found)
        if path:
            print(f"The report is {path}")


def _print(found: "Evaluation") -> None:
    from core.evaluation.results import SCORE_COLUMNS, score_cells

    verdicts = (f"{finding.title}. {verdict.text}" for finding, verdict in found.verdicts.items())
    for paragraph in (*verdicts, *found.further_cautions):
        print(fill(paragraph, 110), end="\n\n")
    rows = (row for row in found.rows() if row["step"] in (1, found.horizon))
    print_table(
        ("Market and model", *SCORE_COLUMNS),
        (["{symbol} {timeframe} {model}".format_map(row), *score_cells(row)] for row in rows),
    )
    print(f"\n{found.period}")
    print("CRPS is in basis points. It, Error (1 is no change) and Vol loss (0 is garch) are better when lower.")
