import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.checkpoints import write_random_checkpoint
from tests.conftest import ROOT
from tests.synthetic import random_bars, write_export

needs_reference = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("sktime")), reason="needs the reference extra"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_random_checkpoint(tmp_path_factory.mktemp("kronos"), s1_bits=7, s2_bits=4)


def verify_after(setup, *arguments):
    """Run the command in a process that has first run `setup`."""
    command = [sys.executable, "-c", f"{setup}; from bridge.cli import main; main()", "verify", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=ROOT)
    assert "Traceback" not in result.stderr
    return result


@needs_reference
def test_each_stage_shows_its_worst_cell(barcast, folder, tmp_path):
    result = barcast("verify", "--model", folder, "--bars", write_export(random_bars(60), tmp_path / "EURUSD_H1.csv"))
    assert result.returncode == 0, result.stderr
    assert "worst cell" in result.stdout.splitlines()[0]
    for case in ("growing", "sliding", "overfull"):
        for stage in ("normalised", "stamps", "latent", "tokens", "coarse logits", "fine logits", "forecast"):
            assert f"{case}: {stage}" in result.stdout


@needs_reference
def test_a_mismatch_fails_and_names_the_stage(folder):
    result = verify_after(
        "from core.models.kronos import layers; layers._NORM_EPSILON = 1e-3", "--model", folder, "--json"
    )
    report = json.loads(result.stdout)
    first = next(stage for stage in report["stages"] if not stage["passed"])
    assert (result.returncode, report["passed"], first["stage"]) == (1, False, "latent")
    assert abs(first["ours"] - first["reference"]) == pytest.approx(first["difference"], rel=1e-3)
    assert "first at the stage latent" in result.stderr


def test_missing_reference_says_how_to_install_it(folder):
    result = verify_after("import sys; sys.modules['torch'] = None", "--model", folder)
    assert result.returncode == 1
    assert f'"{sys.executable}" -m pip install "barcast[reference]"' in result.stderr


def test_a_baseline_has_nothing_to_verify(barcast):
    assert "Name a Kronos model" in barcast.error("verify", "--model", "random-walk")
