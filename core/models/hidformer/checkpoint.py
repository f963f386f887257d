"""Find, save and load a checkpoint: one folder, with hidformer.json and model.safetensors."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from core.arrays import Array
from core.errors import BarcastError
from core.market.clock import ServerTime, format_time
from core.models.hidformer.inputs import LONGEST_REACH
from core.models.hidformer.network import Sizes
from core.models.hidformer.weights import Builder
from core.models.integrity import refuse_zeroed, verify_checksum, write_weights

NAME = "hidformer"
CONFIG_FILE = "hidformer.json"
SHIPPED = Path(__file__).parents[1] / "weights" / NAME

WEIGHTS_FILE = "model.safetensors"
FORMAT_VERSION = 1  # covers the meaning of the inputs too

_LARGEST_SIZE = 1024
_LARGEST_CONFIG_BYTES = 1 << 16


def find_folder(name: str | os.PathLike[str]) -> Path | None:
    """The shipped model's name comes first, then a folder that holds a Hidformer."""
    if isinstance(name, str) and name.lower() == NAME:
        return SHIPPED
    # Unlike Path's methods, these do not raise on a name that the file system rejects.
    folder = Path(os.path.expanduser(name))  # noqa: PTH111
    return folder if name and os.path.isfile(folder / CONFIG_FILE) else None  # noqa: PTH113


@dataclass(frozen=True, eq=False)
class Checkpoint:
    sizes: Sizes
    weights: Mapping[str, NDArray[np.float32]]
    trained_until: ServerTime | None


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    until = None if checkpoint.trained_until is None else format_time(checkpoint.trained_until)
    config = {"format_version": FORMAT_VERSION, "trained_until": until, "sizes": asdict(checkpoint.sizes)}
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(folder / WEIGHTS_FILE, save(dict(checkpoint.weights)))
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def load_checkpoint(folder: Path) -> Checkpoint:
    sizes, trained_until = _read_config(folder / CONFIG_FILE)
    path = folder / WEIGHTS_FILE
    try:
        verify_checksum(path)
        stored = load_file(path)
    except (SafetensorError, OSError, TypeError) as error:
        raise BarcastError(f"Cannot read {path}: it is missing or damaged ({error}). Copy it again.") from error
    weights = {}

    def checked(name: str, shape: tuple[int, ...], deviation: float) -> Array:
        tensor = stored.pop(name, None)
        if tensor is None or tensor.shape != shape or tensor.dtype != np.float32 or not np.isfinite(tensor).all():
            raise _mismatch(path, f"has no {name} of finite float32 values in the shape {list(shape)}")
        if deviation:
            refuse_zeroed(path, name, tensor)
        weights[name] = tensor
        return tensor

    Builder(sizes, checked).quantile_model()
    if stored:
        raise _mismatch(path, f"has more tensors than {CONFIG_FILE} says, such as {min(stored)}")
    return Checkpoint(sizes, weights, trained_until)


def _read_config(path: Path) -> tuple[Sizes, ServerTime | None]:
    try:
        with path.open("rb") as file:
            config = json.loads(file.read(_LARGEST_CONFIG_BYTES))
        if (version := config["format_version"]) != FORMAT_VERSION:
            raise BarcastError(
                f"{path} has the format version {version}, and this Barcast reads {FORMAT_VERSION}. "
                "Use the Barcast that trained it, or train it again."
            )
        sizes = Sizes(**{field.name: config["sizes"][field.name] for field in fields(Sizes)})
        until = config["trained_until"]
        trained_until = None if until is None else int(np.datetime64(until, "s").astype(np.int64))
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise _mismatch(path, f"is missing or damaged ({error!r})") from error
    for name, size in asdict(sizes).items():
        if type(size) is not int or not 1 <= size <= _LARGEST_SIZE:
            raise _mismatch(path, f"must give {name} as a whole number from 1 to {_LARGEST_SIZE:,}, not {size!r}")
    if sizes.reach > LONGEST_REACH or sizes.frequency_tokens[0] < 1:
        raise _mismatch(path, f"has windows that hold too few segments, or span over {LONGEST_REACH} bars")
    return sizes, trained_until


def _mismatch(path: Path, cause: str) -> BarcastError:
    return BarcastError(f"{path} {cause}. Use the {CONFIG_FILE} and the {WEIGHTS_FILE} of one checkpoint.")
