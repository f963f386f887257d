"""`barcast verify`: compare a Kronos checkpoint with the PyTorch reference."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import core
from bridge.cli.arguments import TokenizerOption
from bridge.cli.output import JsonFlag, print_json, print_table
from core.errors import BarcastError

if TYPE_CHECKING:
    from core.kronos.verification import Comparison


def verify(
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help="A Kronos: a name, a hub id or a folder.")],
    tokenizer: TokenizerOption = None,
    bars: Annotated[Path | None, typer.Option(metavar="FILE", help="Use these bars, not made-up ones.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare a Kronos with the PyTorch reference, stage by stage."""
    from core.kronos import Kronos

    history = None if bars is None else core.read_bars(bars)
    forecaster = core.load_model(model, tokenizer)
    if not isinstance(forecaster, Kronos):
        raise BarcastError(f"{forecaster.name} has no reference to compare with. Name a Kronos model.")

    from core.kronos import verification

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
