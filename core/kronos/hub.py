"""The published models, and downloads from the Hugging Face hub."""

import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from core.errors import BarcastError
from core.kronos.checkpoint import WEIGHTS_FILE
from core.kronos.config import CONFIG_FILE
from core.kronos.manifest import USUAL_CONTEXT
from core.servertime import from_datetime

# The paper's data end in June 2024, but it does not cover Kronos-mini. The last weights were uploaded on this day.
PUBLISHED_UNTIL = from_datetime(datetime(2025, 7, 1))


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
