"""How alerts, the dashboard and the reports spell the same things."""

from core.servertime import HOUR, MINUTE, ServerTime, format_time


def format_minute(time: ServerTime) -> str:
    return format_time(time)[:-3]


def format_span(seconds: float) -> str:
    hours, minutes = divmod(max(int(seconds), 0) // MINUTE, HOUR // MINUTE)
    if hours >= 24:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{max(seconds, 0):.0f} s"


def format_holding(lots: float) -> str:
    return f"{'Long' if lots > 0 else 'Short'} {abs(lots):,.10g}" if lots else "Flat"
