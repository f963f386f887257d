"""`halt` and `resume`, from another shell. In a home that has run, they need neither the loop nor the terminal."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bridge.control import Control
from bridge.home import Home
from bridge.live.health import Health
from bridge.live.instances import Instance, adopted, instances_beside, instances_on
from bridge.live.setup import Setup
from bridge.protocol.expert import remove_halt, write_halt
from core.errors import BarcastError


def halt(home: Home, *, flatten: bool = False) -> None:
    before = Control.read(home.control)
    control = replace(before, halted=True, flatten=flatten or before.flatten)
    # The loop would pass it on to the EA, but it may be dead or busy.
    folder = (Health.read(home.health) or Health()).signal_folder
    try:
        control.write(home.control)
    except BarcastError as error:
        if not Control.read(home.control).halted:
            raise BarcastError(f"NOT halted. {error} Stop Barcast, or turn Algo Trading off in the terminal.") from None
    finally:
        if folder and folder.is_dir():
            with suppress(BarcastError):  # a running loop tries again, and without one the EA opens nothing
                write_halt(folder, control)


def resume(home: Home, *, reset_peak: bool = False) -> None:
    Control(resumes=time.time_ns(), reset_peak=reset_peak).write(home.control)
    if (health := Health.read(home.health)) and health.signal_folder:
        remove_halt(health.signal_folder)


def instances_for(setup: Setup) -> list[Instance]:
    """Return the instances on these settings' account. Only the terminal can tell a home that has never run."""
    if (health := Health.read(setup.home.health)) and health.signal_folder:
        return adopted(instances_beside(health.signal_folder), setup)
    with setup.terminal(for_closing=True) as terminal:
        terminal.connect()
        return instances_on(terminal)


def out_of_reach(setup: Setup, instances: Sequence[Instance]) -> list[str]:
    """Name the instances that these settings mean, but whose home is not known."""
    return [
        f"NOT halted: {one} has its home elsewhere. Run `barcast halt` on its own settings file."
        for one in instances
        if one.answers_to(setup) and one.home is None and (one.is_running or one.mode in ("expert", "direct"))
    ]


def other_homes(setup: Setup, instances: Sequence[Instance]) -> list[Home]:
    """Return the homes that these settings also mean: that of the original of a copy, or of an earlier name."""
    meant = (one.home for one in instances if one.answers_to(setup) and (one.is_live or one.is_running))
    return [home for home in dict.fromkeys(meant) if home and home != setup.home]
