"""Find the model and the tokenizer that a user's names mean: shipped, in a folder, or on the Hugging Face hub."""

import difflib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

from core.errors import BarcastError
from core.market.clock import from_datetime
from core.models.kronos.checkpoint import WEIGHTS_FILE
from core.models.kronos.config import CONFIG_FILE, USUAL_CONTEXT, Manifest, read_manifest

# The paper's data end in June 2024, but it does not cover Kronos-mini. The last weights were uploaded on this day.
PUBLISHED_UNTIL = from_datetime(datetime(2025, 7, 1))

Name: TypeAlias = str | os.PathLike[str]

NANO = "kronos-nano"

_NANO_FOLDER = Path(__file__).parents[1] / "weights" / NANO
_HOW = "as model.tokenizer in a settings file or with --tokenizer"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Repository:
    id: str
    revision: str | None = None  # None follows the main branch


@dataclass(frozen=True)
class Published:
    model: Repository
    tokenizer: Repository
    context: int = USUAL_CONTEXT


_TOKENIZER_BASE = Repository("NeoQuasar/Kronos-Tokenizer-base", "0e0117387f39004a9016484a186a908917e22426")
_TOKENIZER_2K = Repository("NeoQuasar/Kronos-Tokenizer-2k", "26966d0035065a0cae0ebad7af8ece35bc1fb51c")

TOKENIZERS = {"kronos-tokenizer-base": _TOKENIZER_BASE, "kronos-tokenizer-2k": _TOKENIZER_2K}
MODELS = {
    "kronos-mini": Published(
        Repository("NeoQuasar/Kronos-mini", "f4e68697d9d5aed55cef5c96aabc3376bcad9f81"), _TOKENIZER_2K, context=2048
    ),
    "kronos-small": Published(
        Repository("NeoQuasar/Kronos-small", "901c26c1332695a2a8f243eb2f37243a37bea320"), _TOKENIZER_BASE
    ),
    "kronos-base": Published(
        Repository("NeoQuasar/Kronos-base", "2b554741eca47781b64468546e77fef3e85130e6"), _TOKENIZER_BASE
    ),
}


def short_name(name: str) -> str:
    """Return the key in `MODELS` or `TOKENIZERS` that `name`, which may be a full hub id, would have."""
    return name.lower().replace("_", "-").removeprefix("neoquasar/")


def fetch(repository: Repository) -> Path:
    """Return the folder in the hub's cache that holds the repository's config and weights."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = [
            try_to_load_from_cache(repository.id, name, revision=repository.revision)
            for name in (CONFIG_FILE, WEIGHTS_FILE)
        ]
        if not all(isinstance(path, str) for path in cached):
            # The library's own progress bar shows on terminals only.
            print(f"Downloading {repository.id} from the Hugging Face hub.", file=sys.stderr)
        elif repository.revision is not None:
            return Path(str(cached[0])).parent
        folder = Path(hf_hub_download(repository.id, CONFIG_FILE, revision=repository.revision)).parent
        # The folder is named after its commit. Asking for that one keeps both files together if the branch moves.
        hf_hub_download(repository.id, WEIGHTS_FILE, revision=folder.name)
    except Exception as error:  # the library lets its HTTP client's errors through, and changes clients
        raise BarcastError(
            f"Cannot get {repository.id} from the Hugging Face hub: {_first_cause(error)}. Check the name and the "
            "connection, or put kronos-nano in its place, which needs no download. Or download "
            f"{CONFIG_FILE} and {WEIGHTS_FILE} on another machine, from "
            f"https://huggingface.co/{repository.id}/tree/{repository.revision or 'main'}, and put in its place a "
            "folder that holds the model's two files in model/ and the tokenizer's in tokenizer/."
        ) from error
    return folder


def _first_cause(error: BaseException) -> str:
    """The library wraps a refusal in advice to check the connection, so look at what lies beneath."""
    cause = error.__cause__ or error
    if (response := getattr(cause, "response", None)) is not None:
        return f"it answered {response.status_code} {response.reason_phrase}"
    return str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__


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
