"""A user's strategy, and the files beside it."""

import pickle
import subprocess
import sys

import pytest

from config.loader import load_settings
from config.strategy import code_of, source_of
from core import BarcastError
from tests.conftest import ROOT

STRATEGY = """
from strategies import Strategy
{imports}

class Mine(Strategy):
    def decide(self, outlook):
        {inside}
        return 1, {said}
"""


def load(folder, files, imports="", said="WORD", inside="", name="mine.py"):
    settings = f"model: garch\nstrategy: {name}:Mine"
    main = {name: STRATEGY.format(imports=imports, said=said, inside=inside), "mine.yaml": settings}
    for file, text in (files | main).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, encoding="utf-8")
    return load_settings(folder / "mine.yaml").strategy


@pytest.mark.parametrize(
    ("files", "imports", "said"),
    [
        ({"helper.py": "WORD = '{}'"}, "import helper", "helper.WORD"),
        ({"helper.py": "\ufeffWORD = '{}'"}, "from helper import *", "WORD"),
        ({"a.py": "from b import WORD", "b.py": "import a\nWORD = '{}'"}, "from a import WORD", "WORD"),
        ({"helper.py": "WORD = '{}'"}, "from . import helper", "helper.WORD"),
        ({"lib/__init__.py": "from .b import WORD", "lib/b.py": "WORD = '{}'"}, "from lib import WORD", "WORD"),
        ({"lib/deep/b.py": "WORD = '{}'"}, "import lib.deep.b", "lib.deep.b.WORD"),
        ({"config.py": "markets = '{}'"}, "from config import markets", "markets"),
        ({"config/words.py": "WORD = '{}'"}, "from config.words import WORD", "WORD"),
        ({"core.py": "WORD = '{}'"}, "import core\nfrom core import Bars", "core.WORD"),
        ({"strategies.py": "WORD = '{}'"}, "from strategies import WORD", "WORD"),
        ({"random.py": "WORD = '{}'"}, "from random import WORD", "WORD"),
    ],
)
def test_a_strategy_imports_the_files_beside_it_and_an_edit_shows(tmp_path, files, imports, said):
    before = {name: sys.modules.get(name) for name in ("config", "core", "strategies", "random", "helper", "lib")}
    old, new = (
        load(tmp_path, {name: text.format(word) for name, text in files.items()}, imports, said)
        for word in ("old", "new")
    )
    assert (old.decide(None), new.decide(None)) == ((1, "old"), (1, "new"))
    assert source_of(old) != source_of(new)
    assert {name: sys.modules.get(name) for name in before} == before


@pytest.mark.parametrize("name", ["strategies.py", "config.py", "my-idea.v2.py"])
def test_a_strategys_file_may_have_any_name(tmp_path, name):
    assert load(tmp_path, {}, said="'here'", name=name).decide(None) == (1, "here")


def test_files_that_a_strategy_does_not_ask_for_are_neither_run_nor_counted(tmp_path):
    others = dict.fromkeys(("strategies.py", "core.py", "notes.py", "numpy/notes.py"), "not Python at all")
    strategy = load(tmp_path, others, "import numpy\nfrom core import Bars", "Bars.__name__ + numpy.ndarray.__name__")
    assert (strategy.decide(None), source_of(strategy)) == ((1, "Barsndarray"), (tmp_path / "mine.py").read_text())


def test_a_worker_that_cannot_see_the_folder_runs_the_code_as_it_was_loaded(tmp_path):
    sent = pickle.dumps(load(tmp_path / "a", {"config.py": "WORD = 'sent'"}, inside="from config import WORD"))
    (tmp_path / "a").rename(tmp_path / "b")
    worker = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer).decide(None)[1])"]
    assert subprocess.run(worker, input=sent, capture_output=True, cwd=ROOT, check=True).stdout.strip() == b"sent"


def test_a_file_that_is_found_through_the_path_counts_as_the_users_code(tmp_path, monkeypatch):
    (far := tmp_path / "far_away.py").write_text("WORD = 'old'")
    monkeypatch.syspath_prepend(tmp_path)
    strategy = load(tmp_path / "strategy", {}, "from far_away import WORD")
    before = code_of([strategy])
    far.write_text("WORD = 'new'")
    assert code_of([strategy]) != before
    del sys.modules["far_away"]


def test_a_mistake_in_a_file_beside_the_strategy_names_it(tmp_path):
    with pytest.raises(BarcastError, match=r"SyntaxError.*helper\.py, line 2"):
        load(tmp_path, {"helper.py": "\ndef broken("}, "import helper")
