import numpy as np
import pytest

from core.models.hidformer.checkpoint import Checkpoint, save_checkpoint
from core.models.hidformer.network import Sizes
from core.models.hidformer.weights import Builder

SMALL = Sizes(
    window=12, segment=3, stride=2, width=6, heads=3, head_width=4, depth=5, hop=2, decoder_width=7, horizon=4
)


def random_builder(sizes=SMALL, seed=0, dtype=np.float64):
    """Return a builder none of whose tensors is zero, and the dictionary that it fills with them."""
    random, tensors = np.random.default_rng(seed), {}

    def draw(name, shape, deviation):
        tensors[name] = random.normal(0, 0.3, shape).astype(dtype)
        return tensors[name]

    return Builder(sizes, draw), tensors


def random_checkpoint(seed=0):
    builder, tensors = random_builder(seed=seed, dtype=np.float32)
    builder.quantile_model()
    return Checkpoint(SMALL, tensors, 1_600_000_000)


@pytest.fixture
def folder(tmp_path):
    save_checkpoint(random_checkpoint(), tmp_path / "mine")
    return tmp_path / "mine"
