"""An instance's home folder, with the two files through which other processes steer and watch it.

The control file holds the user's halt, and the health report what the loop last saw. Both lie beside the journal, so
that they work when that is broken.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from bridge.journal.database import damage
from core.errors import BarcastError
from core.files import replace_file
from core.market.clock import ServerTime
from strategies.account import Account

STUCK_SECONDS = 180  # without a report. It is longer than a slow terminal start.
STARTING = "it is starting"

_TURN_SECONDS = 5
_PROBE_BYTES = 8192  # NTFS keeps a smaller file inside its own table


@dataclass(frozen=True)
class Control:
    version: int = 1
    halted: bool = False  # reduce only
    flatten: bool = False
    resumes: int = 0  # a change clears a floor's latch
    reset_peak: bool = False  # with that change, the highest equity becomes the present one

    @property
    def reason(self) -> str:
        return "flattened by the user" if self.flatten else "halted by the user" if self.halted else ""

    @staticmethod
    def read(path: Path) -> "Control":
        try:
            return _CONTROL.validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return Control()
        except (OSError, ValidationError):
            return Control(halted=True, resumes=-1)

    def write(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, _CONTROL.dump_json(self), durable=True, or_overwrite=True)
        except OSError as error:
            if self.halted:
                with suppress(OSError):
                    path.touch()  # an empty file needs no space, and reads as a halt
            raise BarcastError(f"Cannot write {path}: {error.strerror}.") from None


_CONTROL = TypeAdapter(Control)


@dataclass
class Health:
    version: int = 1
    written_utc: float = 0.0  # by the PC's clock, which `status` shares
    problem: str = ""  # what stops all trading
    is_waiting: bool = False  # the problem is only that the terminal is not ready yet
    troubles: dict[str, str] = field(default_factory=dict)  # what stops one market
    halting_troubles: tuple[str, ...] = ()  # the subjects of those that amount to a halt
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
            halting_troubles=(),
            stale={},
            warming_up={},
            is_closing_only=False,
        )

    def write(self, path: Path) -> None:
        # If even this fails, the report grows old, and `status` says why.
        with suppress(OSError):
            replace_file(path, _HEALTH.dump_json(self), or_overwrite=True)

    @staticmethod
    def carried_on(path: Path) -> "Health":
        """Return the report that a starting process goes on from."""
        return Health.read(path) or Health(is_new=not path.exists())

    @staticmethod
    def read(path: Path) -> "Health | None":
        with suppress(OSError, ValidationError):
            return _HEALTH.validate_json(path.read_bytes())
        return None


_HEALTH = TypeAdapter(Health)


class InUseError(BarcastError):
    """Another process holds the lock."""


@dataclass(frozen=True)
class Home:
    folder: Path

    @property
    def journal(self) -> Path:
        return self.folder / "journal.sqlite"

    @property
    def log(self) -> Path:
        return self.folder / "barcast.log"

    @property
    def health(self) -> Path:
        return self.folder / "health.json"

    @property
    def control(self) -> Path:
        return self.folder / "control.json"

    @property
    def alerts(self) -> Path:
        return self.folder / "alerts.json"

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def _presence(self) -> Path:
        return self.folder / "presence.lock"

    @property
    def halt(self) -> str:
        """Why nothing may be opened until the user resumes, or "". The loop may not have seen the user's own yet."""
        control, health = Control.read(self.control), Health.read(self.health) or Health()
        return control.reason or ("" if control.resumes != health.resumes else health.latch)

    def check_journal_is_there(self, health: Health) -> None:
        """A new journal in an old home would forget its floors and its orders."""
        if not health.is_new and not (self.journal.exists() and self.journal.stat().st_size):
            raise damage(self.journal, "it is empty or missing, though Barcast has run in this home")

    def locked(self) -> AbstractContextManager[None]:
        """Be the only process that trades from this home."""
        return exclusively(self.folder, "Stop it, or use another home.")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lock the home for the live loop, and let `is_running` tell of it.

        A look at a lock takes it for a moment, and a viewer that was paused in that moment would keep the loop from
        starting. So viewers look at a second lock, which the loop never waits for.
        """
        # A home that has turned read-only cannot be locked. The signal folder's lock still keeps a second loop out.
        is_read_only = self.health.exists() and why_unwritable(self.folder) and not is_locked(self.folder)
        with ExitStack() as locks:
            with suppress(BarcastError) if is_read_only else nullcontext():
                locks.enter_context(self.locked())
            # First, or the report of a process that died would pass for this one's.
            Health.carried_on(self.health).at_start(time.time()).write(self.health)
            with _held_once_free(self._presence):
                yield

    def is_running(self) -> bool:
        if not self._presence.exists():
            return False
        from filelock import FileLock, Timeout

        try:
            # Viewers take turns, or one would take another for the loop.
            with FileLock(self.folder / "viewers.lock", timeout=_TURN_SECONDS):
                with suppress(Timeout), FileLock(self._presence, timeout=0):
                    return False
                return True
        except OSError as error:
            if error.strerror and (health := Health.read(self.health)) and health.signal_folder:
                return is_locked(health.signal_folder)
            cause = error.strerror or "a dashboard or a `barcast status` on it hangs"
            raise BarcastError(f"Cannot tell whether Barcast is running in {self.folder}: {cause}.") from None


@contextmanager
def exclusively(folder: Path, remedy: str) -> Iterator[None]:
    """Create `folder` and lock it. The system frees the lock if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)
    except Timeout:
        raise InUseError(f"Another Barcast is running in {folder}. {remedy}") from None
    except OSError as error:
        raise BarcastError(f"Cannot use the folder {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    """Whether a process holds `folder` exclusively."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / "lock", timeout=0):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def why_unwritable(folder: Path) -> str:
    """Return why a new file cannot be written in `folder`, or "" if it can."""
    from tempfile import TemporaryFile

    try:
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return f"Cannot write in {folder}: {error.strerror}. Check its free space and permissions."
    return ""


@contextmanager
def _held_once_free(path: Path) -> Iterator[None]:
    from filelock import FileLock

    leaving = threading.Event()

    def hold() -> None:
        while not leaving.is_set():
            with suppress(OSError), FileLock(path, timeout=1):
                leaving.wait()
            leaving.wait(1)

    holder = threading.Thread(target=hold, name="presence", daemon=True)
    holder.start()
    try:
        yield
    finally:
        leaving.set()
        holder.join()
