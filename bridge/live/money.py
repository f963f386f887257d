"""Whose money is at stake. The dashboard's header and the title of an alert both say it."""

from enum import Enum

from bridge.live.health import Health


class Money(Enum):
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
