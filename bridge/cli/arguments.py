"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The settings file, such as paper.yaml.")]
ConfigOrHomeArgument = Annotated[
    Path, typer.Argument(metavar="CONFIG|DIR", help="A settings file, or the home of `barcast demo --home DIR`.")
]
DATE_FORMATS = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y.%m.%d", "%Y.%m.%d %H:%M", "%Y/%m/%d"]
ClusterOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
ModelOption = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="hidformer, kronos-nano, -mini, -small or -base, blend, random-walk, garch, a hub id or a folder.",
    ),
]
TokenizerOption = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        metavar="TOKENIZER",
        help="For a Kronos that brings none: kronos-tokenizer-base, kronos-tokenizer-2k, a hub id or a folder.",
    ),
]
