"""`barcast forecast`: one forecast from a bar file."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.arguments import ModelOption, TokenizerOption
from bridge.cli.output import JsonFlag, print_facts, print_json, print_table
from bridge.cli.reports import html_file
from core.errors import BarcastError
from core.options import ForecastOptions
from core.servertime import format_time

if TYPE_CHECKING:
    from core.forecast import Forecast

_SHOWN_LEVELS = (0.1, 0.5, 0.9)
_SHOWN_DIGITS = 6
_DEFAULTS = ForecastOptions()


def forecast(
    bars: Annotated[Path, typer.Option(metavar="FILE", help="A bar file. The forecast follows its last bar.")],
    model: ModelOption,
    tokenizer: TokenizerOption = None,
    lookback: Annotated[int | None, typer.Option(help="Bars to read. The default depends on the model.")] = None,
    horizon: Annotated[int | None, typer.Option(help="Bars to forecast. The default depends on the timeframe.")] = None,
    context: Annotated[int | None, typer.Option(help="The longest window that Kronos attends to.")] = None,
    paths: Annotated[int, typer.Option(help="Paths to sample.")] = _DEFAULTS.paths,
    temperature: Annotated[float, typer.Option(help="Below 1 narrows the bands; 0 is greedy.")] = _DEFAULTS.temperature,
    top_k: Annotated[int, typer.Option(help="Keep this many likeliest tokens; 0 keeps all.")] = _DEFAULTS.top_k,
    top_p: Annotated[float, typer.Option(help="Then keep this share of their probability.")] = _DEFAULTS.top_p,
    seed: Annotated[int, typer.Option(help="The same seed gives the same paths.")] = _DEFAULTS.seed,
    raw: Annotated[bool, typer.Option("--raw", help="The model's own output, as the reference gives it.")] = False,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Correct it by 100 past forecasts, as `run` does.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", callback=html_file, help="Also draw it, as an .html page.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as CSV.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Forecast the bars that follow a bar file."""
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
    if calibrate:
        from core.calibration import calibrated_forecast

        result = calibrated_forecast(forecaster, history, options)
    else:
        result = forecaster.forecast_with(history, options)
    if not result.is_finite:
        raise BarcastError(f"The forecast of {result.model} is not finite. Check the model's weights and the bars.")
    times = [format_time(time) for time in result.times.astype("int64").tolist()]
    header, rows = _steps(result, times)
    if csv:
        from bridge.exports import write_forecast

        write_forecast(result, history, forecaster, csv)
    if plot:
        from bridge.web.forecast import forecast_page
        from bridge.web.pages import save_as

        save_as(forecast_page(result, history, header, rows), plot)
    written = {kind: str(path.absolute()) for kind, path in (("plot", plot), ("csv", csv)) if path}
    if as_json:
        print_json(
            {
                "model": result.model,
                "lookback": result.lookback,
                "last_close": result.last_close,
                "calibrated": calibrate,
                "times": times,
                "columns": result.columns,
                "mean": result.mean.tolist(),
                "levels": result.levels,
                "quantiles": result.quantiles.tolist(),
                **written,
            }
        )
        return
    read = f"{result.lookback} {history.timeframe} bars, up to {format_time(history.last_time)}"
    print_facts({"Model": result.model, "Read": read, "Last close": result.last_close})
    print()
    print_table(header, rows)
    if written:
        print(f"\nWrote {' and '.join(written.values())}")


def _steps(result: "Forecast", times: list[str]) -> tuple[list[str], list[tuple[str, ...]]]:
    price_decimals = max(2, _decimals(result.last_close))
    table = {}
    for name, values in zip(result.columns, result.mean.T, strict=True):
        decimals = _decimals(abs(values).max(), digits=3) if name in ("volume", "amount") else price_decimals
        table[f"mean {name}"] = [f"{value:.{decimals}f}" for value in values]
    for level in _SHOWN_LEVELS:
        table[f"close {level:.0%}"] = [f"{value:.{price_decimals}f}" for value in result.quantile(level)]
    return ["time", *table], list(zip(times, *table.values(), strict=True))


def _decimals(value: float, digits: int = _SHOWN_DIGITS) -> int:
    """Return the decimal places that show `digits` significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
