"""A Windows Python with the real MetaTrader5 package and no terminal, as `.ci/wine` builds it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from bridge.mt5.link import Wine
from config.schema import WineSettings
from tests.conftest import ROOT

FOLDER_VARIABLE = "BARCAST_TEST_WINE"


class WindowsPython:
    def __init__(self, folder):
        self.settings = {"python": str(folder / "winpy/python.exe"), "prefix": str(folder / "prefix")}  # terminal.wine
        self._wine = Wine(WineSettings(**self.settings))
        self.path = self._wine.to_windows

    def __call__(self, *arguments):
        """Run python.exe in the checkout."""
        # conda's own zone files would hide a missing tzdata.
        environment = self._wine.environment(os.environ | {"PYTHONTZPATH": ""})
        command = ["wine", self.settings["python"], *map(str, arguments)]
        return subprocess.run(command, input="", capture_output=True, text=True, timeout=300, cwd=ROOT, env=environment)

    def barcast(self, *arguments):
        return self("-m", "bridge.cli", *arguments)


@pytest.fixture(scope="session")
def windows():
    folder = Path(os.environ.get(FOLDER_VARIABLE, ROOT / ".wine")).resolve()
    if not (shutil.which("wine") and (folder / "ready").exists()):
        pytest.skip(f"needs Wine and a Windows Python: run .ci/wine, or set {FOLDER_VARIABLE} to the folder it made")
    return WindowsPython(folder)
