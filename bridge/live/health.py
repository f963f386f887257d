"""What a running Barcast says about itself. It lies beside the journal, so that it can tell of a broken one."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from bridge.protocol.envelope import replace_file
from core.servertime import ServerTime
from strategies.account import Account

STUCK_SECONDS = 180  # without a report. It is longer than a slow terminal start.
STARTING = "it is starting"


@dataclass
class Health:
    version: int = 1
    written_utc: float = 0.0  # by the PC's clock, which `status` shares
    problem: str = ""  # what stops all trading
    is_waiting: bool = False  # the problem is only that the terminal is not ready yet
    troubles: dict[str, str] = field(default_factory=dict)  # what stops one market
    stale: dict[str, str] = field(default_factory=dict)  # the markets whose prices have stopped
    warming_up: dict[str, int] = field(default_factory=dict)  # the past forecasts that each market has left
    latch: str = ""  # the floor that was reached
    resumes: int = 0  # the last resume that was seen
    floors: dict[str, float] = field(default_factory=dict)
    signal_folder: Path | None = None
    terminal: str = ""
    account_kind: str = ""  # demo, contest or real, as the broker reports it
    clock: str = ""
    currency: str = ""
    server_time: ServerTime | None = None  # of the last look at the account
    looked_utc: float = 0.0  # the same moment by the PC's clock. Every figure here is that old.
    account: Account | None = None
    mode: str = ""  # in which that look was taken
    settings_file: Path | None = None
    is_new: bool = False  # nothing has been journalled in this home yet
    is_closing_only: bool = False  # despite the problem, the floors are watched and `flatten` is obeyed
    has_unjournalled_order: bool = False  # a close may be on its way that the journal does not know of

    def at_start(self, utc_now: float) -> "Health":
        """Return what a new process may say before its first look: the last figures, and nothing about now."""
        return replace(
            self,
            written_utc=utc_now,
            problem=STARTING,
            is_waiting=True,
            troubles={},
            stale={},
            warming_up={},
            is_closing_only=False,
        )

    def write(self, path: Path) -> None:
        # If even this fails, the report grows old, and `status` says why.
        with suppress(OSError):
            replace_file(path, _ADAPTER.dump_json(self), or_overwrite=True)

    @staticmethod
    def carried_on(path: Path) -> "Health":
        """Return the report that a starting process goes on from."""
        return Health.read(path) or Health(is_new=not path.exists())

    @staticmethod
    def read(path: Path) -> "Health | None":
        with suppress(OSError, ValidationError):
            return _ADAPTER.validate_json(path.read_bytes())
        return None


_ADAPTER = TypeAdapter(Health)
