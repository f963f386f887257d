"""Which edits to Barcast's own code drop a cached forecast."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import core

CORE = Path(core.__file__).parent
WALK = """
from pathlib import Path
from core import Timeframe, load_model
from core.evaluation import ForecastCache
from core.evaluation.walk import walk, walks_of
from core.market.bars import made_up_bars
from core.models.options import ForecastOptions

walks = walks_of(load_model("random-walk"), made_up_bars(300, Timeframe.H1), [300], ForecastOptions())
walk(walks, ForecastCache(Path("cache")))
"""


def test_a_forecast_outlives_an_edit_elsewhere_but_not_one_of_its_model_or_what_that_imports(tmp_path):
    shutil.copytree(CORE, tmp_path / "core", ignore=shutil.ignore_patterns("weights"))

    def entries_after_editing(*modules):
        for module in modules:
            path = tmp_path / "core" / f"{module}.py"
            path.write_bytes(path.read_bytes() + b"# edited\n")
        subprocess.run([sys.executable, "-c", WALK], cwd=tmp_path, env=os.environ | {"PYTHONPATH": "."}, check=True)
        return len(list((tmp_path / "cache").iterdir()))

    assert entries_after_editing() == 1
    assert entries_after_editing("barfile/writer", "models/charts", "models/kronos/layers", "training/loop") == 1
    assert entries_after_editing("models/baselines") == 2
    assert entries_after_editing("market/symbols") == 3  # which the trading hours import


def test_no_model_imports_its_code_within_a_function_where_the_cache_would_miss_it():
    lazy = {
        path.name
        for path in (CORE / "models").rglob("*.py")
        if re.search(rb"\n +(from|import) core", path.read_bytes())
    }
    assert lazy == {"registry.py", "forecast.py", "charts.py"}  # which choose a model, and draw
