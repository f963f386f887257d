"""Forecasts from bar files: `barcast forecast` makes one, and `barcast evaluate` scores a history of them."""

import math
import sys
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import (
    DATE_FORMATS,
    ClusterOption,
    HorizonOption,
    JsonFlag,
    LookbackOption,
    PathsOption,
    ProgressBars,
    ReportOption,
    TokenizerOption,
    html_file,
    print_facts,
    print_json,
    print_paragraphs,
    print_table,
    report_written,
)
from core.errors import BarcastError
from core.market.clock import format_time
from core.models.options import ForecastOptions

if TYPE_CHECKING:
    from core import Bars, Evaluation, Forecast, Forecaster

_MODELS = "hidformer, kronos-nano, -mini, -small or -base, blend, random-walk, garch"
_SHOWN_LEVELS = (0.1, 0.5, 0.9)
_SHOWN_DIGITS = 6
_DEFAULTS = ForecastOptions()


def forecast(
    bars: Annotated[Path, typer.Option(metavar="FILE", help="A bar file. The forecast follows its last bar.")],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help=f"{_MODELS}, a hub id or a folder.")],
    tokenizer: TokenizerOption = None,
    lookback: LookbackOption = None,
    horizon: HorizonOption = None,
    context: Annotated[int | None, typer.Option(help="The longest window that Kronos attends to.")] = None,
    paths: PathsOption = _DEFAULTS.paths,
    temperature: Annotated[float, typer.Option(help="Below 1 narrows the bands; 0 is greedy.")] = _DEFAULTS.temperature,
    top_k: Annotated[int, typer.Option(help="Keep this many likeliest tokens; 0 keeps all.")] = _DEFAULTS.top_k,
    top_p: Annotated[float, typer.Option(help="Then keep this share of their probability.")] = _DEFAULTS.top_p,
    seed: Annotated[int, typer.Option(help="The same seed gives the same paths.")] = _DEFAULTS.seed,
    raw: Annotated[bool, typer.Option("--raw", help="The model's output as its authors compute it.")] = False,
    calibrate: Annotated[
        bool | None,
        typer.Option(
            help="By default the errors of 100 past forecasts correct the bands, or of fewer if the model is slow. "
            "--calibrate always uses 100, as `run` does. --no-calibrate skips the correction.",
            show_default=False,
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", callback=html_file, help="Also draw it, as an .html page.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as CSV.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Forecast the bars that follow a bar file. The model's past errors correct the bands."""
    options = ForecastOptions(
        lookback=lookback,
        horizon=horizon,
        context=context,
        paths=paths,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        raw=raw,
    )
    history, forecaster = core.read_bars(bars), core.load_model(model, tokenizer)
    if calibrate or (calibrate is None and not raw):
        result, learned_from = _calibrated(forecaster, history, options, quick=not calibrate)
    else:
        result, learned_from = forecaster.forecast_with(history, options), 0
    if not result.is_finite:
        raise BarcastError(f"The forecast of {result.model} is not finite. Check the model's weights and the bars.")
    times = [format_time(time) for time in result.times.astype("int64").tolist()]
    header, rows = _steps(result, times)
    if csv:
        from bridge.reporting.sheets import write_forecast

        write_forecast(result, history, forecaster, csv)
    if plot:
        from bridge.reporting.pages import forecast_page, save_as

        save_as(forecast_page(result, history, header, rows), plot)
    written = {kind: str(path.absolute()) for kind, path in (("plot", plot), ("csv", csv)) if path}
    if as_json:
        print_json(
            {
                "model": result.model,
                "lookback": result.lookback,
                "last_close": result.last_close,
                "calibrated": result.own is not None,
                "past_forecasts": learned_from,
                "times": times,
                "levels": result.levels,
                **_numbers(result),
                "own": result.own and _numbers(result.own),
                **written,
            }
        )
        return
    read = f"{result.lookback} {history.timeframe} bars, up to {format_time(history.last_time)}"
    bands = "not calibrated, so the band from 10% to 90% may not hold 80% of the closes"
    if result.own:
        bands = f"`close` is calibrated by {learned_from} past forecasts; `own` is the model's uncorrected forecast"
        if not learned_from:
            bands = "`close` is a random walk's, as no past forecast could calibrate it; `own` is the model's forecast"
    print_facts({"Model": result.model, "Read": read, "Last close": result.last_close, "Bands": bands})
    print()
    print_table(header, rows)
    if written:
        print(f"\nWrote {' and '.join(written.values())}")


def _calibrated(model: "Forecaster", bars: "Bars", options: ForecastOptions, quick: bool) -> tuple["Forecast", int]:
    """Return also how many past forecasts corrected it."""
    from core.calibration import calibrated_forecast

    learned_from = 0
    with ProgressBars() as progress:

        def on_progress(done: int, total: int) -> None:
            nonlocal learned_from
            learned_from = done
            if sys.stderr.isatty():
                progress.show("Calibrating", done, total, "--no-calibrate skips this")

        return calibrated_forecast(model, bars, options, quick=quick, on_progress=on_progress), learned_from


def _numbers(result: "Forecast") -> dict[str, object]:
    return {"columns": result.columns, "mean": result.mean.tolist(), "quantiles": result.quantiles.tolist()}


def _steps(result: "Forecast", times: list[str]) -> tuple[list[str], list[tuple[str, ...]]]:
    price_decimals, own = max(2, _decimals(result.last_close)), result.own
    means = dict(zip((own or result).columns, (own or result).mean.T, strict=True))
    closes = {f"close {level:.0%}": result.quantile(level) for level in _SHOWN_LEVELS}
    if own:
        columns = closes | {f"own {level:.0%}": own.quantile(level) for level in _SHOWN_LEVELS}
        columns |= {f"own {name}": means[name] for name in ("high", "low") if name in means}
    else:
        columns = {f"mean {name}": values for name, values in means.items()} | closes
    table = {}
    for name, values in columns.items():
        decimals = _decimals(abs(values).max(), digits=3) if name.endswith(("volume", "amount")) else price_decimals
        table[name] = [f"{value:.{decimals}f}" for value in values]
    return ["time", *table], list(zip(times, *table.values(), strict=True))


def _decimals(value: float, digits: int = _SHOWN_DIGITS) -> int:
    """Return the decimal places that show `digits` significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0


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
    """Score a model over history, beside a random walk and GARCH."""
    from bridge.reporting.evaluation import evaluation_page
    from core.evaluation.request import names_of

    with ProgressBars() as progress:
        found = core.evaluate(
            tuple(bar_files),
            tuple(names or ()),
            start=start,
            horizon=horizon,
            stride=stride,
            include_training=include_training,
            tokenizer=tokenizer,
            cluster=cluster,
            on_progress=partial(progress.show, "Forecasts"),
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

    print_paragraphs(*found.paragraphs)
    rows = (row for row in found.rows() if row["step"] in (1, found.horizon))
    print_table(
        ("Market and model", *SCORE_COLUMNS),
        (["{symbol} {timeframe} {model}".format_map(row), *score_cells(row)] for row in rows),
    )
    print(f"\n{found.period}")
    print("Lower is better for CRPS (the forecast's error, in basis points), for Error (predicting no change scores 1)")
    print("and for Vol loss (the error in volatility, where garch scores 0).")
