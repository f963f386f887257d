"""What the suite's own shortcuts could hide."""

import os
import subprocess
import sys

import pytest

from tests.conftest import BARCAST, ROOT
from tests.long import COLLECTED, PREFIXES


def test_each_entry_in_the_list_of_long_tests_names_a_test(pytestconfig):
    assert [prefix for prefix in PREFIXES if not (ROOT / prefix.partition("::")[0]).exists()] == []
    if pytestconfig.args_source is pytest.Config.ArgsSource.ARGS:
        pytest.skip("needs the whole suite to be collected")
    ids = pytestconfig.stash[COLLECTED]
    files = {name.partition("::")[0] for name in ids}  # without PyTorch, some are not among them
    named = [prefix for prefix in PREFIXES if prefix.partition("::")[0] in files]
    assert [prefix for prefix in named if not any(name.startswith(prefix) for name in ids)] == []


def test_a_forked_command_answers_as_a_new_process_does(barcast, tmp_path):
    arguments = ["status", str(tmp_path / "missing.yaml")]
    new = subprocess.run([*BARCAST, *arguments], capture_output=True, text=True, cwd=ROOT)
    forked = barcast(*arguments)
    assert (forked.returncode, forked.stdout, forked.stderr) == (1, new.stdout, new.stderr)
    assert "missing.yaml" in new.stderr


# A fork finds its modules imported in one order, and a cycle may fail only in another.
IMPORT_EACH_FIRST = """
import importlib, pathlib, sys
packages = ("bridge", "config", "core", "strategies")
for path in sorted(path for package in packages for path in pathlib.Path(package).rglob("[!_]*.py")):
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    print(path)
    importlib.import_module(".".join(path.with_suffix("").parts))
"""


def test_each_module_can_be_imported_first():
    pytest.importorskip("torch")
    result = subprocess.run([sys.executable, "-c", IMPORT_EACH_FIRST], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stdout[-100:] + result.stderr
    assert "bridge/setup.py" in result.stdout.replace(os.sep, "/")
