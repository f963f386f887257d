"""Load a checkpoint: two folders, each with a config.json and a model.safetensors."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open

from core.arrays import Array
from core.errors import BarcastError
from core.integrity import refuse_zeroed, verify_checksum
from core.kronos.arrays import Tensors
from core.kronos.config import CONFIG_FILE, Config, PredictorConfig, TokenizerConfig, read_config
from core.kronos.folding import fold_predictor, fold_tokenizer
from core.kronos.predictor import Predictor
from core.kronos.tokenizer import Tokenizer

WEIGHTS_FILE = "model.safetensors"

_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_FLOATS = ("F16", "F32", "F64")
_BLOCK_WEIGHT = re.compile(r"(transformer|encoder|decoder)\.\d+\..*weight")
_MAY_START_AT_ZERO = re.compile(r"^time_emb\.|\.bias$")

Folded = TypeVar("Folded")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    predictor: Predictor
    tokenizer: Tokenizer
    model_folder: Path
    tokenizer_folder: Path
    weights_modified_ns: tuple[int, ...]

    @cached_property
    def digest(self) -> str:
        """Identify the weights. The files are hashed, as folded weights differ in rounding between machines."""
        digest = hashlib.sha256(repr((self.predictor.config, self.tokenizer.config)).encode())
        for folder, modified_ns in zip(
            (self.model_folder, self.tokenizer_folder), self.weights_modified_ns, strict=True
        ):
            path = folder / WEIGHTS_FILE
            if not path.is_file() or path.stat().st_mtime_ns != modified_ns:
                raise BarcastError(f"{path} has changed since it was loaded. Load the model again.")
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def load_checkpoint(model_folder: Path, tokenizer_folder: Path) -> Checkpoint:
    model = read_config(model_folder, PredictorConfig)
    tokenizer = read_config(tokenizer_folder, TokenizerConfig)
    if (model.s1_bits, model.s2_bits) != (tokenizer.s1_bits, tokenizer.s2_bits):
        raise BarcastError(
            f"The model reads tokens of {model.s1_bits} and {model.s2_bits} bits, but the tokenizer in "
            f"{tokenizer_folder} writes {tokenizer.s1_bits} and {tokenizer.s2_bits}. Use the model's own tokenizer."
        )
    files = _weights_in(model_folder), _weights_in(tokenizer_folder)
    return Checkpoint(
        weights_modified_ns=tuple(path.stat().st_mtime_ns for path in files),
        predictor=_load(files[0], fold_predictor, model),
        tokenizer=_load(files[1], fold_tokenizer, tokenizer),
        model_folder=model_folder.absolute(),
        tokenizer_folder=tokenizer_folder.absolute(),
    )


def _weights_in(folder: Path) -> Path:
    if (folder / WEIGHTS_FILE).is_file():
        return folder / WEIGHTS_FILE
    if pickles := sorted(path.name for path in folder.iterdir() if path.suffix in _PICKLE_SUFFIXES):
        raise BarcastError(
            f"{folder} has no {WEIGHTS_FILE}, only {pickles[0]}. That is a pickle, which can run code, so Barcast "
            "does not open it. Save the model again with save_pretrained, which writes safetensors."
        )
    raise BarcastError(f"{folder} has no {WEIGHTS_FILE}. Put the weights beside {CONFIG_FILE}.")


def _load(path: Path, fold: Callable[[Tensors, Config], Folded], config: Config) -> Folded:
    try:
        verify_checksum(path)
        # A mapped file would stay in memory beside the folded weights until it is closed.
        with safe_open(path, framework="numpy", backend="pread") as file:
            tensors = _TensorFile(path, file)
            folded = fold(tensors, config)
    except (SafetensorError, OSError) as error:
        raise BarcastError(
            f"Cannot read {path}: it may be truncated or damaged ({error}). Delete it and download or copy it again."
        ) from error
    if spare := sorted(filter(_BLOCK_WEIGHT.fullmatch, tensors.unread)):
        raise tensors.mismatch(f"has more layers than {CONFIG_FILE} says, such as {spare[0]}")
    return folded


class _TensorFile:
    """Reads one tensor at a time, and checks it."""

    def __init__(self, path: Path, file: Any) -> None:
        self._path = path
        self._file = file
        self._names = frozenset(file.keys())
        self.unread = set(self._names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def read(self, name: str, *shape: int) -> Array:
        if name not in self._names:
            raise self.mismatch(f"has no tensor {name}")
        header = self._file.get_slice(name)
        if header.get_shape() != list(shape):
            raise self.mismatch(f"has {name} in the shape {header.get_shape()}, but {CONFIG_FILE} needs {list(shape)}")
        if header.get_dtype() not in _FLOATS:
            raise BarcastError(
                f"{self._path} stores {name} as {header.get_dtype()}. Save the weights as float32, float16 or float64."
            )
        with np.errstate(over="ignore"):
            tensor = self._file.get_tensor(name).astype(np.float32, copy=False)
        if not np.isfinite(tensor).all():
            raise BarcastError(f"{self._path} has values in {name} that are not finite. Use another checkpoint.")
        if not _MAY_START_AT_ZERO.search(name):
            refuse_zeroed(self._path, name, tensor)
        self.unread.discard(name)
        return tensor

    def mismatch(self, cause: str) -> BarcastError:
        return BarcastError(f"{self._path} {cause}. Use the weights and the {CONFIG_FILE} of the same checkpoint.")
