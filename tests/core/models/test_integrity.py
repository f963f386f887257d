"""Weights with zeros where a crash or a broken copy would leave them."""

import shutil

import numpy as np
import pytest

from core import BarcastError, load_model
from core.models.hidformer.checkpoint import Checkpoint, save_checkpoint
from core.models.hidformer.checkpoint import load_checkpoint as load_hidformer
from core.models.hidformer.weights import Builder, Drawn
from core.models.kronos.checkpoint import fresh_predictor, fresh_tokenizer, write_checkpoint
from core.models.kronos.config import Manifest
from tests.conftest import ROOT
from tests.synthetic import random_bars

SHIPPED = ROOT / "core/models/weights"
every_part = pytest.mark.parametrize("part", ["hidformer", "kronos-nano/model", "kronos-nano/tokenizer"])


def zero(path, share, count=None):
    """Zero `count` bytes from a share of the way through the file, or all the rest."""
    content = np.fromfile(path, np.uint8)
    content[int(len(content) * share) :][:count] = 0
    content.tofile(path)


@pytest.fixture
def copy(tmp_path, part):
    name = part.partition("/")[0]
    return shutil.copytree(SHIPPED / name, tmp_path / name), tmp_path / part / "model.safetensors"


@every_part
def test_a_few_lost_bytes_of_the_shipped_weights_are_refused(copy):
    folder, path = copy
    zero(path, 0.5, 3)
    with pytest.raises(BarcastError, match=r"model.safetensors is damaged: it does not match"):
        load_model(folder)


@every_part
@pytest.mark.parametrize(("share", "count"), [(0.5, None), (0.7, 4096), (0.9, 512)])
def test_weights_with_no_checksum_load_until_a_stretch_is_zeroed(copy, share, count):
    folder, path = copy
    path.with_suffix(".safetensors.sha256").unlink()
    assert load_model(folder).forecast(random_bars(), horizon=1).is_finite
    zero(path, share, count)
    with pytest.raises(BarcastError, match=r"model.safetensors is damaged: \S+ holds a stretch of zeros"):
        load_model(folder)


@pytest.mark.parametrize("kind", ["hidformer", "kronos-nano"])
def test_the_true_zeros_of_starting_weights_load_and_a_saved_file_is_checked(tmp_path, kind):
    if kind == "hidformer":
        sizes = load_hidformer(SHIPPED / kind).sizes
        Builder(sizes, drawn := Drawn(0)).quantile_model()
        save_checkpoint(Checkpoint(sizes, drawn.tensors, None), tmp_path)
    else:
        shipped, rng = load_model(kind).checkpoint, np.random.default_rng(0)
        parts = fresh_predictor(shipped.predictor.config, rng), fresh_tokenizer(shipped.tokenizer.config, rng)
        write_checkpoint(tmp_path, *parts, Manifest())
    assert load_model(tmp_path).forecast(random_bars(), horizon=1).is_finite
    zero(min(tmp_path.rglob("*.safetensors")), 0.9, 8)
    with pytest.raises(BarcastError, match="does not match"):
        load_model(tmp_path)
