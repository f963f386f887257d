"""Copies the EA into a terminal's data folder, and compiles it with that terminal's MetaEditor."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path, PureWindowsPath

from core.errors import BarcastError

SOURCE = Path("Experts", "Barcast", "Barcast.mq5")  # under MQL5

_PARTS = ("Experts", "Include")
_MACOS_PREFIX = "~/Library/Application Support/net.metaquotes.wine.metatrader5"
_WHERE = "In the terminal, File > Open Data Folder shows it."

BY_HAND = f"Press F4 in the terminal to open MetaEditor, open {PureWindowsPath(SOURCE)}, and press F7."

_TIMEOUT_SECONDS = 120
_MOST_ERRORS_SHOWN = 10


def mql5_folder(given: Path | None) -> Path:
    """Return the MQL5 folder of the terminal at `given`, or of the only terminal on this machine."""
    if given is None:
        return _only(sorted({found.resolve() for found in _installed()}))
    given = given.expanduser().resolve()
    folder = given if given.name.upper() == "MQL5" else given / "MQL5"
    if folder.is_dir():
        return folder
    # An empty folder is somewhere to stage the files. Any other is a mistake, which no terminal would ever notice.
    if given.exists() and (not given.is_dir() or any(given.iterdir())):
        raise BarcastError(f"{given} is not a terminal's data folder: it has no MQL5 folder. {_WHERE}")
    return folder


def copy_sources(mql5: Path) -> None:
    try:
        for part in _PARTS:
            target = mql5 / part / "Barcast"
            target.mkdir(parents=True, exist_ok=True)
            for source in (files("bridge.expert") / "MQL5" / part / "Barcast").iterdir():
                (target / source.name).write_text(source.read_text("ascii"), "ascii", newline="\r\n")
    except OSError as error:
        raise BarcastError(
            f"Cannot write {error.filename or mql5}: {error.strerror}. Check that you may write there, and try again."
        ) from None


def _only(found: list[Path]) -> Path:
    if not found:
        raise BarcastError(f"Found no MetaTrader 5 terminal. Give its data folder with --to. {_WHERE}")
    if len(found) > 1:
        listed = "".join(f"\n  {folder.parent}" for folder in found)
        raise BarcastError(f"There are several terminals. Give one's data folder with --to. {_WHERE}{listed}")
    return found[0]


def _installed() -> Iterator[Path]:
    if roaming := os.environ.get("APPDATA"):
        yield from Path(roaming).glob("MetaQuotes/Terminal/*/MQL5")
    named = os.environ.get("WINEPREFIX")
    for prefix in [named] if named else ["~/.wine", "~/.mt5", _MACOS_PREFIX]:
        drive = Path(prefix).expanduser() / "drive_c"
        yield from drive.glob("users/*/AppData/Roaming/MetaQuotes/Terminal/*/MQL5")
        yield from drive.glob("Program Files*/*/MQL5")  # a portable terminal keeps its data beside itself


def compile_expert(mql5: Path) -> bool:
    """Return False if there is no MetaEditor that can run here. Raise if it ran and did not compile the EA."""
    prefix = next((folder.parent for folder in mql5.parents if folder.name == "drive_c"), None)
    editor = _find_editor(mql5.parent, prefix)
    if editor is None or (os.name != "nt" and (prefix is None or shutil.which("wine") is None)):
        return False
    log, compiled = (mql5 / SOURCE.with_suffix(suffix) for suffix in (".log", ".ex5"))
    # The old .ex5 stays: it may be looking after positions, and the terminal needs it at its next start.
    before = _written(compiled)
    try:
        log.unlink(missing_ok=True)
        _run(editor, mql5, prefix)
        lines = log.read_text("utf-16", errors="replace").splitlines() if log.exists() else []
    except (OSError, UnicodeError, subprocess.TimeoutExpired) as error:
        raise BarcastError(f"The EA is copied, but {editor} did not compile it: {error}. {BY_HAND}") from None
    # MetaEditor's exit code is the number of files that it compiled, so it says nothing of errors.
    if any(re.search(r"\b0 errors", line) for line in lines) and _written(compiled) not in (None, before):
        return True
    errors = "".join([f"\n  {line.strip()}" for line in lines if "error" in line][:_MOST_ERRORS_SHOWN])
    raise BarcastError(f"The EA is copied, but MetaEditor did not compile it. {BY_HAND}{errors}")


def _find_editor(data: Path, prefix: Path | None) -> Path | None:
    """A portable terminal has it in the data folder. Any other names its installation in origin.txt."""
    folders = [data]
    if (origin := data / "origin.txt").is_file():
        named = origin.read_bytes().decode("utf-16", errors="replace").strip()
        windows = PureWindowsPath(named)
        folders.append(Path(prefix, "dosdevices", windows.drive.lower(), *windows.parts[1:]) if prefix else Path(named))
    found = (path for folder in folders for path in folder.glob("*") if path.name.lower() == "metaeditor64.exe")
    return next(found, None)


def _run(editor: Path, mql5: Path, prefix: Path | None) -> None:
    command: str | list[str]
    if prefix is None:
        # MetaEditor wants the quotes after the colon, where subprocess would not put them.
        command = f'"{editor}" /compile:"{mql5 / SOURCE}" /include:"{mql5}" /log'
    else:
        # Wine cannot pass such quotes either, so the paths are relative and have no spaces.
        command = [
            "wine",
            str(editor),
            f"/compile:{PureWindowsPath(mql5.name, SOURCE)}",
            f"/include:{mql5.name}",
            "/log",
        ]
    subprocess.run(
        command,
        cwd=mql5.parent,
        env={**os.environ, "WINEPREFIX": str(prefix)} if prefix else None,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_TIMEOUT_SECONDS,
        check=False,
    )


def _written(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
