"""`barcast halt`, `resume` and `flatten`."""

from contextlib import suppress
from typing import Annotated

import typer

from bridge.cli.arguments import ConfigArgument
from core.errors import BarcastError

ResetPeakFlag = Annotated[
    bool,
    typer.Option("--reset-peak", help="Measure a trailing drawdown from the present equity, as after a false price."),
]


def halt(config: ConfigArgument) -> None:
    """Open nothing more, until `resume`. Open positions are still managed and closed."""
    from bridge.live import intervention
    from bridge.live.setup import Setup

    setup = Setup.for_intervening(config)
    intervention.halt(setup.home)
    try:
        instances = intervention.instances_for(setup)
    except BarcastError as error:
        if not setup.home.is_running():
            raise BarcastError(
                f"A start in {setup.home.folder} will be halted, but Barcast has never run there, and the terminal "
                f"could not be asked where it does run. {error}"
            ) from None
        instances = []
    for home in (homes := intervention.other_homes(setup, instances)):
        intervention.halt(home)
        print(f"These settings also mean the Barcast in {home.folder}.")
    if missed := intervention.out_of_reach(setup, instances):
        raise BarcastError("\n".join(missed))
    trading = [one for one in instances if one.is_running and one.home not in (setup.home, *homes)]
    if trading and not any(home.is_running() for home in (setup.home, *homes)):
        print(f"Nothing runs from these settings. Not halted, and running: {', '.join(map(str, trading))}.")
    print(f"Halted: nothing will be opened, even after a restart. To trade again: barcast resume {config}")


def resume(config: ConfigArgument, reset_peak: ResetPeakFlag = False) -> None:
    """Trade again after a halt, a flatten or a loss floor."""
    from bridge.live import intervention
    from bridge.live.health import Health
    from bridge.live.setup import Setup

    setup = Setup.for_intervening(config)
    homes = [setup.home]
    with suppress(BarcastError):
        homes += intervention.other_homes(setup, intervention.instances_for(setup))
    for home in homes:
        intervention.resume(home, reset_peak=reset_peak)
        print(f"Resumed in {home.folder}." + " The highest equity is reset at the next look." * reset_peak)
        if (health := Health.read(home.health)) and health.account and not reset_peak:
            for name, level in health.floors.items():
                if health.account.equity <= level:
                    print(
                        f"Equity was last at or below the {name} floor of {level:,.2f}. While it is, that halts again."
                    )


def flatten(config: ConfigArgument) -> None:
    """Close every position that these settings opened, and halt. It works when `run` is not running too."""
    from bridge.live.flatten import flatten as close_everything
    from bridge.live.setup import Setup

    result = close_everything(Setup.for_intervening(config))
    for remark in result.remarks:
        print(remark)
    if result.failures:
        raise BarcastError("\n".join(["It closed what it could, but:", *result.failures]))
    print(f"Flat and halted. To trade again: barcast resume {config}")
