import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import count

import pytest
from hypothesis import settings

from tests.warm import BARCAST as BARCAST
from tests.warm import ROOT, Starter

pytest_plugins = ["tests.long"]

SHARED = ROOT.parent / "shared"

# The tests run side by side, and BLAS threads that wait for a busy core make small products several times slower.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

# Containers often forbid bytecode files, and then each of hundreds of processes would compile Barcast again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A shell starts a background job with Ctrl-C ignored, and the commands that the tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports PyTorch and much else, whose objects every later garbage collection would go through."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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

    def __init__(self, starter, folder):
        self._starter, self._files = starter, (folder / f"{number}.txt" for number in count())

    def __call__(self, *arguments, env=None):
        with self.started(*arguments, env=env) as process:
            process.wait(300)
        output = (process.stdout_file.read_text(), process.stderr_file.read_text())
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    @contextmanager
    def started(self, *arguments, env=None):
        """Yield the process, with its `stdout_file` and `stderr_file`, and then kill it if it still runs."""
        stdout, stderr = next(self._files), next(self._files)
        process = self._starter.start(arguments, env, stdout, stderr)
        process.stdout_file, process.stderr_file = stdout, stderr
        try:
            yield process
        finally:
            process.kill()
            process.wait()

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
def barcast(tmp_path_factory):
    with closing(Starter()) as starter:
        yield Command(starter, tmp_path_factory.mktemp("consoles"))


@pytest.fixture(scope="module")
def chromium():
    """Playwright's `Browser`, on the Chromium that is installed."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
