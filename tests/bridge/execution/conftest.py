import shutil
import tempfile
from pathlib import Path

import pytest

from tests.bridge.execution.judge import Judge
from tests.bridge.execution.stage import ACCOUNTS, EXECUTORS, Stage, scratch_root
from tests.mql5 import build


@pytest.fixture(params=EXECUTORS)
def mode(request):
    return request.param


@pytest.fixture(params=list(ACCOUNTS))
def account(request):
    return request.param


@pytest.fixture
def program(mode):
    return build() if mode == "expert" else None


@pytest.fixture
def scratch():
    folder = Path(tempfile.mkdtemp(dir=scratch_root()))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def staged(scratch, mode, account, program):
    """Make a running stage, flat at 10:33. When the test is over, all that it did must have kept the invariants."""
    stages = []

    def make(symbol=None, settings=None, with_expert=False, start="2024-01-09 10:33", **scenario):
        scenario["symbol_fields"] = {"EURUSD": symbol or {}}
        (folder := scratch / str(len(stages))).mkdir()
        stages.append(Stage(folder, mode, account, start, program=build() if with_expert else program, **scenario))
        return stages[-1].begin(**settings or {})

    yield make
    for stage in stages:
        stage.close()
        if stage.judged:
            Judge(stage).check_history()
