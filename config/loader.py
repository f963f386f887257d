"""From a settings file to validated settings, or to a message that names the file, the line and the key."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from config.document import Document, Location
from config.schema import PASSWORD_VARIABLE, Settings
from config.strategy import STRATEGIES
from core.errors import BarcastError
from strategies.built_in import Follow
from strategies.strategy import Strategy

PRESETS = Path(__file__).parent

_PROBLEMS_SHOWN = 10
_PLAIN_WORDS = {
    "missing": "this setting is required",
    "model_type": "should be a group of `key: value` lines, with a space after each colon",
    "dict_type": "should be a group of `key: value` lines, with a space after each colon",
    "tuple_type": "should be a list, with a dash before each item",
    "float_parsing": "should be a plain number such as 0.5 or 10000",
    "int_parsing": "should be a whole number",
}


def load_settings(path: Path, defaults: Path | None = None, changes: Mapping[str, object] | None = None) -> Settings:
    """Read `path`, with `changes` over it. A key that it leaves out comes from the file `defaults`, or the schema."""
    document = Document.read(path)
    values = document.values
    if isinstance(values, dict) and isinstance(strategy := values.get("strategy"), dict):
        # A strategy with no name is `follow`, unless it sets only what every strategy has.
        is_follow = strategy.keys() & (Follow.model_fields.keys() - Strategy.model_fields.keys())
        values = values | {"strategy": {"name": "follow"} | strategy} if is_follow else values
    if defaults is not None:
        values = _overlay(Document.read(defaults).values, values)
    return validate(_overlay(values, dict(changes or {})), document)


def validate(values: object, document: Document) -> Settings:
    try:
        return Settings.model_validate(values, context=document.path.parent)
    except ValidationError as error:
        causes = [found for found in error.errors() if found["type"] != "default_factory_not_called"]
        problems = [document.describe(_place(found), _explain(found)) for found in causes[:_PROBLEMS_SHOWN]]
        raise BarcastError("\n".join(problems)) from None


def locate(path: Path, location: Location, problem: str) -> BarcastError:
    """Return an error, found after loading, that points at the setting that caused it."""
    return BarcastError(Document.read(path).describe(location, problem))


def settings_keys(model: type[BaseModel] = Settings, prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the path of every key in the schema. List positions and symbol names are left out."""
    for name, field in model.model_fields.items():
        yield (*prefix, name)
        for kind in _kinds(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from settings_keys(kind, (*prefix, name))


def _kinds(annotation: object) -> Iterator[object]:
    yield from STRATEGIES.values() if annotation is Strategy else [annotation]
    for argument in get_args(annotation):
        yield from _kinds(argument)


def _overlay(base: object, over: object) -> object:
    if not isinstance(over, dict):
        return base if over is None else over
    base = {"name": base} if isinstance(base, str) else base
    if isinstance(base, dict) and over.get("name", base.get("name")) != base.get("name"):
        return over  # another model or strategy has other keys
    return (
        base | {key: _overlay(base.get(key), value) for key, value in over.items()} if isinstance(base, dict) else over
    )


def _place(error: ErrorDetails) -> Location:
    """Between braces a comma cuts a URL in two, and its second half becomes a key with no value."""
    location = error["loc"]
    is_url_part = location[:1] == ("alerts",) and error["type"] == "extra_forbidden" and error["input"] is None
    return location[:-1] if is_url_part else location


def _explain(error: ErrorDetails) -> str:
    if isinstance(error["input"], str) and "://" in error["input"] and error["loc"][:2] != ("alerts", "heartbeat_url"):
        # It is not repeated, since it may hold a token.
        if error["loc"][:1] != ("alerts",):
            return "a URL does not belong here. Those of alerts go under `alerts`, in `urls` or `heartbeat_url`."
        if error["type"] != "extra_forbidden":
            return "a URL goes in `urls` or `heartbeat_url`, indented under `alerts`, with a space after the colon."
    if error["type"] == "extra_forbidden":
        if str(error["loc"][-1]).startswith("password"):
            return f"a password does not belong in a file. Put it in the environment variable {PASSWORD_VARIABLE}."
        if error["input"] is None:
            return "there is no such setting. Put a space after each colon, and quote a value that holds commas."
        return f"there is no such setting.{_suggestion(error['loc'])}"
    if error["type"] == "value_error":
        return f"{error['msg'].removeprefix('Value error, ').rstrip('.')}."
    problem = _PLAIN_WORDS.get(error["type"]) or error["msg"].removeprefix("Input ")
    # A line with no space after its colon is read as text, and it may hold a secret.
    is_value = isinstance(error["input"], str) and not error["type"].endswith("_type")
    return f'{problem}, not "{error["input"][:60]}".' if is_value else f"{problem}."


def _suggestion(location: Location) -> str:
    *section, key = (part for part in location if isinstance(part, str))
    if section[:1] == ["symbols"]:
        del section[1:2]
    keys = list(dict.fromkeys(settings_keys()))
    beside = [path[-1] for path in keys if list(path[:-1]) == section]
    if key in beside:
        return " It belongs to another strategy."
    if elsewhere := [path for path in keys if path[-1] == key]:
        return f" It belongs {f'under {elsewhere[0][-2]}' if len(elsewhere[0]) > 1 else 'at the top level'}."
    if near := get_close_matches(key, beside, n=1):
        return f" Did you mean {near[0]}?"
    return f" These exist: {', '.join(beside)}."
