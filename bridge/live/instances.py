"""Every Barcast that has run on an account from this PC, whatever it was called, and how to halt and resume it.

Each left a signal folder. From a home that has run, finding them needs neither the loop nor the terminal.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bridge.expert.envelope import read_fields, seal
from bridge.expert.heartbeats import last_mode, remove_halt, write_halt
from bridge.home import Control, Health, Home, is_locked
from bridge.setup import Setup
from bridge.terminal.protocol import Identity, TerminalLostError
from config.schema import Settings
from core.errors import BarcastError
from core.files import replace_file

if TYPE_CHECKING:
    from bridge.mt5 import Mt5Terminal


_OWNER = "bridge.owner"


@dataclass(frozen=True)
class Instance:
    folder: Path  # of its signals
    mode: str  # "" if that is not known
    home: Home | None = None
    settings_file: Path | None = None

    def __str__(self) -> str:
        return f'instance "{self.name}"' + (f" of {self.settings_file}" if self.settings_file else "")

    @property
    def name(self) -> str:
        return self.folder.name.partition("_")[2]

    @property
    def is_live(self) -> bool:
        return self.mode != "paper"

    @property
    def is_running(self) -> bool:
        return is_locked(self.folder)

    @property
    def is_in_use(self) -> bool:
        """Whether it runs, or its settings file would start it again."""
        if self.is_running:
            return True
        with suppress(BarcastError):
            return self.settings_file is not None and self.is_named_by(
                Setup.for_intervening(self.settings_file).settings
            )
        return False

    def is_named_by(self, settings: Settings) -> bool:
        return self.name == settings.instance and self.is_live == (settings.mode != "paper")

    def answers_to(self, setup: Setup) -> bool:
        """Whether `halt` and `flatten` with these settings mean it: by its name, or because they once started it."""
        return self.name == setup.settings.instance or self.settings_file == setup.path.resolve()


def register(folder: Path, mode: str, home: Home, settings_file: Path | None) -> None:
    fields = {"mode": mode, "home": home.folder.resolve(), "settings": settings_file.resolve() if settings_file else ""}
    with suppress(OSError):  # a full disk must not keep positions from being closed
        replace_file(folder / _OWNER, seal("owner", fields.items()), or_overwrite=True)


def instances_beside(signal_folder: Path) -> list[Instance]:
    """Return the instances on the same account, this one included if it has run."""
    login = signal_folder.name.partition("_")[0]
    return [_read(folder) for folder in sorted(signal_folder.parent.glob(f"{login}_*")) if folder.is_dir()]


def adopted(instances: Sequence[Instance], setup: Setup) -> list[Instance]:
    """Where a signal folder does not name its owner, these settings' home may know it as its own."""
    own = (Health.read(setup.home.health) or Health()).signal_folder
    return [
        replace(one, home=setup.home, settings_file=setup.path.resolve()) if one.folder == own and not one.home else one
        for one in instances
    ]


def instances_on(terminal: "Mt5Terminal") -> list[Instance]:
    return instances_beside(terminal.facts.common_files / "Barcast" / f"{terminal.facts.login}_")


def holdings(terminal: "Mt5Terminal", instances: Sequence[Instance]) -> dict[Instance, str]:
    """Return the symbols that the broker holds for each of `instances`, if any."""
    by_magic = {Identity(0, "", instance.name).magic: instance for instance in instances}
    if not by_magic:
        return {}
    if (reply := terminal.connection.call("positions_get")).value is None:
        raise TerminalLostError(f"The terminal did not answer positions_get ({reply.error}).")
    held = {magic: {one["symbol"] for one in reply.value if one["magic"] == magic} for magic in by_magic}
    return {by_magic[magic]: ", ".join(sorted(symbols)) for magic, symbols in held.items() if symbols}


def refuse_what_it_left_behind(
    terminal: "Mt5Terminal", settings: Settings, home: Home, settings_file: Path | None
) -> None:
    """Stop a start that would walk away from a position or a halt, under another name, mode or home."""
    for former in instances_on(terminal):
        is_this_files = settings_file is not None and former.settings_file == settings_file.resolve()
        if not (former.is_live and (is_this_files or former.name == settings.instance)):
            continue
        if former.is_named_by(settings):
            if former.home and former.home.folder != home.folder.resolve() and (why := former.home.halt):
                raise BarcastError(
                    f'Instance "{former.name}" last ran in {former.home.folder}, and is halted there: {why}. '
                    "Set `home` to that folder, or end the halt with `barcast resume`."
                )
            continue
        was = f'{former.settings_file or "Barcast"} last traded as instance "{former.name}" in {former.mode} mode'
        if former.is_running:
            raise BarcastError(f"{was}, which is still running. Stop it, or give each instance a file of its own.")
        if held := _last_held(former) if settings.mode == "paper" else holdings(terminal, [former]).get(former):
            raise BarcastError(
                f"{was}, which holds {held}. Put that instance and mode back, or run `barcast flatten {settings_file}`."
            )


def unmanaged_positions(terminal: "Mt5Terminal", settings: Settings) -> str:
    """Say which positions were opened by an instance that nothing runs or would start, or return ""."""
    others = [one for one in instances_on(terminal) if one.name != settings.instance]
    return " ".join(describe(one, held) for one, held in holdings(terminal, others).items() if not one.is_in_use)


def describe(unmanaged: Instance, held: str) -> str:
    return (
        f"Barcast opened {held} as {unmanaged}, and nothing manages it now. "
        f"Start live settings with `instance: {unmanaged.name}`, or run `barcast flatten` on them."
    )


def _last_held(instance: Instance) -> str:
    """On paper the terminal is not asked about positions, so go by the instance's own last report."""
    health = instance.home and Health.read(instance.home.health)
    return ", ".join(sorted({one.symbol for one in health.account.positions})) if health and health.account else ""


def _read(folder: Path) -> Instance:
    if not (owner := dict(read_fields("owner", folder / _OWNER) or [])):
        return Instance(folder, last_mode(folder))
    return Instance(
        folder, owner["mode"], Home(Path(owner["home"])), Path(file) if (file := owner["settings"]) else None
    )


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
