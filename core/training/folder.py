"""The output folder: never overwritten, used by one run at a time, and resumable until the checkpoint is in it."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from core.errors import BarcastError
from core.files import replace_file

UNFINISHED = "unfinished"

_SETTINGS_FILE = "settings.json"
_LOCK_FILE = "lock"


@contextmanager
def workspace(out: Path, settings: Mapping[str, object]) -> Iterator[tuple[Path, Path]]:
    """Yield a folder for the run's state, and an empty one whose contents move to `out` if all goes well."""
    work = out / UNFINISHED
    try:
        _refuse_if_used(out)
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / _LOCK_FILE, timeout=0):
            _refuse_if_used(out)  # another run may have finished since
            _claim(work, settings)
            staged = work / "checkpoint"
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir()
            yield work, staged
            for source in sorted(path for path in staged.rglob("*") if path.is_file()):
                target = out / source.relative_to(staged)
                target.parent.mkdir(exist_ok=True)
                source.replace(target)
            (work / _SETTINGS_FILE).unlink()
        shutil.rmtree(work)
    except Timeout as error:
        raise BarcastError(f"Another run is training into {out}. Wait for it, or give another folder.") from error
    except OSError as error:
        raise BarcastError(f"Cannot write to {out}: {error.strerror}. Check the folder and the free space.") from error
    except BarcastError:
        _release_if_unused(work)
        raise


def _refuse_if_used(out: Path) -> None:
    if (out / UNFINISHED / _SETTINGS_FILE).exists():
        return
    ours = {out / UNFINISHED, out / UNFINISHED / _LOCK_FILE, out / UNFINISHED / f"{_SETTINGS_FILE}.draft"}
    if out.is_file() or any(path not in ours for path in out.rglob("*")):
        raise BarcastError(f"{out} is already in use, and Barcast overwrites nothing. Give a new or empty folder.")


def _claim(work: Path, settings: Mapping[str, object]) -> None:
    path = work / _SETTINGS_FILE
    if any(work.glob("*.safetensors")):
        try:
            earlier = json.loads(path.read_bytes())
        except ValueError as error:
            raise BarcastError(f"{path} is damaged. Delete {work} to start again.") from error
        if changed := [name for name, value in settings.items() if earlier.get(name) != value]:
            raise BarcastError(
                f"{work.parent} holds an unfinished run that differs in: {', '.join(changed)}. "
                "Repeat that run's command to finish it, or give another folder."
            )
    else:  # nothing is saved yet, so nothing can be lost
        replace_file(path, json.dumps(settings).encode())


def _release_if_unused(work: Path) -> None:
    """Leave nothing behind a run that was refused before it saved anything."""
    if (work / _SETTINGS_FILE).exists() and not any(work.glob("*.safetensors")):
        with suppress(OSError):
            shutil.rmtree(work)
            work.parent.rmdir()
