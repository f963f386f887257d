import re
from typing import Annotated, get_args

from pydantic import BaseModel, TypeAdapter

from config.loader import settings_keys
from config.schema import Settings
from config.strategy import STRATEGIES
from strategies import Strategy
from tests.conftest import ROOT

SECTIONS = {
    tuple(title.strip("`").split(".")) if "`" in title else (): dict(
        re.findall(r"^\| `(\w+)` \|(.*?)\|", table, re.MULTILINE)
    )
    for title, table in re.findall(
        r"^## (.*)\n((?:(?!## ).*\n)*)", (ROOT / "docs/settings.md").read_text(encoding="utf-8"), re.MULTILINE
    )
}


def groups_in(annotation):
    if annotation is Strategy:
        return list(STRATEGIES.values())
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [group for argument in get_args(annotation) for group in groups_in(argument)]


def field_at(*path):
    groups = [Settings]
    for key in path:
        field = next(group.model_fields[key] for group in groups if key in group.model_fields)
        groups = groups_in(field.annotation)
    return field


def is_default(cell, field):
    """A cell holds what one would write in the file to get the default. It is blank if nothing is set."""
    if field.is_required() or cell == "Required":
        return field.is_required() and cell == "Required"
    default = field.get_default(call_default_factory=True, validated_data={})
    if not cell or default in (None, ()):
        return not cell and default in (None, ())
    return TypeAdapter(Annotated[field.annotation, *field.metadata, None]).validate_python(cell) == default


def test_it_lists_exactly_the_schemas_keys():
    documented = {*SECTIONS, *((*section, key) for section, rows in SECTIONS.items() for key in rows)}
    # A market's own model and strategy have the keys of the top-level ones.
    assert documented - {()} == {key for key in settings_keys() if key[0] != "markets" or len(key) < 3}


def test_it_gives_the_schemas_defaults():
    cells = {(*section, key): cell.strip(" `") for section, rows in SECTIONS.items() for key, cell in rows.items()}
    assert {path: cell for path, cell in cells.items() if not is_default(cell, field_at(*path))} == {}
