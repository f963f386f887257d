"""Who may see the page."""

import hashlib
import hmac
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from ipaddress import ip_address

from bridge.setup import Setup
from config.loader import locate
from config.monitoring import DASHBOARD_PASSWORD_VARIABLE, DashboardSettings
from core.errors import BarcastError

SHORTEST_PASSWORD = 12
GUESSES_FROM_ONE, GUESSES_FROM_ALL, GUESSING_SECONDS = 5, 50, 60

# Two, so that a paper and a live instance can run side by side, and a bookmark always means the same money.
_PAPER_PORT, _LIVE_PORT = 8421, 8422
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+?)\.?)(?::\d{1,5})?")


@dataclass(frozen=True)
class Access:
    address: str = "127.0.0.1"
    port: int = _PAPER_PORT
    names: tuple[str, ...] = ()
    password: str = field(default="", repr=False)

    @classmethod
    def read(cls, settings: DashboardSettings, mode: str) -> "Access":
        password = os.environ.get(DASHBOARD_PASSWORD_VARIABLE, "")
        if not password and not settings.is_private:
            raise BarcastError(
                f"Other machines could reach the dashboard at {', '.join(settings.names) or settings.address}, so it "
                f"needs a password. Put one in the environment variable {DASHBOARD_PASSWORD_VARIABLE}, or leave out "
                "`address` and `names`."
            )
        if 0 < len(password) < SHORTEST_PASSWORD:
            raise BarcastError(
                f"{DASHBOARD_PASSWORD_VARIABLE} is too short. Use {SHORTEST_PASSWORD} characters or more."
            )
        usual = _PAPER_PORT if mode == "paper" else _LIVE_PORT
        return cls(settings.address, usual if settings.port is None else settings.port, settings.names, password)

    def answers_to(self, host_header: str) -> bool:
        """A site can point a name of its own at this machine, to have its visitor's browser read the page.

        It cannot do that with an IP address. Any port will do, since a tunnel may end at another.
        """
        if not (parts := _HOST.fullmatch(host_header.lower())):
            return False
        host = parts[1] or parts[2]
        try:
            return ip_address(host).is_loopback or bool(self.password)
        except ValueError:
            return host in ("localhost", *self.names)


def access_for(setup: Setup) -> Access:
    try:
        return Access.read(setup.settings.dashboard, setup.settings.mode)
    except BarcastError as error:
        raise locate(setup.path, ("dashboard",), str(error)) from None


class Answer(Enum):
    RIGHT = auto()
    WRONG = auto()
    TOO_MANY = auto()


class PasswordCheck:
    """After too many wrong guesses it refuses the right one too, or guessing could go on."""

    def __init__(self, password: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._digest, self._clock = _digest(password), clock
        self._wrong: deque[tuple[float, str]] = deque()
        self._lock = threading.Lock()

    def judge(self, guess: str, client: str) -> Answer:
        with self._lock:
            now = self._clock()
            while self._wrong and now - self._wrong[0][0] >= GUESSING_SECONDS:
                self._wrong.popleft()
            if len(self._wrong) >= GUESSES_FROM_ALL or sum(who == client for _, who in self._wrong) >= GUESSES_FROM_ONE:
                return Answer.TOO_MANY
            if hmac.compare_digest(_digest(guess), self._digest):
                return Answer.RIGHT
            self._wrong.append((now, client))
            return Answer.WRONG


def _digest(password: str) -> bytes:
    """Of one length, so that the time of a comparison does not tell the password's."""
    return hashlib.sha256(password.encode(errors="surrogatepass")).digest()
