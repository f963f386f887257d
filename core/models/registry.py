"""Find a model by name. A new model gets a line in `_BY_NAME`."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TypeAlias

from core.errors import BarcastError
from core.forecaster import Forecaster
from core.models.blend import Blend
from core.models.hidformer.checkpoint import NAME as HIDFORMER
from core.models.hidformer.checkpoint import find_folder

Name: TypeAlias = str | os.PathLike[str]

_SHIPPED = ("kronos-nano", HIDFORMER)
# Imported on demand: `arch` alone takes longer to load than a Kronos forecast takes to run.
_BY_NAME = {
    "random-walk": ("core.models.baselines", "RandomWalk"),
    "garch": ("core.models.garch", "Garch"),
}


def load_model(name: Name, tokenizer: Name | None = None, members: Sequence[Name] = ()) -> Forecaster:
    """Load a model by name, hub id or folder. `blend` takes `members`, also written as `blend:a+b`."""
    kind, _, listed = str(name).partition(":")
    if kind.lower() == "blend":
        _refuse_tokenizer(name, tokenizer)
        parts = members or (listed.split("+") if listed else _SHIPPED)
        return Blend([load_model(part) for part in parts], str(name))
    if members:
        raise BarcastError(f"{name} has no members. Leave them out, or name the model `blend`.")
    model = _load_one(name, tokenizer)
    model.source = (_absolute(name), None if tokenizer is None else _absolute(tokenizer))
    return model


def _absolute(name: Name) -> str:
    is_folder = not isinstance(name, str) or (Path(name).name != name and Path(name).is_dir())
    return str(Path(name).resolve()) if is_folder else str(name)


def _load_one(name: Name, tokenizer: Name | None) -> Forecaster:
    if isinstance(name, str) and (entry := _BY_NAME.get(name.lower().replace("_", "-"))):
        _refuse_tokenizer(name, tokenizer)
        module, class_name = entry
        model: Forecaster = getattr(import_module(module), class_name)()
        return model

    if folder := find_folder(name):
        _refuse_tokenizer(name, tokenizer)
        from core.models.hidformer.forecaster import load_hidformer

        return load_hidformer(folder)

    from core.models.kronos import load_kronos

    return load_kronos(name, tokenizer, other_models=(HIDFORMER, "blend", *_BY_NAME))


def _refuse_tokenizer(name: Name, tokenizer: Name | None) -> None:
    if tokenizer is not None:
        raise BarcastError(f"{name} has no tokenizer. Leave it out, or name a Kronos model.")
