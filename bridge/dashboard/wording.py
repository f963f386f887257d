"""How the page spells numbers and times."""

import re
from collections.abc import Callable

from markupsafe import Markup, escape

from bridge.journal.entries import EntryState
from bridge.wording import format_holding, format_minute
from core.charts import price_decimals
from core.servertime import format_time


def price(value: float) -> str:
    """A price that the broker was given or gave, with every digit that it has."""
    needed = len(f"{value:.8f}".rstrip("0").partition(".")[2])
    return _minus(f"{value:,.{max(needed, min(price_decimals(value), 5))}f}")


def with_commands(message: str) -> Markup:
    """Messages are written for a console, with commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def unfilled(entry: EntryState | None) -> str:
    """Why a decision to enter is no trade, or ""."""
    if entry is None or entry.status == "filled":
        return ""
    heading = {"waiting": "Waiting to enter", "unconfirmed": "Entry sent, not yet confirmed"}
    return heading.get(entry.status, f"Entry {entry.status}") + (
        f": {entry.why.removesuffix('.')}." if entry.why else "."
    )


def _minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


FILTERS: dict[str, Callable[..., str]] = {
    "money": lambda amount: _minus(f"{amount:z,.2f}"),
    "gain": lambda amount: _minus(f"{amount:+z,.2f}"),
    "share": lambda share, decimals=1: _minus(f"{share:z.{decimals}%}"),
    "change": lambda share, decimals=2: _minus(f"{share:+z.{decimals}%}"),
    "count": lambda count: f"{count:,}",
    "side": format_holding,
    "tone": lambda number: "up" if number > 0 else "down" if number < 0 else "flat",
    "near": lambda value: _minus(f"{value:,.{price_decimals(value)}f}"),
    "price": price,
    "unfilled": unfilled,
    "with_commands": with_commands,
    "minute": format_minute,
    "second": format_time,
}
