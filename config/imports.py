"""Imports a user's Python file, and the files beside it that it imports, without touching `sys.path`.

They become a package of their own, so a user's `config.py` or `random.py` is seen by the user's files alone.
"""

import ast
import builtins
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_ROOT = Path(__file__).resolve().parents[1]
_OURS = ("core", "strategies", "config", "bridge")


class Source(NamedTuple):
    file: str
    text: str
    is_package: bool = False


class UserCode(Loader):
    """The sources as they were when they were read. They travel to a worker, which may be on another machine."""

    def __init__(self, package: str, sources: Mapping[str, Source]) -> None:
        self._package, self.sources = package, sources  # by dotted name, the main file first

    def __reduce__(self) -> tuple[Any, ...]:
        return _installed, (self._package, tuple(self.sources.items()))

    @property
    def main(self) -> ModuleType:
        return import_module(f"{self._package}.{next(iter(self.sources))}")

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != self._package or (inner and inner not in self.sources):
            return None
        return ModuleSpec(name, self, is_package=not inner or self.sources[inner].is_package)

    def exec_module(self, module: ModuleType) -> None:
        if source := self.sources.get(module.__name__.partition(".")[2]):
            vars(module).update(__file__=source.file, __builtins__=vars(builtins) | {"__import__": self._import})
            exec(compile(source.text, source.file, "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.sources or _means_barcast(name, fromlist or ()):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


def read_code(path: Path) -> UserCode:
    """Read `path`, and every file in its folder that an import statement leads to."""
    sources: dict[str, Source] = {}

    def read(name: str, file: Path) -> None:
        text = "" if file.is_dir() else decode_source(file.read_bytes())
        sources[name] = source = Source(str(file), text, file.is_dir() or file.name == "__init__.py")
        for wanted in _imported_by(source, name):
            for depth in range(1, len(wanted) + 1):
                if (inner := ".".join(wanted[:depth])) not in sources:
                    if (found := _beside(path.parent, wanted[:depth])) is None:
                        break
                    read(inner, found)

    read(path.stem.replace(".", "_"), path)
    return _installed(f"user_code_{uuid.uuid4().hex}", tuple(sources.items()))


def files_found_elsewhere() -> list[Path]:
    """Return the imported files that are neither installed nor Barcast's, such as those that PYTHONPATH leads to."""
    installed = (Path(ast.__file__).parent, *(_ROOT / package for package in _OURS))
    modules = (module for name, module in sys.modules.copy().items() if not name.startswith(("__", "user_code_")))
    files = {file for module in modules if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)}
    loose = (Path(file) for file in files if "site-packages" not in file and "dist-packages" not in file)
    return sorted(file for file in loose if file.is_file() and not any(map(file.is_relative_to, installed)))


@cache
def _installed(package: str, sources: tuple[tuple[str, Source], ...]) -> UserCode:
    sys.meta_path.append(code := UserCode(package, dict(sources)))
    return code


def _imported_by(source: Source, name: str) -> Iterator[list[str]]:
    """Yield the parts of each dotted name that the source may import, in a function too."""
    package = f"folder.{name}" if source.is_package else f"folder.{name}".rpartition(".")[0]
    for node in ast.walk(ast.parse(source.text, source.file)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names if not _means_barcast(alias.name, ()))
        elif isinstance(node, ast.ImportFrom):
            module, names = node.module or "", [alias.name for alias in node.names]
            if node.level:
                parts = resolve_name("." * node.level + module, package).split(".")[1:]
                yield from ([*parts, last] for last in names)
            elif not _means_barcast(module, names):
                yield from ([*module.split("."), last] for last in names)


def _beside(folder: Path, parts: Sequence[str]) -> Path | None:
    path = folder.joinpath(*parts)
    if folder == _ROOT and parts[0] in _OURS:
        return None
    for file in (path / "__init__.py", path.with_name(f"{path.name}.py")):
        if file.is_file():
            return file
    # As in Python, a folder without __init__.py gives way to an installed package.
    is_taken = len(parts) == 1 and (parts[0] in sys.builtin_module_names or _is_installed(parts[0]))
    return path if path.is_dir() and not is_taken and any(path.rglob("*.py")) else None


def _is_installed(name: str) -> bool:
    return name not in _OURS and (spec := PathFinder.find_spec(name)) is not None and spec.origin is not None


def _means_barcast(name: str, wanted: Sequence[str]) -> bool:
    """Whether an import asks for something in the two packages that the manual shows."""
    if name.partition(".")[0] not in ("core", "strategies") or (name == "core" and not wanted):
        return False
    try:
        module = __import__(name, fromlist=wanted)
    except ModuleNotFoundError:
        return False
    return all(one == "*" or hasattr(module, one) for one in wanted)
