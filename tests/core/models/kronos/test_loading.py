import json
import os
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from core import BarcastError, load_model
from core.market.clock import format_time
from core.models.kronos.hub import find_sources
from tests.checkpoints import write_random_checkpoint
from tests.synthetic import random_bars

BARS = random_bars(100)


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def rewrite(path, changes):
    """Change some entries of a config or weights file. None removes one."""
    stored = json.loads(path.read_text()) if path.suffix == ".json" else load_file(path)
    stored = {name: value for name, value in (stored | changes).items() if value is not None}
    path.write_text(json.dumps(stored)) if path.suffix == ".json" else save_file(stored, path)


def refusal(*names):
    with pytest.raises(BarcastError) as caught:
        load_model(*names)
    return str(caught.value)


def test_every_way_to_name_the_folders_gives_the_same_model(folder, model):
    for names in [(str(folder),), (folder, folder), (folder / "model", str(folder / "tokenizer"))]:
        assert (load_model(*names).forecast(BARS).paths == model.forecast(BARS).paths).all()


def test_double_precision_and_computed_frequencies_give_the_same_model(copy, model):
    path = copy / "model" / "model.safetensors"
    rewrite(path, {name: None if "inv_freq" in name else t.astype(float) for name, t in load_file(path).items()})
    np.testing.assert_allclose(load_model(copy).forecast(BARS).quantiles, model.forecast(BARS).quantiles, rtol=1e-6)


def test_fingerprint_follows_the_weights_and_not_the_folder(copy, model, tmp_path):
    other = write_random_checkpoint(tmp_path / "other", seed=1)
    assert load_model(copy).fingerprint == model.fingerprint
    assert load_model(other, copy).fingerprint != model.fingerprint
    assert load_model(copy, other).fingerprint != model.fingerprint


def test_fingerprint_never_describes_weights_that_came_later(copy):
    model = load_model(copy)
    write_random_checkpoint(copy, seed=1)
    os.utime(copy / "model" / "model.safetensors", (0, 0))
    with pytest.raises(BarcastError, match="changed since it was loaded"):
        _ = model.fingerprint


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("model/model.safetensors", {"norm.weight": None}, "has no tensor norm.weight"),
        ("model/model.safetensors", {"norm.weight": np.ones(31)}, "shape [31], but config.json needs [32]"),
        ("model/model.safetensors", {"norm.weight": np.full(32, np.nan)}, "norm.weight that are not finite"),
        ("model/model.safetensors", {"norm.weight": np.full(32, 1e300)}, "norm.weight that are not finite"),
        ("tokenizer/model.safetensors", {"head.bias": np.ones(6, np.int8)}, "stores head.bias as I8"),
        ("model/config.json", {"n_layers": 1}, "more layers than config.json says"),
        ("model/config.json", {"n_layers": 3}, "has no tensor transformer.2."),
        ("model/config.json", {"n_layers": 10**9}, "n_layers must be a whole number from 1 to 128"),
        ("model/config.json", {"d_model": 8192}, "config.json needs [64, 8192]"),
        ("model/config.json", {"d_model": "32"}, "d_model must be a whole number"),
        ("model/config.json", {"n_heads": 3}, "does not split into 3 heads"),
        ("model/config.json", {"n_heads": 4}, "inv_freq in the shape [8]"),
        ("model/config.json", {"learn_te": False}, "has no tensor time_emb.minute_embed.emb.weight"),
        ("model/config.json", {"learn_te": "no"}, "true or false"),
        ("model/config.json", {"ff_dim": None}, "has no ff_dim"),
        ("tokenizer/config.json", {"s1_bits": 5, "s2_bits": 7}, "tokens of 6 and 6 bits"),
        ("tokenizer/config.json", {"d_in": 4}, "d_in must be 6"),
    ],
)
def test_a_faulty_checkpoint_is_refused_with_the_cause(copy, file, changes, message):
    rewrite(copy / file, changes)
    assert message in refusal(copy)


def test_bfloat16_is_refused_with_the_remedy(copy):
    path = copy / "model" / "model.safetensors"
    rewrite(path, {"norm.weight": np.ones(32, np.float16)})
    content = path.read_bytes()
    size = int.from_bytes(content[:8], "little")
    path.write_bytes((size + 1).to_bytes(8, "little") + content[8:].replace(b'"F16"', b'"BF16"', 1))
    assert "as BF16. Save the weights as float32" in refusal(copy)


@pytest.mark.parametrize("kept", [0, 4, 200, -1])
def test_truncated_weights_are_refused(copy, kept):
    path = copy / "model" / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    assert f"{path}: it may be truncated" in refusal(copy)


@pytest.mark.parametrize("content", [b"", b"[1]", b"\xff{", b"[" * 100_000, b" " * (2 << 20)], ids=len)
def test_a_config_that_is_no_json_object_is_refused(copy, content):
    (copy / "model" / "config.json").write_bytes(content)
    assert "Use the config.json that came with the weights" in refusal(copy)


def test_a_pickle_is_never_opened(copy):
    (copy / "model" / "model.safetensors").rename(copy / "model" / "pytorch_model.bin")
    assert "only pytorch_model.bin. That is a pickle" in refusal(copy)


def test_wrong_names_are_explained(copy):
    assert "Did you mean kronos-small?" in refusal("kronos-smal")
    assert "Did you mean garch?" in refusal("garh")
    assert "kronos-nano, kronos-mini, kronos-small, kronos-base, hidformer" in refusal(copy / "absent")
    assert "no model or folder" in refusal("")
    assert "--tokenizer" in refusal(copy / "model")
    assert 'no folder "owner/name"' in refusal("owner/name")
    assert "holds a Kronos model" in refusal(copy / "tokenizer", copy / "model")
    assert "is a file" in refusal(copy / "model" / "model.safetensors")
    assert "neither config.json nor model/config.json" in refusal(copy.parent)
    assert "trained with NeoQuasar/Kronos-Tokenizer-2k" in refusal("kronos-mini", "NeoQuasar/Kronos-Tokenizer-base")
    (copy / "model" / "model.safetensors").unlink()
    assert "has no model.safetensors" in refusal(copy)


def test_manifest_gives_the_context_and_the_last_bar_seen(copy):
    assert (load_model(copy).context, load_model(copy).trained_until) == (512, None)
    manifest = {"format_version": 1, "context": 200, "trained_until": "1970-01-02 01:00:00"}
    (copy / "model" / "barcast.json").write_text(json.dumps(manifest))
    for model in (load_model(copy), load_model(copy / "model", copy / "tokenizer")):
        assert (model.context, model.trained_until) == (200, 90_000)
    for changes, cause in [
        ({"format_version": 2, "context": "new"}, "in format 2, but this Barcast reads only up to 1. Upgrade"),
        ({"context": 0}, "a context from 2"),
        ({"trained_until": "soon"}, "trained_until must be"),
    ]:
        (copy / "model" / "barcast.json").write_text(json.dumps(manifest | changes))
        assert cause in refusal(copy)


def test_published_weights_may_have_seen_bars_until_their_upload():
    assert format_time(find_sources("kronos-mini", None).manifest.trained_until) == "2025-07-01 00:00:00"
