"""`barcast status`."""

from typing import TYPE_CHECKING

from bridge.cli.arguments import ConfigArgument
from bridge.cli.output import JsonFlag, print_facts, print_json, print_table
from bridge.wording import format_span

if TYPE_CHECKING:
    from bridge.live.status import Status


def status(config: ConfigArgument, as_json: JsonFlag = False) -> None:
    """Show whether it runs, what it holds and what it last decided."""
    from dataclasses import asdict

    from bridge.live.setup import Setup
    from bridge.live.status import read_status

    setup = Setup.read(config)
    found = read_status(setup.home, setup.settings.mode, setup.settings.markets)
    if as_json:
        print_json(asdict(found))
    else:
        _print(found)


def _print(found: "Status") -> None:
    facts = {"Barcast": "running" if found.running else "NOT RUNNING", "Mode": found.mode}
    if found.problem:
        facts["Not trading"] = found.problem
    if found.halt:
        facts["HALTED"] = f"{found.halt}. `barcast resume` ends it."
    if found.expert:
        facts["EA"] = found.expert
    if found.terminal:
        facts["Terminal"] = f"{found.terminal}, clock {found.clock}"
    if found.equity is not None:
        facts["Equity"] = f"{found.equity:,.2f} {found.currency} (balance {found.balance:,.2f}) at {found.server_time}"
        if found.age_seconds is not None:
            facts["Equity"] += f", {format_span(found.age_seconds)} ago"
    elif not found.running:
        facts["Barcast"] += " from this file's home, and it has not looked at the account from there"
    facts |= {f"Floor ({name})": f"{level:,.2f}" for name, level in found.floors.items()}
    print_facts(facts | {subject: why for subject, why in found.troubles.items() if why != found.expert})
    if found.positions:
        print()
        rows = [(p.symbol, f"{p.lots:+g}", f"{p.open_price}", f"{p.stop}", p.open_time) for p in found.positions]
        print_table(("Position", "Lots", "Entry", "Stop", "Since"), rows)
    print()
    print_facts(
        {m.market: f"{m.bar_time}  {m.reason}" if m.bar_time else m.reason or "no signal yet" for m in found.markets}
    )
    if found.events:
        print("\nLatest events", *found.events, sep="\n")
