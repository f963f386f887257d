"""Getting ready to trade: `barcast init`, `doctor`, `expert install`, `history` and `bars`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.console import (
    ConfigArgument,
    JsonFlag,
    print_facts,
    print_json,
    print_table,
)
from core.errors import BarcastError
from core.market.clock import format_time

if TYPE_CHECKING:
    from core.market.bars import Bars

_NUMBERS = ("open", "high", "low", "close", "volume", "amount", "spread")
_MOST_NAMED = 10

TestAlertsFlag = Annotated[
    bool, typer.Option("--test-alerts", help="Send a test message to each service, and one heartbeat.")
]

expert = typer.Typer(name="expert", help="Set up the expert advisor.", no_args_is_help=True, rich_markup_mode=None)


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The folder to write the file in.")] = Path(),
    live: Annotated[bool, typer.Option("--live", help="Make a live.yaml from that folder's paper.yaml.")] = False,
    commission: Annotated[
        float | None, typer.Option(min=0, help="With --live: your broker's commission for a lot, each way.")
    ] = None,
) -> None:
    """Write a settings file to edit. It is paper.yaml, or with --live a live.yaml."""
    from config.derive import derive_live, markets_moved_to_edge
    from config.loader import PRESETS, load_settings

    paper = folder / "paper.yaml"
    if not live:
        if commission is not None:
            raise BarcastError("--commission goes with --live. For paper, set commission_per_lot in the file.")
        _write_new(paper, (PRESETS / "paper.yaml").read_text(encoding="utf-8"))
        print(f"Wrote {paper}. List your markets in it, then check it with: barcast doctor {paper}")
        return
    if not paper.exists():
        raise BarcastError(f"There is no {paper} to derive from. Run `barcast init` and trade on paper first.")
    path = folder / "live.yaml"
    _write_new(path, derive_live(paper, commission))
    print(f"Wrote {path}. It needs the account's login and server, and your broker's commission.")
    if moved := markets_moved_to_edge(load_settings(paper)):
        print(
            f"The strategy of {', '.join(map(str, moved))} is now `edge`, not `follow`. `follow` trades in the "
            "direction that the model predicts, even if it has never been shown to be right. `edge` opens nothing "
            "until the model has shown that it can predict direction, which may be never. To trade anyway, write "
            "`follow` in the file."
        )
    print(f"Fill in the blank settings and read the risk limits. Then check the file with: barcast doctor {path}")


def _write_new(path: Path, text: str) -> None:
    if path.exists():
        raise BarcastError(f"{path} exists already. Move it aside, or give another folder.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BarcastError(f"Cannot write {path}: {error.strerror}.") from None


def doctor(config: ConfigArgument, test_alerts: TestAlertsFlag = False, as_json: JsonFlag = False) -> None:
    """Check all that `run` needs, and say how to fix what fails."""
    from dataclasses import asdict

    from bridge.live.doctor import examine

    checks = []
    for check in examine(config, test_alerts=test_alerts):
        checks.append(check)
        if not as_json:
            print(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}", flush=True)
    failed = sum(not check.ok for check in checks)
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(check) for check in checks]})
    else:
        print(f"\nChecks that failed: {failed}." if failed else f"\nAll is well. Start with: barcast run {config}")
    raise typer.Exit(1 if failed else 0)


@expert.command()
def install(
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The terminal's data folder, or its MQL5 folder.")
    ] = None,
) -> None:
    """Copy the expert advisor into the terminal, and compile it."""
    from bridge.expert import EXPERT_VERSION
    from bridge.expert.install import BY_HAND, SOURCE, compile_expert, copy_sources, mql5_folder

    mql5 = mql5_folder(to)
    copy_sources(mql5)
    print(f"Copied version {EXPERT_VERSION} of the EA to {mql5 / SOURCE}, and its include files beside the others.")
    print("Compiled it." if compile_expert(mql5) else f"It is not compiled, as no MetaEditor can run here. {BY_HAND}")
    print("Then refresh Expert Advisors in the Navigator, drag Barcast onto one chart, and turn Algo Trading on.")


def history(
    config: ConfigArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder. [default: history in the home]")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save each market's closed bars from the terminal. They add to those saved before."""
    from dataclasses import asdict

    from bridge.live.history import save_history
    from bridge.setup import Setup

    setup = Setup.read(config)
    saved = save_history(setup, out or setup.home.folder / "history")
    if as_json:
        print_json({"files": [asdict(file) for file in saved]})
    else:
        print_facts({f.market: f.problem or f"{f.count:,} bars, {f.first} to {f.last}, in {f.path}" for f in saved})
    raise typer.Exit(1 if any(file.problem for file in saved) else 0)


def bars(
    file: Annotated[Path, typer.Argument(help="A file of bars, gzipped or not.", metavar="FILE")],
    symbol: Annotated[str | None, typer.Option(help="Name the bars, or pick one of several symbols.")] = None,
    timeframe: Annotated[str | None, typer.Option(help="Such as H1, where the bars are too few to show it.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, where the dates do not show it.")] = None,
    decimal: Annotated[str | None, typer.Option(help='"." or ",", where the numbers do not show it.')] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how a bar file is read, and name its suspect bars."""
    from core.barfile import inspect_bars
    from core.market.bars import suspect_bars

    reading = inspect_bars(file, symbol=symbol, timeframe=timeframe, date_order=date_order, decimal=decimal)
    found = reading.bars
    facts = {
        "symbol": found.symbol,
        "timeframe": str(found.timeframe),
        "count": len(found),
        "digits": found.digits,
        "order": reading.order,
        "skipped_rows": reading.skipped_rows,
        "duplicate_rows": reading.duplicate_rows,
    }
    ends = {"first": _bar(found, 0), "last": _bar(found, -1)}
    suspects = suspect_bars(found)
    if as_json:
        named = [{"time": format_time(bar.time), "cause": bar.cause} for bar in suspects]
        print_json(facts | ends | {"columns": reading.columns, "suspect_bars": named})
        return
    print_facts({label.replace("_", " ").capitalize(): _shown(value) for label, value in facts.items()})
    print()
    sources = reading.columns | {"time": " ".join(map(reading.columns.get, ("date", "clock"), ("", ""))).strip()}
    if found.amount is not None:
        sources.setdefault("amount", "(computed)")
    rows = [[name, sources.get(name), ends["first"][name], ends["last"][name]] for name in ("time", *_NUMBERS)]
    print_table(["", "Column", "First", "Last"], [list(map(_shown, row)) for row in rows])
    if suspects:
        print(f"\nSuspect bars: {len(suspects):,}. Check them against another source.")
        print(*suspects[:_MOST_NAMED], sep="\n")
        if len(suspects) > _MOST_NAMED:
            print("--json lists them all.")


def _bar(found: "Bars", at: int) -> dict[str, object]:
    columns = {name: getattr(found, name) for name in _NUMBERS}
    numbers = {name: None if column is None else float(column[at]) for name, column in columns.items()}
    return {"time": format_time(int(found.seconds[at])), **numbers}


def _shown(value: object) -> str:
    text = "-" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
    return "".join(filter(str.isprintable, text))  # names come from the file, and a terminal obeys control characters
