"""Forecasts over history, kept on disk, so that a run that is killed or repeated does not make them again."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from core.files import replace_file

FOLDER_VARIABLE = "BARCAST_CACHE"
MOST_BYTES = 2 << 30

Arrays: TypeAlias = dict[str, NDArray[Any]]

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^(?:from|import) (core[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


@cache
def code_digest(*packages: str) -> str:
    """Return text that changes with any source in Barcast's `packages`."""
    return _digest(path for package in packages for path in (_ROOT / package).rglob("*.py"))


@cache
def imports_digest(*modules: str, stored_by: str) -> str:
    """Return text that changes with `modules`, with all that they import of `core`, and with the module `stored_by`.

    Imports within functions are not followed: they serve plots, files and calibration, and no model's forecast.
    """
    found: set[Path] = set()
    waiting = [path for module in modules for path in _files_of(module)]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            for package, names in _IMPORT.findall(path.read_bytes()):
                waiting += _files_of(package.decode(), *re.findall(r"\w+", names.decode()))
    return _digest(found.union(_files_of(stored_by)))


def _files_of(module: str, *names: str) -> list[Path]:
    """Return the source of a module or a package, and of those of its `names` that are modules."""
    path = _ROOT.joinpath(*module.split("."))
    if not path.is_dir():
        return [path.with_suffix(".py")] if path.with_suffix(".py").exists() else []
    return [path / "__init__.py", *(file for name in names for file in _files_of(f"{module}.{name}"))]


def _digest(sources: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()


class ForecastCache:
    """A key must name all that its entry depends on, code included.

    Losing an entry costs only time, so an unreadable or unwritable one is simply made again.
    """

    def __init__(self, folder: Path | None = None, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self.folder = folder or Path(os.environ.get(FOLDER_VARIABLE) or Path.home() / ".cache/barcast")

    def for_calibration(self) -> "ForecastCache":
        """Calibrated forecasts are quick to make again, so they have room of their own and push out no model's."""
        return ForecastCache(self.folder / "calibrated", self._most_bytes // 2)

    def for_paths(self) -> "ForecastCache":
        """Paths are large and seldom read, so they too have room of their own."""
        return ForecastCache(self.folder / "paths", self._most_bytes)

    def get(self, key: bytes) -> Arrays | None:
        path = self._path(key)
        with suppress(OSError, SafetensorError):
            arrays = load(path.read_bytes())
            path.touch()
            return arrays
        return None

    def put(self, key: bytes, arrays: Arrays) -> None:
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            replace_file(self._path(key), save(arrays), shared=True)

    def trim(self) -> None:
        """Drop the entries that were used longest ago, down to `most_bytes`."""
        with suppress(OSError):
            files = (path for pattern in ("*.forecasts", ".*.draft") for path in self.folder.glob(pattern))
            entries = sorted(((path.stat(), path) for path in files), key=lambda entry: -entry[0].st_mtime)
            total = 0
            for status, path in entries:
                total += status.st_size
                if total > self._most_bytes:
                    path.unlink()

    def _path(self, key: bytes) -> Path:
        return self.folder / f"{hashlib.sha256(key).hexdigest()}.forecasts"
