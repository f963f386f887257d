"""The `barcast` command. Each command imports its heavy libraries itself, so that the others start quickly."""

import sys

import typer

from bridge.cli.backtest import backtest
from bridge.cli.bars import bars
from bridge.cli.bench import bench
from bridge.cli.dashboard import dashboard
from bridge.cli.demo import demo
from bridge.cli.doctor import doctor
from bridge.cli.evaluate import evaluate
from bridge.cli.expert import expert
from bridge.cli.export import export
from bridge.cli.forecast import forecast
from bridge.cli.history import history
from bridge.cli.init import init
from bridge.cli.intervene import flatten, halt, resume
from bridge.cli.run import run
from bridge.cli.status import status
from bridge.cli.train import train
from bridge.cli.verify import verify
from core.errors import BarcastError

app = typer.Typer(
    help="Trade on model forecasts in MetaTrader 5.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, and one of those may be a password
)
for command in (
    demo,
    init,
    doctor,
    run,
    status,
    dashboard,
    halt,
    resume,
    flatten,
    export,
    history,
    bars,
    forecast,
    evaluate,
    backtest,
    train,
    verify,
    bench,
):
    app.command()(command)
app.add_typer(expert, name="expert")


def main() -> None:
    try:
        app(prog_name="barcast")
    except BarcastError as error:
        print(f"barcast: {error}", file=sys.stderr)
        sys.exit(1)
