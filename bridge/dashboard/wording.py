"""How the page spells numbers and times."""

import re
from collections.abc import Callable

from markupsafe import Markup, escape

from core.charts import price_decimals
from core.servertime import DAY, HOUR, MINUTE, ServerTime, format_time


def price(value: float) -> str:
    """A price that the broker was given or gave, with every digit that it has."""
    needed = len(f"{value:.8f}".rstrip("0").partition(".")[2])
    return _minus(f"{value:,.{max(needed, min(price_decimals(value), 5))}f}")


def duration(seconds: float) -> str:
    for unit, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= 2 * unit:
            return f"{seconds // unit:,.0f} {name}"
    return f"{max(seconds, 0):.0f} s"


def minute(time: ServerTime) -> str:
    return format_time(time)[:-3]


def with_commands(message: str) -> Markup:
    """Messages are written for a console, with commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def _minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


FILTERS: dict[str, Callable[..., str]] = {
    "money": lambda amount: _minus(f"{amount:z,.2f}"),
    "gain": lambda amount: _minus(f"{amount:+z,.2f}"),
    "share": lambda share, decimals=1: _minus(f"{share:z.{decimals}%}"),
    "change": lambda share, decimals=2: _minus(f"{share:+z.{decimals}%}"),
    "count": lambda count: f"{count:,}",
    "side": lambda lots: f"{'Long' if lots > 0 else 'Short'} {abs(lots):,.10g}" if lots else "Flat",
    "tone": lambda number: "up" if number > 0 else "down" if number < 0 else "flat",
    "near": lambda value: _minus(f"{value:,.{price_decimals(value)}f}"),
    "price": price,
    "with_commands": with_commands,
    "minute": minute,
    "second": format_time,
}
