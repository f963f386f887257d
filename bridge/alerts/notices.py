"""One thing to tell."""

import re
from dataclasses import dataclass
from enum import StrEnum

from core.servertime import ServerTime

_LONGEST_LINE = 400
_ZERO_WIDTH = "\N{ZERO WIDTH SPACE}"


class Kind(StrEnum):
    HALT = "halt"
    RESUME = "resume"
    TROUBLE = "trouble"
    RECOVERY = "recovery"
    REJECTION = "rejection"
    START = "start"
    STOP = "stop"
    CRASH = "crash"
    SUMMARY = "summary"
    FILL = "fill"


@dataclass(frozen=True)
class Notice:
    kind: Kind
    time: ServerTime | None  # None until the broker's clock is known
    text: str

    @classmethod
    def of(cls, kind: Kind, time: ServerTime | None, *lines: str) -> "Notice":
        return cls(kind, time, "\n".join(map(_inert, lines)))


def _inert(line: str) -> str:
    """Keep a broker's text to one line. Apprise escapes markup, but some chats find mentions and links in any text."""
    line = " ".join("".join(sign if sign.isprintable() else " " for sign in line).split())
    line = re.sub(r"(?<=@)|(?<=\])(?=\()", _ZERO_WIDTH, line)
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."


def format_price(price: float) -> str:
    return f"{price:.8f}".rstrip("0").rstrip(".")
