"""The `barcast` command. Each command imports its heavy libraries itself, so that the others start quickly."""

import atexit
import gc
import sys
from collections.abc import Callable, Iterable

import typer

from bridge.cli.backtest import backtest, demo
from bridge.cli.forecast import evaluate, forecast
from bridge.cli.machine import bench, verify
from bridge.cli.operate import dashboard, export, flatten, halt, resume, run, status
from bridge.cli.prepare import bars, doctor, expert, history, init
from bridge.cli.train import train
from core.errors import BarcastError

_COMMANDS: tuple[Callable[..., None], ...] = (
    *(demo, init, doctor, run, status, dashboard, halt, resume, flatten, export, history),
    *(bars, forecast, evaluate, backtest, train, verify, bench),
)
CRASH_STATUS = 70  # Python's own is 1, which the restart recipes take for a mistake in the settings
_BRIEF = ("status", "halt", "resume", "--help")


def _app_of(commands: Iterable[Callable[..., None]]) -> typer.Typer:
    made = typer.Typer(
        help="Trade on model forecasts in MetaTrader 5.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they print local variables, and one of those may be a password
    )
    for command in commands:
        made.command()(command)
    made.add_typer(expert, name="expert")
    return made


app = _app_of(_COMMANDS)


def main() -> None:
    asked = "".join(sys.argv[1:2])
    if asked in _BRIEF:
        # These are nearly all imports, which leave nothing for the collector to find, on the way or at the exit.
        gc.disable()
        atexit.register(gc.freeze)
    # Typer builds a validator for every option of every command that it is given.
    named = [command for command in _COMMANDS if command.__name__ == asked]
    try:
        (_app_of(named) if named else app)(prog_name="barcast")
    except BarcastError as error:
        print(f"barcast: {error}", file=sys.stderr)
        sys.exit(1)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(CRASH_STATUS)
