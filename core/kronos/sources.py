"""Work out which model and tokenizer a user's names mean."""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from core.errors import BarcastError
from core.kronos.config import CONFIG_FILE
from core.kronos.hub import MODELS, PUBLISHED_UNTIL, TOKENIZERS, Repository, short_name
from core.kronos.manifest import Manifest, read_manifest

Name: TypeAlias = str | os.PathLike[str]

NANO = "kronos-nano"

_NANO_FOLDER = Path(__file__).parents[1] / "weights" / NANO
_HOW = "as model.tokenizer in a settings file or with --tokenizer"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Sources:
    name: str
    model: Path | Repository
    tokenizer: Path | Repository
    manifest: Manifest


def find_sources(name: Name, tokenizer: Name | None, other_models: Sequence[str] = ()) -> Sources:
    """A shipped or published name comes first, then a folder, then a hub id. Nothing is downloaded yet."""
    chosen = None if tokenizer is None else _find_tokenizer(tokenizer)
    if isinstance(name, str) and short_name(name) == NANO:
        if chosen is not None:
            raise BarcastError(f"{name} brings its own tokenizer. Leave the tokenizer out.")
        return Sources(NANO, _NANO_FOLDER / "model", _NANO_FOLDER / "tokenizer", read_manifest(_NANO_FOLDER / "model"))
    if isinstance(name, str) and (published := MODELS.get(short_name(name))):
        # The published tokenizers have equal shapes, so the wrong one would load and give nonsense.
        if chosen in TOKENIZERS.values() and chosen != published.tokenizer:
            raise BarcastError(f"{name} was trained with {published.tokenizer.id}. Leave the tokenizer out.")
        manifest = Manifest(published.context, PUBLISHED_UNTIL)
        return Sources(short_name(name), published.model, chosen or published.tokenizer, manifest)

    model = _find(name, "model", [NANO, *MODELS, *other_models])
    if isinstance(model, Repository):
        if chosen is None:
            raise BarcastError(
                f'There is no folder "{name}". If it is a hub id, name its tokenizer too, {_HOW}: '
                f"{', '.join(TOKENIZERS)}, a hub id or a folder."
            )
        return Sources(model.id, model, chosen, Manifest())

    folder = _folder(name)
    if chosen is None and not (folder / "tokenizer").is_dir():
        raise BarcastError(
            f"{folder} has no tokenizer/ folder. Name the model's tokenizer {_HOW}, "
            "or give a folder that holds both model/ and tokenizer/."
        )
    return Sources(folder.resolve().name, model, chosen or folder / "tokenizer", read_manifest(model))


def _find_tokenizer(name: Name) -> Path | Repository:
    if isinstance(name, str) and (published := TOKENIZERS.get(short_name(name))):
        return published
    return _find(name, "tokenizer", list(TOKENIZERS))


def _find(name: Name, part: str, known: Sequence[str]) -> Path | Repository:
    folder = _folder(name)
    # Unlike Path's methods, these do not raise on a name that the file system rejects.
    if name and os.path.isdir(folder):  # noqa: PTH112
        for candidate in (folder / part, folder):
            if os.path.isfile(candidate / CONFIG_FILE):  # noqa: PTH113
                return candidate
        raise BarcastError(f"{folder} has neither {CONFIG_FILE} nor {part}/{CONFIG_FILE}. Give a Kronos {part}.")
    if os.path.isfile(folder):  # noqa: PTH113
        raise BarcastError(f"{folder} is a file. Give the folder that holds the {part}'s {CONFIG_FILE} and weights.")
    if isinstance(name, str) and _HUB_ID.fullmatch(name):
        return Repository(name)
    similar = difflib.get_close_matches(str(name).lower(), known, n=1)
    raise BarcastError(
        f'There is no {part} or folder named "{name}". {f"Did you mean {similar[0]}? " if similar else ""}'
        f"Use one of {', '.join(known)}, a hub id (owner/name) or a checkpoint's folder."
    )


def _folder(name: Name) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111
