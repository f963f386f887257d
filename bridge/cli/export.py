"""`barcast export`."""

from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.arguments import ConfigOrHomeArgument
from bridge.cli.output import JsonFlag, print_facts, print_json


def export(
    source: ConfigOrHomeArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go. They replace an earlier export.")],
    as_json: JsonFlag = False,
) -> None:
    """Write signals, trades and forecasts as CSV files. It reads an account, even while that runs, or a demo."""
    from bridge.exports import export_home
    from bridge.home import Home
    from bridge.live.setup import Setup

    counts = export_home(Home(source) if source.is_dir() else Setup.for_intervening(source).home, out)
    if as_json:
        files = [str((out / name).absolute()) for name in counts]
        print_json({Path(name).stem: count for name, count in counts.items()} | {"files": files})
    else:
        print_facts({str(out / name): f"{count:,} row{'s' * (count != 1)}" for name, count in counts.items()})
