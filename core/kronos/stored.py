"""A model or a tokenizer as its files hold it, before folding: read, made afresh, and written."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from core.arrays import Array
from core.integrity import write_weights
from core.kronos.checkpoint import WEIGHTS_FILE
from core.kronos.config import CONFIG_FILE, FINE_HEADS, PredictorConfig, TokenizerConfig, read_object
from core.kronos.folding import fold_coarse_tokenizer, fold_predictor, fold_tokenizer, rotary_frequencies
from core.kronos.manifest import Manifest, write_manifest

# The reference cannot load a config without these keys, though they only steer its own training.
_NO_DROPOUT = {"attn_dropout_p": 0.0, "ffn_dropout_p": 0.0, "resid_dropout_p": 0.0}
_QUANTISER = {"beta": 0.05, "gamma0": 1.0, "gamma": 1.1, "zeta": 0.05, "group_size": 1}
# Rotary frequencies, the quantiser's powers of two, and calendar tables that are not learned.
_CONSTANTS = (".inv_freq", "basis", ".emb.weight")
_FLOAT32 = np.empty(0, dtype=np.float32)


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
