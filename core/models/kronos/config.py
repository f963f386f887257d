"""A checkpoint's config.json, under its published names, and barcast.json, for what the reference has no key for."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from core.errors import BarcastError
from core.market.clock import ServerTime, format_time, from_datetime

CONFIG_FILE = "config.json"
MANIFEST_FILE = "barcast.json"
USUAL_CONTEXT = 512  # no config states it
FINE_HEADS = 4  # of the fine-token layer, whatever `n_heads` says

_FORMAT_VERSION = 1
_LONGEST_CONTEXT = 8_192
_LARGEST_FILE_BYTES = 1 << 20
_LIMITS = {
    "s1_bits": (1, 20),
    "s2_bits": (1, 20),
    "d_in": (6, 6),
    "d_model": (2, 8_192),
    "n_heads": (1, 256),
    "ff_dim": (1, 65_536),
    "n_layers": (1, 128),
    "n_enc_layers": (1, 128),
    "n_dec_layers": (1, 128),
}


@dataclass(frozen=True)
class Sizes:
    s1_bits: int  # of the coarse token
    s2_bits: int  # of the fine token
    d_model: int
    n_heads: int
    ff_dim: int

    @property
    def block_weights(self) -> int:
        return self.d_model * (4 * self.d_model + 3 * self.ff_dim)

    def block_products(self, count: int, after: int) -> float:
        """Count a block's multiplications for `count` tokens that follow `after` others. Masked scores do not count."""
        return count * (self.block_weights + 2 * self.d_model * (after + (count + 1) / 2))


@dataclass(frozen=True)
class TokenizerConfig(Sizes):
    d_in: int
    n_enc_layers: int
    n_dec_layers: int


@dataclass(frozen=True)
class PredictorConfig(Sizes):
    n_layers: int
    learn_te: bool  # whether the calendar embeddings were learned


Config = TypeVar("Config", TokenizerConfig, PredictorConfig)


def read_config(folder: Path, kind: type[Config]) -> Config:
    """Read the keys that `kind` names. The others only steer training."""
    path = folder / CONFIG_FILE
    stored = read_object(path)
    names = [field.name for field in fields(kind)]
    if missing := [name for name in names if name not in stored]:
        part = "tokenizer" if kind is TokenizerConfig else "model"
        raise BarcastError(f"{path} has no {', '.join(missing)}. Check that the folder holds a Kronos {part}.")
    for name in names:
        _check_value(path, name, stored[name])
    config = kind(**{name: stored[name] for name in names})  # type: ignore[arg-type]
    if config.d_model % (2 * config.n_heads):
        raise _unusable(path, f"d_model {config.d_model} does not split into {config.n_heads} heads of even width")
    if kind is PredictorConfig and config.d_model % FINE_HEADS:
        raise _unusable(path, f"d_model {config.d_model} does not split into the fine token's {FINE_HEADS} heads")
    return config


def read_object(path: Path) -> dict[str, object]:
    try:
        if path.stat().st_size > _LARGEST_FILE_BYTES:
            raise _unusable(path, f"the file is larger than {_LARGEST_FILE_BYTES:,} bytes")
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise BarcastError(f"Cannot read {path}: {error.strerror}. Check the checkpoint's folder.") from error
    except (ValueError, RecursionError) as error:
        raise _unusable(path, f"this is not JSON ({error})") from error
    if not isinstance(stored, dict):
        raise _unusable(path, "this is not a JSON object")
    return stored


def _check_value(path: Path, name: str, value: object) -> None:
    if name == "learn_te":
        if value not in (True, False):
            raise _unusable(path, f"learn_te must be true or false, not {value!r}")
        return
    least, most = _LIMITS[name]
    if type(value) is not int or not least <= value <= most:
        allowed = str(least) if least == most else f"a whole number from {least} to {most:,}"
        raise _unusable(path, f"{name} must be {allowed}, not {value!r}")


def _unusable(path: Path, cause: str) -> BarcastError:
    return BarcastError(f"{path}: {cause}. Use the {path.name} that came with the weights.")


class Manifest(NamedTuple):
    context: int = USUAL_CONTEXT
    trained_until: ServerTime | None = None


def read_manifest(model_folder: Path) -> Manifest:
    """A checkpoint from elsewhere has none, and gets the defaults."""
    path = model_folder / MANIFEST_FILE
    if not path.exists():
        return Manifest()
    stored = read_object(path)
    version, context, until = (stored.get(key) for key in ("format_version", "context", "trained_until"))
    if type(version) is int and version > _FORMAT_VERSION:
        raise BarcastError(
            f"{path} is in format {version}, but this Barcast reads only up to {_FORMAT_VERSION}. Upgrade Barcast."
        )
    remedy = f"Use the {MANIFEST_FILE} that came with the weights."
    if version != _FORMAT_VERSION or type(context) is not int or not 2 <= context <= _LONGEST_CONTEXT:
        raise BarcastError(f"{path} needs a format_version and a context from 2 to {_LONGEST_CONTEXT:,}. {remedy}")
    try:
        return Manifest(context, None if until is None else from_datetime(datetime.fromisoformat(str(until))))
    except ValueError as error:
        raise BarcastError(f"{path}: trained_until must be YYYY-MM-DD HH:MM:SS, not {until!r}. {remedy}") from error


def write_manifest(model_folder: Path, manifest: Manifest) -> None:
    until = None if manifest.trained_until is None else format_time(manifest.trained_until)
    stored = {"format_version": _FORMAT_VERSION, "context": manifest.context, "trained_until": until}
    (model_folder / MANIFEST_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
