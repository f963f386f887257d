"""The soft update: move a checkpoint's weights part of the way towards another's. It needs no torch."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from core.errors import BarcastError
from core.market.clock import ServerTime
from core.models.hidformer.checkpoint import find_folder, load_checkpoint, save_checkpoint
from core.models.kronos import Kronos
from core.models.kronos.checkpoint import Stored, read_stored, write_checkpoint
from core.models.kronos.config import Manifest
from core.models.registry import load_model
from core.training.folder import workspace
from core.training.task import Weights


def mix_weights(old: Weights, new: Weights, tau: float) -> Weights:
    """Return (1 - tau) * old + tau * new, tensor by tensor. A tensor that is the same in both stays exactly so."""
    if not 0 <= tau <= 1:
        raise BarcastError(f"tau must be from 0 (the old weights) to 1 (the new ones), not {tau}.")
    for name in sorted({*old, *new}):
        if name not in old or name not in new or old[name].shape != new[name].shape:
            raise BarcastError(f"The two models differ in the shape of {name}. Mix a model with one tuned from it.")
    return {
        name: np.asarray((1 - tau) * old[name].astype(np.float64) + tau * new[name].astype(np.float64), np.float32)
        for name in old
    }


def soft_update(old: str, new: Path, tau: float, out: Path, *, tokenizer: str | None = None) -> None:
    """Write the checkpoint (1 - tau) * old + tau * new into `out`, which must be new or empty.

    `old` is a name or a folder, and `tokenizer` is its tokenizer, if it is a Kronos that brings none.
    """
    before, after = load_model(old, tokenizer), load_model(new)
    until = max((model.trained_until for model in (before, after) if model.trained_until is not None), default=None)
    with workspace(out, {"model": old, "tau": tau}) as (_, folder):
        if isinstance(before, Kronos) and isinstance(after, Kronos):
            _blend_kronos(before, after, tau, until, folder)
        elif (old_folder := find_folder(old)) and (new_folder := find_folder(new)):
            _blend_hidformer(old_folder, new_folder, tau, until, folder)
        else:
            raise BarcastError(f"{old} and {new} are not of one architecture. Mix a model with one tuned from it.")


def _blend_kronos(old: Kronos, new: Kronos, tau: float, until: ServerTime | None, folder: Path) -> None:
    def mixed(old_folder: Path, new_folder: Path) -> Stored:
        stored = read_stored(old_folder)
        return stored.with_weights(mix_weights(stored.weights, read_stored(new_folder).weights, tau))

    before, after = old.checkpoint, new.checkpoint
    _refuse_other_sizes(before.predictor.config, after.predictor.config)
    _refuse_other_sizes(before.tokenizer.config, after.tokenizer.config)
    model = mixed(before.model_folder, after.model_folder)
    tokenizer = mixed(before.tokenizer_folder, after.tokenizer_folder)
    write_checkpoint(folder, model, tokenizer, Manifest(new.context, until))


def _blend_hidformer(old: Path, new: Path, tau: float, until: ServerTime | None, folder: Path) -> None:
    before, after = load_checkpoint(old), load_checkpoint(new)
    _refuse_other_sizes(before.sizes, after.sizes)
    weights = mix_weights(before.weights, after.weights, tau)
    save_checkpoint(replace(after, weights=weights, trained_until=until), folder)


def _refuse_other_sizes(old: object, new: object) -> None:
    """Equal tensors do not prove it: the number of heads, for one, changes no shape."""
    if changed := [name for name, size in vars(old).items() if size != getattr(new, name)]:
        raise BarcastError(f"The two models differ in {', '.join(changed)}. Mix a model with one tuned from it.")
