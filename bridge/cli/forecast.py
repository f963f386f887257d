"""`barcast forecast`: one forecast from a bar file."""

import math
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.arguments import ModelOption, TokenizerOption
from bridge.cli.output import JsonFlag, print_facts, print_json, print_table, progress_bar
from bridge.cli.reports import html_file
from core.errors import BarcastError
from core.options import ForecastOptions
from core.servertime import format_time

if TYPE_CHECKING:
    from core.bars import Bars
    from core.forecast import Forecast
    from core.forecaster import Forecaster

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
    raw: Annotated[bool, typer.Option("--raw", help="The model's own output, as in the reference.")] = False,
    calibrate: Annotated[
        bool | None,
        typer.Option(
            help="By default past forecasts correct it: 100, or fewer for a heavy model. --calibrate always takes 100, "
            "as `run` does. --no-calibrate gives the model's own view at once.",
            show_default=False,
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", callback=html_file, help="Also draw it, as an .html page.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it as CSV.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Forecast the bars that follow a bar file, calibrated by how the model's past forecasts came out."""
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
    bands = "the model's own and not calibrated, so 10% to 90% need not hold 80% of the closes"
    if result.own:
        bands = f"`close` is calibrated by {learned_from} past forecasts; `own` is the model's own view"
        if not learned_from:
            bands = "`close` is a random walk's, with no past forecast to calibrate by; `own` is the model's own view"
    print_facts({"Model": result.model, "Read": read, "Last close": result.last_close, "Bands": bands})
    print()
    print_table(header, rows)
    if written:
        print(f"\nWrote {' and '.join(written.values())}")


def _calibrated(model: "Forecaster", bars: "Bars", options: ForecastOptions, quick: bool) -> tuple["Forecast", int]:
    """Return also how many past forecasts corrected it."""
    from core.calibration import calibrated_forecast

    learned_from = 0
    with progress_bar("Calibrating", 1) if sys.stderr.isatty() else nullcontext() as advance:

        def on_progress(done: int, total: int) -> None:
            nonlocal learned_from
            learned_from = done
            if advance:
                advance(done, "--no-calibrate skips this", total)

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
