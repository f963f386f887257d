"""`barcast forecast`: one forecast from a bar file.

`barcast bars`: how a bar file reads.
"""

import math
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import (
    JsonFlag,
    ModelOption,
    TokenizerOption,
    html_file,
    print_facts,
    print_json,
    print_table,
    progress_bar,
)
from core.errors import BarcastError
from core.market.clock import format_time
from core.models.options import ForecastOptions

if TYPE_CHECKING:
    from core.forecaster import Forecaster
    from core.market.bars import Bars
    from core.models.forecast import Forecast


_NUMBERS = ("open", "high", "low", "close", "volume", "amount", "spread")
_MOST_NAMED = 10

_SHOWN_LEVELS = (0.1, 0.5, 0.9)
_SHOWN_DIGITS = 6
_DEFAULTS = ForecastOptions()


def bars(
    file: Annotated[Path, typer.Argument(help="A file of bars, gzipped or not.", metavar="FILE")],
    symbol: Annotated[str | None, typer.Option(help="Name the bars, or pick one of several symbols.")] = None,
    timeframe: Annotated[str | None, typer.Option(help="Such as H1, where the bars are too few to show it.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, where the dates do not show it.")] = None,
    decimal: Annotated[str | None, typer.Option(help='"." or ",", where the numbers do not show it.')] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how a bar file reads."""
    from core.barfile import inspect_bars
    from core.market.bars import suspect_bars

    reading = inspect_bars(file, symbol=symbol, timeframe=timeframe, date_order=date_order, decimal=decimal)
    found = reading.bars
    facts = {
        "symbol": found.symbol,
        "timeframe": str(found.timeframe),
        "count": len(found),
        "digits": found.digits,
        "order": reading.order,
        "skipped_rows": reading.skipped_rows,
        "duplicate_rows": reading.duplicate_rows,
    }
    ends = {"first": _bar(found, 0), "last": _bar(found, -1)}
    suspects = suspect_bars(found)
    if as_json:
        named = [{"time": format_time(bar.time), "cause": bar.cause} for bar in suspects]
        print_json(facts | ends | {"columns": reading.columns, "suspect_bars": named})
        return
    print_facts({label.replace("_", " ").capitalize(): _shown(value) for label, value in facts.items()})
    print()
    sources = reading.columns | {"time": " ".join(map(reading.columns.get, ("date", "clock"), ("", ""))).strip()}
    if found.amount is not None:
        sources.setdefault("amount", "(computed)")
    rows = [[name, sources.get(name), ends["first"][name], ends["last"][name]] for name in ("time", *_NUMBERS)]
    print_table(["", "Column", "First", "Last"], [list(map(_shown, row)) for row in rows])
    if suspects:
        print(f"\nSuspect bars: {len(suspects):,}. Check them against another source.")
        print(*suspects[:_MOST_NAMED], sep="\n")
        if len(suspects) > _MOST_NAMED:
            print("--json lists them all.")


def _bar(found: "Bars", at: int) -> dict[str, object]:
    columns = {name: getattr(found, name) for name in _NUMBERS}
    numbers = {name: None if column is None else float(column[at]) for name, column in columns.items()}
    return {"time": format_time(int(found.seconds[at])), **numbers}


def _shown(value: object) -> str:
    text = "-" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
    return "".join(filter(str.isprintable, text))  # names come from the file, and a terminal obeys control characters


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
