"""`barcast backtest`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.arguments import DATE_FORMATS, ClusterOption, ConfigArgument, TokenizerOption
from bridge.cli.output import JsonFlag, print_json, print_remarks, print_table, progress_bar
from bridge.cli.reports import report_written
from core.servertime import from_datetime

if TYPE_CHECKING:
    from bridge.backtest import Result
    from bridge.backtest.forecasts import OnProgress
    from config.markets import ModelSettings
    from core.forecaster import Forecaster

_TRIALS_SHOWN = 10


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
    from bridge.backtest import figures
    from bridge.backtest.run import OUTPUTS, REPORT
    from bridge.backtest.sweep import candidates_from
    from bridge.web.report import backtest_page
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
        _print(result)
        print(f"Wrote {', '.join(name for name in OUTPUTS if report or name != REPORT)} to {out}.")


def _print(result: "Result") -> None:
    from bridge.backtest import figures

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
