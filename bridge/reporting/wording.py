"""How alerts, the dashboard and the reports spell the same things."""

from enum import Enum

from bridge.home import Health
from core.market.clock import HOUR, MINUTE, ServerTime, format_time

CLOSING_ONLY = "Nothing opens, but the loss floors are watched and `barcast flatten` works."


class Money(Enum):
    """Whose money is at stake."""

    REPLAY = "Replay", "Past bars on a paper account. Nothing here is live."
    PAPER = "Paper", "No order reaches the broker."
    DEMO = "Demo account", "Real orders. The broker calls it a demo, as prop firms do too."
    REAL = "Real money", "Orders go to the broker."

    def __init__(self, label: str, meaning: str) -> None:
        self.label, self.meaning = label, meaning

    @classmethod
    def at_stake(cls, mode: str, health: Health) -> "Money":
        """A live account is taken for real until the broker has said otherwise."""
        if mode == "paper":
            return cls.PAPER
        return cls.DEMO if health.account_kind in ("demo", "contest") else cls.REAL


def format_minute(time: ServerTime) -> str:
    return format_time(time)[:-3]


def format_span(seconds: float) -> str:
    hours, minutes = divmod(max(int(seconds), 0) // MINUTE, HOUR // MINUTE)
    if hours >= 24:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{max(seconds, 0):.0f} s"


def format_last_look(health: Health, utc_now: float) -> str:
    """When the account was last seen, which a report of a lost terminal is much younger than."""
    if health.looked_utc:
        return f"{format_span(utc_now - health.looked_utc)} ago"
    return f"at {format_minute(health.server_time)}" if health.server_time else ""


def format_price(price: float) -> str:
    return f"{price:.8f}".rstrip("0").rstrip(".")


def format_holding(lots: float) -> str:
    return f"{'Long' if lots > 0 else 'Short'} {abs(lots):,.10g}" if lots else "Flat"
