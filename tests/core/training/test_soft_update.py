import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from core import BarcastError, load_model
from core.models.hidformer.checkpoint import Checkpoint, save_checkpoint
from core.models.hidformer.network import Sizes
from core.models.hidformer.weights import Builder, Drawn
from core.models.kronos.config import Manifest, write_manifest
from core.training import soft_update
from core.training.blending import mix_weights
from tests.checkpoints import write_random_checkpoint
from tests.conftest import ROOT


def kronos(folder, seed, until):
    write_manifest(write_random_checkpoint(folder, seed) / "model", Manifest(128, until))
    return folder


def hidformer(folder, seed, until):
    Builder(Sizes(), drawn := Drawn(seed)).quantile_model()
    save_checkpoint(Checkpoint(Sizes(), drawn.tensors, until), folder)
    return folder


@pytest.mark.parametrize("write", [kronos, hidformer])
def test_every_tensor_moves_by_tau_and_the_later_date_is_kept(tmp_path, write):
    old, new, out = write(tmp_path / "old", 0, 7_200), write(tmp_path / "new", 1, 3_600), tmp_path / "out"
    soft_update(str(old), new, 0.25, out)
    assert load_model(out).trained_until == 7_200
    for file in old.rglob("*.safetensors"):
        before, after, mixed = (load_file(folder / file.relative_to(old)) for folder in (old, new, out))
        assert mixed.keys() == before.keys()
        for name, tensor in mixed.items():
            np.testing.assert_allclose(tensor, 0.75 * before[name] + 0.25 * after[name], atol=1e-6)


def test_frozen_tokenizer_comes_through_bit_for_bit(base, tmp_path):
    soft_update(str(base / "model"), base, 0.3, tmp_path / "out", tokenizer=str(base / "tokenizer"))
    before, after = (load_file(folder / "tokenizer/model.safetensors") for folder in (base, tmp_path / "out"))
    assert all((before[name] == after[name]).all() for name in before)


def test_other_shapes_and_bad_requests_are_refused_and_leave_nothing(base, tmp_path):
    out = tmp_path / "out"
    for new, tau, cause in [
        (write_random_checkpoint(tmp_path / "wide", ff_dim=64), 0.5, "differ in ff_dim"),
        (write_random_checkpoint(tmp_path / "heads", n_heads=4), 0.5, "differ in n_heads"),
        (hidformer(tmp_path / "hidformer", 0, None), 0.5, "not of one architecture"),
        (base, 1.5, "tau must be"),
        (base, float("nan"), "tau must be"),
    ]:
        with pytest.raises(BarcastError, match=cause):
            soft_update(str(base), new, tau, out)
        assert not out.exists()
    with pytest.raises(BarcastError, match="overwrites nothing"):
        soft_update(str(base), base, 0.5, base)
    with pytest.raises(BarcastError, match="shape of a"):
        mix_weights({"a": np.zeros(3)}, {"a": np.zeros(1)}, 0.5)


def test_without_torch_it_works_and_training_says_what_to_install(base, tmp_path):
    script = f"""
import sys
from pathlib import Path
from core import training
from tests.synthetic import random_bars
training.soft_update({str(base)!r}, Path({str(base)!r}), 0.5, Path({str(tmp_path / "mixed")!r}))
assert "torch" not in sys.modules
sys.modules["torch"] = None
training.train("kronos-nano", [random_bars()], Path({str(tmp_path / "trained")!r}))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert [path.name for path in tmp_path.iterdir()] == ["mixed"]
    assert result.stderr.strip().endswith(f'"{sys.executable}" -m pip install "barcast[train]"')
