import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BARCAST = [sys.executable, "-m", "bridge.cli"]

# The tests run side by side, and BLAS threads that wait for a busy core make small products several times slower.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_forecast_cache(tmp_path_factory):
    os.environ["BARCAST_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _reports_outside_the_checkout(tmp_path_factory):
    os.environ["BARCAST_REPORT"] = str(tmp_path_factory.mktemp("reports"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real market data and reference outputs beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the data in ../shared")
    return SHARED


class Command:
    """Runs `barcast` as a process, the way a user does."""

    def __call__(self, *arguments, **options):
        command = [*BARCAST, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=ROOT, **options)

    def json(self, *arguments, **options):
        result = self(*arguments, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def error(self, *arguments, **options):
        """Return the message of a run that must fail cleanly."""
        result = self(*arguments, **options)
        assert result.returncode != 0
        assert "Traceback" not in result.stderr
        return result.stderr


@pytest.fixture(scope="session")
def barcast():
    return Command()


@pytest.fixture(scope="module")
def chromium():
    """Playwright's `Browser`, on the Chromium that is installed."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
