"""Saving, loading, finding and mixing checkpoints."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from core import BarcastError, load_model
from core.models.hidformer.checkpoint import load_checkpoint, save_checkpoint
from core.models.hidformer.forecaster import Hidformer
from core.training.blending import mix_weights
from tests.conftest import ROOT
from tests.core.models.hidformer.conftest import random_checkpoint
from tests.synthetic import random_bars

BARS = random_bars(300)


def bands(checkpoint):
    return Hidformer("", checkpoint).forecast(BARS).quantiles


def test_a_saved_folder_loads_by_its_path_and_forecasts_exactly_as_before(folder):
    model = load_model(str(folder))
    assert (model.name, model.trained_until) == ("mine", 1_600_000_000)
    assert (model.forecast(BARS).quantiles == bands(random_checkpoint())).all()
    assert model.fingerprint == Hidformer("", random_checkpoint()).fingerprint
    assert model.fingerprint != Hidformer("", random_checkpoint(seed=1)).fingerprint


def test_a_soft_update_of_0_changes_nothing_and_of_1_copies():
    old, new = random_checkpoint(0), random_checkpoint(1)
    for tau, expected in ((0, old), (1, new)):
        assert (bands(replace(old, weights=mix_weights(old.weights, new.weights, tau))) == bands(expected)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"trained_until": "soon"}, "damaged"),
        ({"sizes": {"width": 8}}, "in the shape [51, 8]"),
        ({"sizes": {"width": "6"}}, "width as a whole number"),
        ({"sizes": {"depth": 10**9}}, "depth as a whole number"),
        ({"sizes": {"hop": 1000}}, "span over"),
        ({"sizes": {"segment": 12}}, "too few segments"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, change, message):
    path = folder / "hidformer.json"
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | change | {"sizes": config["sizes"] | change.get("sizes", {})}))
    with pytest.raises(BarcastError, match=re.escape(message)):
        load_checkpoint(folder)


@pytest.mark.parametrize("name", ["hidformer.json", "model.safetensors"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(BarcastError, match=f"{name}.*damaged"):
        load_model(folder)


@pytest.mark.parametrize(("name", "message"), [("decoder.bias", "finite"), ("spare", "more tensors")])
def test_broken_or_spare_tensors_are_refused(tmp_path, name, message):
    checkpoint = random_checkpoint()
    save_checkpoint(replace(checkpoint, weights=checkpoint.weights | {name: np.full(7, np.nan, np.float32)}), tmp_path)
    with pytest.raises(BarcastError, match=message):
        load_model(tmp_path)


def test_mistaken_names_get_advice():
    with pytest.raises(BarcastError, match="Did you mean hidformer"):
        load_model("hidformr")
    with pytest.raises(BarcastError, match="has no tokenizer"):
        load_model("Hidformer", tokenizer="base")


def test_the_shipped_model_forecasts_without_torch():
    script = (
        "import sys, core, tests.synthetic as made; sys.modules['torch'] = None;"
        "print(core.load_model('hidformer').forecast(made.random_bars()).is_finite)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "True"
