"""A checkpoint is two folders, the model's and the tokenizer's, each with a config.json and a model.safetensors.

`Checkpoint` is one loaded to forecast with. `Stored` is one folder as its files hold it, to train or to write.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from core.arrays import Array
from core.errors import BarcastError
from core.models.integrity import refuse_zeroed, verify_checksum, write_weights
from core.models.kronos.config import (
    CONFIG_FILE,
    FINE_HEADS,
    Config,
    Manifest,
    PredictorConfig,
    TokenizerConfig,
    read_config,
    read_object,
    write_manifest,
)
from core.models.kronos.folding import (
    Tensors,
    fold_coarse_tokenizer,
    fold_predictor,
    fold_tokenizer,
    rotary_frequencies,
)
from core.models.kronos.predictor import Predictor
from core.models.kronos.tokenizer import Tokenizer

WEIGHTS_FILE = "model.safetensors"

_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
_FLOATS = ("F16", "F32", "F64")
_BLOCK_WEIGHT = re.compile(r"(transformer|encoder|decoder)\.\d+\..*weight")
_MAY_START_AT_ZERO = re.compile(r"^time_emb\.|\.bias$")

Folded = TypeVar("Folded")

# The reference cannot load a config without these keys, though they only steer its own training.
_NO_DROPOUT = {"attn_dropout_p": 0.0, "ffn_dropout_p": 0.0, "resid_dropout_p": 0.0}
_QUANTISER = {"beta": 0.05, "gamma0": 1.0, "gamma": 1.1, "zeta": 0.05, "group_size": 1}
# Rotary frequencies, the quantiser's powers of two, and calendar tables that are not learned.
_CONSTANTS = (".inv_freq", "basis", ".emb.weight")
_FLOAT32 = np.empty(0, dtype=np.float32)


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


@dataclass(frozen=True, eq=False)
class Stored:
    config: Mapping[str, object]
    weights: Mapping[str, Array]  # float32
    constants: Mapping[str, Array]

    def with_weights(self, weights: Mapping[str, Array]) -> "Stored":
        return replace(self, weights=weights)


def read_stored(folder: Path) -> Stored:
    """Read a folder that `load_checkpoint` has accepted."""
    tensors = dict(sorted(load_file(folder / WEIGHTS_FILE).items()))
    constants = {name: tensors.pop(name) for name in list(tensors) if name.endswith(_CONSTANTS)}
    weights = {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}
    return Stored(read_object(folder / CONFIG_FILE), weights, constants)


def write_checkpoint(folder: Path, model: Stored, tokenizer: Stored, manifest: Manifest) -> None:
    for part, stored in ((folder / "model", model), (folder / "tokenizer", tokenizer)):
        part.mkdir()
        (part / CONFIG_FILE).write_text(json.dumps(stored.config, indent=2, sort_keys=True) + "\n", encoding="utf-8")
        write_weights(part / WEIGHTS_FILE, save({**stored.weights, **stored.constants}))
    write_manifest(folder / "model", manifest)


def fresh_predictor(config: PredictorConfig, rng: np.random.Generator) -> Stored:
    fold_predictor(weights := _Fresh(rng), config)
    constants = _frequencies(weights, config.d_model // config.n_heads)
    constants["dep_layer.cross_attn.rotary.inv_freq"] = rotary_frequencies(config.d_model // FINE_HEADS, _FLOAT32)
    return Stored(asdict(config) | _NO_DROPOUT | {"token_dropout_p": 0.0}, dict(weights), constants)


def fresh_tokenizer(config: TokenizerConfig, rng: np.random.Generator) -> Stored:
    weights = _Fresh(rng)
    fold_coarse_tokenizer(weights, fold_tokenizer(weights, config))
    # The four prices are nearly equal, so the encoder starts from the close and the others' distances from it.
    by_open, by_high, by_low, by_close, by_volume, by_amount = weights["embed.weight"].T
    by_close = 2 * by_close - by_open - by_high - by_low
    weights["embed.weight"] = np.stack([by_open, by_high, by_low, by_close, by_volume / 3, by_amount / 3], axis=1)
    constants = _frequencies(weights, config.d_model // config.n_heads) | {
        "tokenizer.bsq.basis": 2 ** np.arange(config.s1_bits + config.s2_bits)[::-1],
        "tokenizer.bsq.group_basis": np.ones(1, dtype=np.int64),
    }
    return Stored(asdict(config) | _NO_DROPOUT | _QUANTISER, dict(weights), constants)


def _frequencies(weights: Mapping[str, Array], head_width: int) -> dict[str, Array]:
    blocks = (name.removesuffix(".norm1.weight") for name in weights if name.endswith(".norm1.weight"))
    return {f"{block}.self_attn.rotary.inv_freq": rotary_frequencies(head_width, _FLOAT32) for block in blocks}


class _Fresh(dict[str, Array]):
    """Draws each tensor as folding asks for it, so that the names and shapes are written down only there."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def read(self, name: str, *shape: int) -> Array:
        if "norm" in name:
            tensor = np.ones(shape)
        elif name.startswith("time_emb"):
            tensor = np.zeros(shape)  # so a minute that the data never show adds nothing, rather than noise
        elif name == "embed.bias":
            tensor = self._rng.normal(0, 1, shape)  # without it, the first norm would erase the price level
        elif name.endswith(".bias"):
            tensor = np.zeros(shape)
        else:
            quiet = name.startswith("head") or name.endswith(("out_proj.weight", "w2.weight"))
            tensor = self._rng.normal(0, (0.3 if quiet else 1) * shape[-1] ** -0.5, shape)
        self[name] = tensor.astype(np.float32)
        return self[name]
