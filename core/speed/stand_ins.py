"""Random weights in the shapes of the published models, which cost as much to run and need no download."""

from pathlib import Path

import numpy as np

from core.kronos.config import PredictorConfig, TokenizerConfig
from core.kronos.hub import MODELS
from core.kronos.manifest import Manifest
from core.kronos.stored import fresh_predictor, fresh_tokenizer, write_checkpoint

_TOKENIZER = TokenizerConfig(10, 10, d_model=256, n_heads=4, ff_dim=512, d_in=6, n_enc_layers=4, n_dec_layers=4)
_PREDICTORS = {
    "kronos-mini": PredictorConfig(10, 10, d_model=256, n_heads=4, ff_dim=512, n_layers=4, learn_te=True),
    "kronos-small": PredictorConfig(10, 10, d_model=512, n_heads=8, ff_dim=1024, n_layers=8, learn_te=True),
    "kronos-base": PredictorConfig(10, 10, d_model=832, n_heads=16, ff_dim=2048, n_layers=12, learn_te=True),
}


def write_stand_in(name: str, folder: Path) -> None:
    """Fill an empty folder with a checkpoint like one of `hub.MODELS`."""
    rng = np.random.default_rng(0)
    parts = fresh_predictor(_PREDICTORS[name], rng), fresh_tokenizer(_TOKENIZER, rng)
    write_checkpoint(folder, *parts, Manifest(MODELS[name].context))
