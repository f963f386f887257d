"""The sizes in a checkpoint's config.json, under their published names."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

from core.errors import BarcastError

CONFIG_FILE = "config.json"
FINE_HEADS = 4  # of the fine-token layer, whatever `n_heads` says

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
