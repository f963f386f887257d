"""Checks of the models on this machine: `barcast bench` times them, and `barcast verify` compares with PyTorch."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.console import (
    HorizonOption,
    JsonFlag,
    LookbackOption,
    PathsOption,
    TokenizerOption,
    print_facts,
    print_json,
    print_remarks,
    print_table,
)
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from core.models.options import ForecastOptions

if TYPE_CHECKING:
    from core import Forecaster
    from core.evaluation.speed import Machine, Timing
    from core.models.kronos.verification import Comparison


_USUAL_MODELS = ("hidformer", "kronos-nano", "kronos-small")
_MARKETS_TOGETHER = 28
_SECONDS_FOR_EACH = 1.0


@dataclass(frozen=True)
class _Row:
    model: str
    lookback: int
    horizon: int
    paths: int | None
    alone_ms: float
    together_ms: float  # for each market
    matrix_share: float | None  # together
    markets: int


def bench(
    names: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="M", help=f"May be repeated. [default: {', '.join(_USUAL_MODELS)}]"),
    ] = None,
    timeframe_name: Annotated[
        str, typer.Option("--timeframe", metavar="TF", help="It sets the default look-back and horizon.")
    ] = "H1",
    lookback: LookbackOption = None,
    horizon: HorizonOption = None,
    paths: PathsOption = ForecastOptions.paths,
    within: Annotated[
        float, typer.Option(min=0.01, max=3600, metavar="SECONDS", help="How long after a close a signal may come.")
    ] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Time the models on this machine. It says how many markets they can keep up with."""
    from config.markets import MAX_MARKETS
    from core.evaluation.speed import measure_machine, time_markets

    timeframe, options = Timeframe.parse(timeframe_name), ForecastOptions(lookback, horizon, paths=paths)
    timings = {}
    for name in names or _USUAL_MODELS:
        model = _load(name)
        print_remarks(f"Timing {name}.")
        alone = time_markets(model, timeframe, options, 1, _SECONDS_FOR_EACH)
        # A slow model is spared a batch that could never be in time.
        together = min(_MARKETS_TOGETHER, max(2, int(within / alone.seconds)))
        timings[name] = alone, time_markets(model, timeframe, options, together, _SECONDS_FOR_EACH)
    machine = measure_machine()  # last, since it leaves BLAS's threads spinning
    rows = [_row(name, *both, paths, within, machine) for name, both in timings.items()]
    if as_json:
        print_json({"machine": asdict(machine), "within_seconds": within, "rows": list(map(asdict, rows))})
        return
    print_facts(machine.facts)
    print()
    header = ("model", "look-back, horizon, paths", "ms alone", "ms among many", "of the matrix limit")
    print_table((*header, f"markets in {within:g} s"), map(_cells, rows))
    print(
        f"\nThe last column is how many markets get their forecast in time when their bars close together. It counts "
        f"only the model, so leave time for the terminal and the broker. One Barcast takes up to {MAX_MARKETS} markets."
    )


def _load(name: str) -> "Forecaster":
    from tempfile import TemporaryDirectory

    from core.evaluation.speed import write_stand_in
    from core.models.kronos.hub import MODELS, short_name

    if short_name(name) not in MODELS:
        return core.load_model(name)
    print_remarks(f"So that nothing is downloaded, {name} is timed with random weights of the same size.")
    with TemporaryDirectory(prefix="barcast-") as folder:
        write_stand_in(short_name(name), Path(folder))
        return core.load_model(folder)


def _row(name: str, alone: "Timing", together: "Timing", paths: int, within: float, machine: "Machine") -> _Row:
    each = together.seconds / together.markets
    return _Row(
        name,
        *alone.window,
        paths=paths if together.flops else None,
        alone_ms=1000 * alone.seconds,
        together_ms=1000 * each,
        matrix_share=together.matrix_share(machine),
        markets=max(1, int(within / each)) if alone.seconds <= within else 0,
    )


def _cells(row: _Row) -> list[str]:
    window = ", ".join(str(number) for number in (row.lookback, row.horizon, row.paths) if number)
    share = "" if row.matrix_share is None else f"{row.matrix_share:.0%}"
    return [row.model, window, f"{row.alone_ms:,.1f}", f"{row.together_ms:,.1f}", share, f"{row.markets:,}"]


def verify(
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help="A Kronos: a name, a hub id or a folder.")],
    tokenizer: TokenizerOption = None,
    bars: Annotated[Path | None, typer.Option(metavar="FILE", help="Use these bars, not made-up ones.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a Kronos model against its authors' PyTorch code."""
    from core.models.kronos import Kronos, verification

    history = None if bars is None else core.read_bars(bars)
    forecaster = core.load_model(model, tokenizer)
    if not isinstance(forecaster, Kronos):
        raise BarcastError(f"{forecaster.name} has no reference to compare with. Name a Kronos model.")

    comparisons = list(verification.verify(forecaster, history))
    failed = [comparison for comparison in comparisons if not comparison.passed]
    if as_json:
        print_json({"model": forecaster.name, "passed": not failed, "stages": list(map(_as_object, comparisons))})
    else:
        header = ["window: stage", "worst cell", "ours", "reference", "difference", "tolerance", "result"]
        print_table(header, map(_as_row, comparisons))
    if failed:
        raise BarcastError(
            f"{forecaster.name} differs from the reference, first at the stage {failed[0].stage} of the "
            f"{failed[0].case} window. Do not trade on this checkpoint; report it with this output."
        )
    if not as_json:
        print(f"\n{forecaster.name} agrees with the reference at every stage.")


def _as_object(comparison: "Comparison") -> dict[str, object]:
    fields = asdict(comparison) | {"passed": comparison.passed}
    return {key: None if isinstance(cell, float) and not math.isfinite(cell) else cell for key, cell in fields.items()}


def _as_row(comparison: "Comparison") -> list[str]:
    return [
        f"{comparison.case}: {comparison.stage}",
        str(list(comparison.cell)),
        f"{comparison.ours:.8g}",
        f"{comparison.reference:.8g}",
        f"{comparison.difference:.2g}",
        f"{comparison.tolerance:.2g}",
        "ok" if comparison.passed else "DIFFERS",
    ]
