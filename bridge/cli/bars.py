"""`barcast bars`: how a bar file reads."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.output import JsonFlag, print_facts, print_json, print_table
from core.servertime import format_time

if TYPE_CHECKING:
    from core.bars import Bars

_NUMBERS = ("open", "high", "low", "close", "volume", "amount", "spread")
_MOST_NAMED = 10


def bars(
    file: Annotated[Path, typer.Argument(help="A file of bars, gzipped or not.", metavar="FILE")],
    symbol: Annotated[str | None, typer.Option(help="Name the bars, or pick one of several symbols.")] = None,
    timeframe: Annotated[str | None, typer.Option(help="Such as H1, where the bars are too few to show it.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, where the dates do not show it.")] = None,
    decimal: Annotated[str | None, typer.Option(help='"." or ",", where the numbers do not show it.')] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how a bar file reads."""
    from core.barfile import inspect_bars
    from core.bars import suspect_bars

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
