"""The parent's end of the pipes. It starts the child, under Wine if need be, and kills one whose call hangs."""

import json
import os
import subprocess
import sys
import sysconfig
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple, Protocol, TypeAlias

from bridge.mt5 import child
from bridge.mt5.records import NotSentError, OutcomeUnknownError
from bridge.terminal.protocol import TerminalLostError
from config.schema import PASSWORD_VARIABLE, TerminalSettings, WineSettings
from core.errors import BarcastError

# numpy 2.2 needs a function that Wine's own C runtime lacked until version 11, so Python's copy goes first.
# Without the debugger, a crash ends the process instead of waiting in a dialog.
_OVERRIDES = "ucrtbase=n,b;winedbg.exe="

_START_SECONDS = 120  # Wine may first have to update its prefix
_STOP_SECONDS = 2
_WAIT_SLICE_SECONDS = 0.25  # on Windows, Ctrl-C is noticed only between waits
_LAST_WORDS_LINES = 3
_MOST_REQUEST_BYTES = 4000  # a pipe holds 4,096 on Windows


class Wine:
    def __init__(self, settings: WineSettings) -> None:
        self._settings = settings
        self.prefix = settings.prefix or Path(os.environ.get("WINEPREFIX") or "~/.wine").expanduser()
        self._drives = self.prefix / "dosdevices"
        if not self._drives.is_dir():  # Wine would quietly make a new prefix, with no terminal in it
            raise BarcastError(
                f"{self.prefix} is not a Wine prefix. Set terminal.wine.prefix to the folder that holds the "
                "terminal's drive_c."
            )

    def command(self, script: Path) -> list[str]:
        python = self._settings.python
        if _is_unix(python) or PureWindowsPath(python).drive:
            python = self.to_windows(python)
            if not self.to_local(python).is_file():
                raise BarcastError(
                    f"There is no {self._settings.python} in the Wine prefix {self.prefix}. "
                    "Set terminal.wine.python to the full path of a Windows python.exe."
                )
        # -E, because PYTHONPATH and PYTHONHOME describe this side's Python.
        return [str(Path(self._settings.command).expanduser()), python, "-E", self.to_windows(str(script))]

    def environment(self, inherited: dict[str, str]) -> dict[str, str]:
        overrides = ";".join(filter(None, [_OVERRIDES, inherited.get("WINEDLLOVERRIDES")]))  # the last one wins
        return {"WINEDEBUG": "-all"} | inherited | {"WINEPREFIX": str(self.prefix), "WINEDLLOVERRIDES": overrides}

    def to_windows(self, path: str) -> str:
        """Return the name that Windows programs have for a path, which may be written for either side."""
        if not _is_unix(path):
            return path
        local = Path(path).expanduser().resolve()
        roots = {drive.name.upper(): drive.resolve() for drive in sorted(self._drives.glob("?:"))}
        holders = [drive for drive, root in roots.items() if local.is_relative_to(root)]
        if not holders:
            raise BarcastError(f"No drive of the Wine prefix {self.prefix} reaches {path}. Add one with winecfg.")
        drive = max(holders, key=lambda name: len(roots[name].parts))
        return str(PureWindowsPath(f"{drive}/", *local.relative_to(roots[drive]).parts))

    def to_local(self, path: str) -> Path:
        """Return where a Windows path lies on this side. As on Windows, letter case does not matter."""
        windows = PureWindowsPath(path)
        local = (self._drives / windows.drive.lower()).resolve()
        for part in windows.parts[1:]:
            if not (local / part).exists():
                part = next((entry.name for entry in local.glob("*") if entry.name.lower() == part.lower()), part)
            local /= part
        return local


def _is_unix(path: str) -> bool:
    return path.startswith(("/", "~"))


class Reply(NamedTuple):
    """A function's result, with records as dicts, and the package's `last_error()`. An array's value is its length."""

    value: Any
    code: int
    text: str
    array: bytes = b""

    @classmethod
    def parse(cls, text: bytes, array: bytes) -> "Reply":
        value, code, words = json.loads(text.decode())
        return cls(value, code, words, array)

    @property
    def error(self) -> str:
        return self.text if self.code >= child.REFUSED else f"{self.text}, code {self.code}"


Request: TypeAlias = tuple[str, Sequence[Any], Mapping[str, Any]]  # a function, its arguments and its keywords


class Link(Protocol):
    def call(self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], seconds: float) -> Reply:
        """Raise `NotSentError` or `OutcomeUnknownError` if there is no reply. The link is then closed."""

    def call_each(self, requests: Sequence[Request], seconds: float) -> Generator[Reply, None, None]:
        """Send several calls at once and yield their replies, or raise as `call` does when the turn of one comes."""

    def close(self) -> None: ...


class OpenLink(Protocol):
    def __call__(self, settings: TerminalSettings, *, trading: bool = False) -> Link: ...


_Frames: TypeAlias = SimpleQueue[tuple[int, bytes, bytes] | None]


class ChildLink:
    def __init__(self, settings: TerminalSettings, *, trading: bool = False) -> None:
        self._process = _start(settings, trading)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests = self._process.stdin
        self._serial = 0
        self._lock = threading.Lock()
        # Windows cannot wait on a pipe with a timeout, so threads do the reading.
        self._frames: _Frames = SimpleQueue()
        self._last_words: deque[bytes] = deque(maxlen=_LAST_WORDS_LINES)
        _in_background(_read_frames, self._process.stdout, self._frames)
        self._listener = _in_background(_read_lines, self._process.stderr, self._last_words)
        try:
            self._await_greeting(settings)
        except BaseException:
            self._kill()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    def call(self, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], seconds: float) -> Reply:
        [reply] = self.call_each([(name, arguments, keywords)], seconds)
        return reply

    def call_each(self, requests: Sequence[Request], seconds: float) -> Generator[Reply, None, None]:
        text = json.dumps([requests, seconds]).encode()
        # A write has no timeout, so one that overfills the pipe would wait for ever on a frozen child.
        if len(text) > _MOST_REQUEST_BYTES and (half := len(requests) // 2):
            yield from self.call_each(requests[:half], seconds)
            yield from self.call_each(requests[half:], seconds)
            return
        with self._lock:
            if self._process.poll() is not None:
                raise NotSentError(f"The MetaTrader5 package's process has ended{self._post_mortem()}.")
            self._serial = self._serial % 0xFFFFFFFF + 1
            try:
                child.write_frame(self._requests, self._serial, text)
            except OSError:
                raise NotSentError(f"The MetaTrader5 package's process has ended{self._post_mortem()}.") from None
            for name, _, _ in requests:
                yield self._reply_to(name, seconds)

    def close(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._requests.close()
            self._process.wait(_STOP_SECONDS)
        self._kill()

    def _await_greeting(self, settings: TerminalSettings) -> None:
        python = settings.wine.python if settings.wine else sys.executable
        try:
            reply = self._receive(_START_SECONDS)
        except TimeoutError:
            raise TerminalLostError(f"{python} did not start within {_START_SECONDS} seconds.") from None
        except EOFError:
            cause = f"{python} ended before it had loaded the MetaTrader5 package{self._post_mortem()}."
            if settings.wine:
                raise BarcastError(
                    f"{cause} Check that terminal.wine.python names a 64-bit Windows python.exe. "
                    "Before Wine 11, it may also need numpy 2.1 or older."
                ) from None
            raise TerminalLostError(cause) from None
        if reply.value is None:
            raise BarcastError(_missing_package(reply, python, settings))

    def _reply_to(self, name: str, seconds: float) -> Reply:
        try:
            return self._receive(seconds)
        except TimeoutError:
            self._kill()
            raise OutcomeUnknownError(
                f"The terminal did not answer {name} within {seconds:g} seconds. Look at it for an open dialog, "
                "or raise terminal.timeout_seconds if the computer is slow."
            ) from None
        except EOFError:
            raise OutcomeUnknownError(f"The MetaTrader5 package crashed in {name}{self._post_mortem()}.") from None

    def _receive(self, seconds: float) -> Reply:
        deadline = time.monotonic() + seconds
        while True:
            try:
                frame = self._frames.get(timeout=min(seconds, _WAIT_SLICE_SECONDS))
            except Empty:
                # A process that the child started may hold its pipe open after it.
                if self._process.poll() is not None and self._frames.empty():
                    raise EOFError from None
                if time.monotonic() >= deadline:
                    raise TimeoutError from None
                continue
            if frame is None:
                raise EOFError
            serial, text, array = frame
            if serial == self._serial:  # an earlier one answers a call that Ctrl-C cut short
                return Reply.parse(text, array)

    def _kill(self) -> None:
        # The child alone, not its process group: that may hold the terminal.
        self._process.kill()
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
            self._requests.close()

    def _post_mortem(self) -> str:
        self.close()
        self._listener.join(_WAIT_SLICE_SECONDS)
        words = b" ".join(self._last_words.copy()).decode(errors="replace")
        if password := os.environ.get(PASSWORD_VARIABLE):
            words = words.replace(password, "***")
        return f" (exit status {self._process.returncode}{f': {words}' if words else ''})"


def _start(settings: TerminalSettings, trading: bool) -> "subprocess.Popen[bytes]":
    # The terminal would inherit the password, and show it to every EA that may call a DLL.
    environment = {name: value for name, value in os.environ.items() if name != PASSWORD_VARIABLE}
    command = [sys.executable, child.__file__]
    if settings.wine:
        wine = Wine(settings.wine)
        command, environment = wine.command(Path(child.__file__)), wine.environment(environment)
    try:
        return subprocess.Popen(
            [*command, *[child.TRADING_FLAG] * trading],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            # Out of reach of the console's Ctrl-C, and so is a terminal that the child starts.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    except (FileNotFoundError, PermissionError) as error:
        remedy = " Install Wine, or give its full path as terminal.wine.command." if settings.wine else ""
        raise BarcastError(f"{command[0]} cannot be run: {error.strerror}.{remedy}") from None
    except OSError as error:
        raise TerminalLostError(f"{command[0]} cannot be run just now: {error.strerror}.") from None


def _missing_package(reply: Reply, python: str, settings: TerminalSettings) -> str:
    if not settings.wine and sys.platform != "win32":
        return (
            "The MetaTrader5 package runs only on Windows. Install a Windows Python in the terminal's Wine prefix, "
            "run `wine python -m pip install MetaTrader5`, and name its python.exe as terminal.wine.python."
        )
    if not settings.wine and (sys.version_info >= (3, 15) or sysconfig.get_platform() != "win-amd64"):
        return (
            "MetaQuotes builds the MetaTrader5 package only for x64 Python up to 3.14. To reach a terminal, install "
            "Barcast with such a Python, which also runs on ARM Windows. The demo and backtests work without it."
        )
    install = f'{f"{settings.wine.command} " if settings.wine else ""}"{python}" -m pip install --upgrade MetaTrader5'
    if reply.code == child.NOT_INSTALLED:
        return f"The MetaTrader5 package is not installed. Run: {install}"
    return f"The MetaTrader5 package does not load ({reply.text}). Run: {install} numpy"


def _in_background(read: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=read, args=arguments, daemon=True)
    thread.start()
    return thread


def _read_frames(pipe: IO[bytes], frames: _Frames) -> None:
    with pipe:
        while frame := child.read_frame(pipe):
            frames.put(frame)
    frames.put(None)


def _read_lines(pipe: IO[bytes], lines: deque[bytes]) -> None:
    with pipe:
        while line := pipe.readline(500):
            if line.strip():
                lines.append(line.strip())
