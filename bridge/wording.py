"""How alerts, the dashboard and the reports spell the same things."""

from typing import TYPE_CHECKING

from core.servertime import HOUR, MINUTE, ServerTime, format_time

if TYPE_CHECKING:
    from bridge.live.health import Health

CLOSING_ONLY = "Nothing opens, but the loss floors are watched and `barcast flatten` works."


def format_minute(time: ServerTime) -> str:
    return format_time(time)[:-3]


def format_span(seconds: float) -> str:
    hours, minutes = divmod(max(int(seconds), 0) // MINUTE, HOUR // MINUTE)
    if hours >= 24:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{max(seconds, 0):.0f} s"


def format_last_look(health: "Health", utc_now: float) -> str:
    """When the account was last seen, which a report of a lost terminal is much younger than."""
    if health.looked_utc:
        return f"{format_span(utc_now - health.looked_utc)} ago"
    return f"at {format_minute(health.server_time)}" if health.server_time else ""


def format_holding(lots: float) -> str:
    return f"{'Long' if lots > 0 else 'Short'} {abs(lots):,.10g}" if lots else "Flat"
