"""`barcast history`."""

from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.arguments import ConfigArgument
from bridge.cli.output import JsonFlag, print_facts, print_json


def history(
    config: ConfigArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder. [default: history in the home]")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save each market's closed bars as a file. It adds to the bars saved before."""
    from dataclasses import asdict

    from bridge.live.history import save_history
    from bridge.live.setup import Setup

    setup = Setup.read(config)
    saved = save_history(setup, out or setup.home.folder / "history")
    if as_json:
        print_json({"files": [asdict(file) for file in saved]})
    else:
        print_facts({f.market: f.problem or f"{f.count:,} bars, {f.first} to {f.last}, in {f.path}" for f in saved})
    raise typer.Exit(1 if any(file.problem for file in saved) else 0)
