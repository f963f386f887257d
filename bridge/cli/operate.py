"""Trading, and watching or stopping it: `barcast run`, `status`, `halt`, `resume`, `flatten`, `dashboard`, `export`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.background import take_lowest_priority
from bridge.cli.console import ConfigArgument, JsonFlag, print_facts, print_json, print_table
from core.errors import BarcastError

if TYPE_CHECKING:
    from bridge.reporting.status import StatusReport

ConfigOrHomeArgument = Annotated[
    Path, typer.Argument(metavar="CONFIG|DIR", help="A settings file, or the folder of `barcast demo --home DIR`.")
]
ResetPeakFlag = Annotated[
    bool,
    typer.Option("--reset-peak", help="Restart the trailing drawdown from the present equity, as after a bad tick."),
]


def run(config: ConfigArgument) -> None:
    """Forecast and trade at each bar close, until Ctrl-C."""
    import logging
    from contextlib import closing

    from bridge.live.runner import Runner
    from bridge.live.schedule import Scheduler, start_logging
    from bridge.reporting.alerts.watcher import alerting
    from bridge.reporting.dashboard.process import serving
    from bridge.setup import Setup
    from bridge.terminal.protocol import SystemStopwatch

    setup, log = Setup.read(config), logging.getLogger(__name__)
    with setup.home.running():
        start_logging(setup.home.log)
        try:
            models = setup.load_models()
            with (
                serving(setup),
                alerting(setup),
                setup.terminal() as terminal,
                closing(Runner(setup.settings, models, terminal, setup.home, SystemStopwatch(), setup.path)) as runner,
            ):
                schedule = Scheduler(runner, setup.settings.poll_seconds)
                schedule.stop_on_signals()
                schedule.run()
        except BarcastError as error:
            log.error("Cannot start: %s", error)
            raise SystemExit(1) from None
        log.info("Stopped. Open positions keep their stop-losses, and the next start carries on from here.")


def status(config: ConfigArgument, as_json: JsonFlag = False) -> None:
    """Show if Barcast runs, its positions and its last decisions."""
    from dataclasses import asdict

    from bridge.reporting.status import read_status
    from bridge.setup import Setup

    setup = Setup.read(config)
    found = read_status(setup.home, setup.settings.mode, setup.settings.markets)
    if as_json:
        print_json(asdict(found))
    else:
        _print_status(found)


def _print_status(found: "StatusReport") -> None:
    from bridge.reporting.wording import format_span

    facts = {"Barcast": "running" if found.running else "NOT RUNNING", "Mode": found.mode}
    if found.problem:
        facts["Not trading"] = found.problem
    if found.halt:
        facts["HALTED"] = f"{found.halt}. To trade again, run `barcast resume`."
    if found.expert:
        facts["EA"] = found.expert
    if found.terminal:
        facts["Terminal"] = f"{found.terminal}, clock {found.clock}"
    if found.equity is not None:
        facts["Equity"] = f"{found.equity:,.2f} {found.currency} (balance {found.balance:,.2f}) at {found.server_time}"
        if found.age_seconds is not None:
            facts["Equity"] += f", {format_span(found.age_seconds)} ago"
    elif not found.running:
        facts["Barcast"] += " with these settings, and it has not yet read the account with them"
    facts |= {f"Equity floor ({name})": f"{level:,.2f}" for name, level in found.floors.items()}
    print_facts(facts | {subject: why for subject, why in found.troubles.items() if why != found.expert})
    if found.positions:
        print()
        rows = [(p.symbol, f"{p.lots:+g}", f"{p.open_price}", f"{p.stop}", p.open_time) for p in found.positions]
        print_table(("Position", "Lots", "Entry", "Stop-loss", "Since"), rows)
    print()
    print_facts(
        {m.market: f"{m.bar_time}  {m.reason}" if m.bar_time else m.reason or "no signal yet" for m in found.markets}
    )
    if found.events:
        print("\nLatest events", *found.events, sep="\n")


def halt(config: ConfigArgument) -> None:
    """Stop opening positions, until `resume`. Open ones are still managed and closed."""
    from bridge.live import instances
    from bridge.setup import Setup

    setup = Setup.for_intervening(config)
    instances.halt(setup.home)
    try:
        found = instances.instances_for(setup)
    except BarcastError as error:
        if not setup.home.is_running():
            raise BarcastError(
                f"A start in {setup.home.folder} will be halted, but Barcast has never run there, and the terminal "
                f"could not be asked where it does run. {error}"
            ) from None
        found = []
    for home in (homes := instances.other_homes(setup, found)):
        instances.halt(home)
        print(f"Also halted the Barcast in {home.folder}, which these settings refer to as well.")
    if missed := instances.out_of_reach(setup, found):
        raise BarcastError("\n".join(missed))
    trading = [one for one in found if one.is_running and one.home not in (setup.home, *homes)]
    if trading and not any(home.is_running() for home in (setup.home, *homes)):
        print(f"Nothing runs with these settings. These are running, and NOT halted: {', '.join(map(str, trading))}.")
    print(f"Halted: nothing will be opened, even after a restart. To trade again: barcast resume {config}")


def resume(config: ConfigArgument, reset_peak: ResetPeakFlag = False) -> None:
    """Trade again after a halt, a flatten or a loss limit. The limits are the daily loss and the drawdown."""
    from bridge.home import Health
    from bridge.live import instances
    from bridge.setup import Setup

    setup = Setup.for_intervening(config)
    homes = [setup.home]
    with suppress(BarcastError):
        homes += instances.other_homes(setup, instances.instances_for(setup))
    for home in homes:
        instances.resume(home, reset_peak=reset_peak)
        print(f"Resumed in {home.folder}." + " The equity peak is reset at the next poll." * reset_peak)
        if (health := Health.read(home.health)) and health.account and not reset_peak:
            for name, level in health.floors.items():
                if health.account.equity <= level:
                    print(f"Equity was last at or below the {name} floor of {level:,.2f}. If still so, it halts again.")


def flatten(config: ConfigArgument) -> None:
    """Close every position that these settings opened, and halt. It works without `run` too."""
    from bridge.live.flatten import flatten as close_everything
    from bridge.setup import Setup

    result = close_everything(Setup.for_intervening(config))
    for remark in result.remarks:
        print(remark)
    if result.failures:
        raise BarcastError("\n".join(["Barcast closed what it could, but:", *result.failures]))
    print(f"Flat and halted. To trade again: barcast resume {config}")


def dashboard(
    source: ConfigOrHomeArgument,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="0 picks a free port. [default: 8421 on paper, else 8422]"),
    ] = None,
) -> None:
    """Show the account on a live web page, until Ctrl-C. The page cannot trade."""
    take_lowest_priority()

    from dataclasses import replace

    from threadpoolctl import threadpool_limits

    from bridge.reporting.dashboard.access import Access, access_for
    from bridge.reporting.dashboard.app import serve
    from bridge.reporting.dashboard.process import SERVING
    from bridge.reporting.dashboard.subject import Subject
    from bridge.setup import Setup
    from config.monitoring import DashboardSettings

    if source.is_dir():
        subject, access = Subject.of_replay(source), Access.read(DashboardSettings(), "paper")
    else:
        setup = Setup.read(source)
        subject, access = Subject.of_instance(setup), access_for(setup)
    threadpool_limits(1)  # the other cores may be forecasting
    serve(subject, access if port is None else replace(access, port=port), lambda url: print(SERVING, url, flush=True))


def export(
    source: ConfigOrHomeArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go. They replace an earlier export.")],
    as_json: JsonFlag = False,
) -> None:
    """Write signals, trades and forecasts as CSV files. It reads a demo, or an account even while that trades."""
    from bridge.home import Home
    from bridge.reporting.sheets import export_home
    from bridge.setup import Setup

    counts = export_home(Home(source) if source.is_dir() else Setup.for_intervening(source).home, out)
    if as_json:
        files = [str((out / name).absolute()) for name in counts]
        print_json({Path(name).stem: count for name, count in counts.items()} | {"files": files})
    else:
        print_facts({str(out / name): f"{count:,} row{'s' * (count != 1)}" for name, count in counts.items()})
