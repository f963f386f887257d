"""Finds the strategy that the settings name: one of ours, or a class in the user's own file."""

import hashlib
import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo

from config.imports import UserCode, files_found_elsewhere, read_code
from strategies.built_in import Edge, Follow, Trend
from strategies.strategy import Strategy

STRATEGIES: dict[str, type[Strategy]] = {"follow": Follow, "edge": Edge, "trend": Trend}

_CODE: dict[type[Strategy], UserCode] = {}


def _build(value: object, info: ValidationInfo) -> object:
    given = {"name": value} if isinstance(value, str) else value
    if not isinstance(given, dict):
        return given
    name = str(given.get("name") or "follow")
    if name.lower() in STRATEGIES:
        return STRATEGIES[name.lower()].model_validate(given | {"name": name.lower()})
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise ValueError(f'"{name}" is not a strategy. Use {", ".join(STRATEGIES)}, or your own as FILE.py:Class')
    path = ((info.context or Path()) / file).resolve()
    return _users_class(path, class_name).model_validate(given | {"name": f"{path}:{class_name}"})


def _users_class(path: Path, name: str) -> type[Strategy]:
    try:
        code = read_code(path)
        found = getattr(code.main, name, None)
    except Exception as error:
        raise ValueError(f"{path} cannot be loaded. {type(error).__name__}: {error}") from None
    if not (inspect.isclass(found) and issubclass(found, Strategy)) or inspect.isabstract(found):
        raise ValueError(f"{path} has no class {name} that derives from strategies.Strategy and has a `decide`")
    return _portable(code, name)


def _portable(code: UserCode, name: str) -> type[Strategy]:
    """Return a subclass whose instances take their code with them when they are pickled for a worker."""

    def reduce(strategy: Strategy) -> tuple[Any, ...]:
        return _blank, (code, name), strategy.__getstate__()

    found = getattr(code.main, name)
    portable: type[Strategy] = type(found)(name, (found,), {"__module__": found.__module__, "__reduce__": reduce})
    _CODE[portable] = code
    return portable


def _blank(code: UserCode, name: str) -> Strategy:
    return object.__new__(_portable(code, name))


def source_of(strategy: Strategy) -> str:
    """Return the text of a user's strategy and of the files beside it that it imports, as they were loaded."""
    code = _CODE.get(type(strategy))
    return "".join(source.text for source in code.sources.values()) if code else ""


def code_of(strategies: Iterable[Strategy]) -> str:
    """Return text that changes with any of the user's Python files that the strategies may have imported."""
    if not (text := "".join(map(source_of, strategies))):
        return ""
    return hashlib.sha256(b"".join([text.encode(), *map(Path.read_bytes, files_found_elsewhere())])).hexdigest()


ChosenStrategy = Annotated[SerializeAsAny[Strategy], BeforeValidator(_build)]
