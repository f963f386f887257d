"""`barcast backtest`.

`barcast evaluate`.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import datetime
from functools import cache
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import (
    DATE_FORMATS,
    ClusterOption,
    ConfigArgument,
    JsonFlag,
    ReportOption,
    TokenizerOption,
    print_json,
    print_remarks,
    print_table,
    progress_bar,
    report_written,
)
from core.market.clock import from_datetime

if TYPE_CHECKING:
    from bridge.backtest import Result
    from bridge.backtest.playing import OnProgress
    from config.markets import ModelSettings
    from core import Evaluation
    from core.forecaster import Forecaster


_TRIALS_SHOWN = 10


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
    from bridge.reporting.evaluation import evaluation_page
    from core.evaluation.request import names_of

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
        _print_evaluation(found)
        if path:
            print(f"The report is {path}")


def _print_evaluation(found: "Evaluation") -> None:
    from core.evaluation.request import SCORE_COLUMNS, score_cells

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


def backtest(
    config: ConfigArgument,
    bar_files: Annotated[list[Path], typer.Option("--bars", metavar="FILE", help="A market's bars. May be repeated.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report, the CSV files and the journal go.")],
    model_name: Annotated[
        str | None, typer.Option("--model", metavar="M", help="A model in place of the configured ones.")
    ] = None,
    tokenizer: TokenizerOption = None,
    start: Annotated[
        datetime | None,
        typer.Option(formats=DATE_FORMATS, metavar="DATE", help="The first bar to play. Earlier ones are history."),
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2", help="Try these values of a strategy or risk setting. May be repeated."),
    ] = None,
    cluster: ClusterOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Trade bar files, and say whether that shows an edge. It is the live engine, on one paper account."""
    from bridge import backtest as backtesting
    from bridge.backtest import result as figures
    from bridge.backtest.report import backtest_page
    from bridge.backtest.run import OUTPUTS, REPORT
    from bridge.backtest.sweep import candidates_from
    from config.loader import load_settings
    from core import load_model, read_bars

    settings, candidates, load_once = load_settings(config), candidates_from(config, sweep or ()), cache(load_model)

    def load(chosen: "ModelSettings") -> "Forecaster":
        if model_name:
            return load_once(model_name, tokenizer)
        return load_once(chosen.name, tokenizer or chosen.tokenizer, chosen.members)

    files = [read_bars(path) for path in bar_files]
    plan = backtesting.make_plan(files, settings, load, from_datetime(start) if start else None)
    print_remarks(*plan.remarks)
    with _bar_for_each_stage() as on_progress:
        result = backtesting.backtest(plan, out, candidates, cluster, on_progress)
    with report_written(backtest_page(result), out / REPORT) as report:
        if as_json:
            print_json(figures.as_json(result) | {"report": report})
            return
        _print_backtest(result)
        print(f"Wrote {', '.join(name for name in OUTPUTS if report or name != REPORT)} to {out}.")


def _print_backtest(result: "Result") -> None:
    from bridge.backtest import result as figures

    for paragraph in (f"{result.verdict.headline}. {result.verdict.text}", *result.further_cautions):
        print(fill(paragraph, 110), end="\n\n")
    print_table(("", *result.periods), figures.period_rows(result))
    if result.sweep:
        print("\nThe best trials, on the earlier bars:")
        print_table(figures.TRIAL_COLUMNS, figures.trial_rows(result.sweep)[:_TRIALS_SHOWN])
    print(f"\n{result.summary.bars:,} bars, {result.summary.signals:,} signals, equity {result.account.equity:,.2f}.")


@contextmanager
def _bar_for_each_stage() -> Iterator["OnProgress"]:
    with ExitStack() as shown:
        bars: dict[str, Callable[..., None]] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in bars:
                shown.close()
                bars.clear()
                bars[stage] = shown.enter_context(progress_bar(stage, total))
            bars[stage](done, "")

        yield show
