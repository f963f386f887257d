"""The Wine settings, against a prefix made of empty folders."""

import sys

import pytest

from bridge.mt5.link import ChildLink, Wine
from config.schema import TerminalSettings, WineSettings
from core.errors import BarcastError
from tests.bridge.mt5.conftest import Desk, settings_with

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Wine is for other systems")


@pytest.fixture
def prefix(tmp_path):
    (tmp_path / "drive_c/Program Files/MetaTrader 5").mkdir(parents=True)
    (tmp_path / "drive_c/python.exe").touch()
    (tmp_path / "dosdevices").mkdir()
    (tmp_path / "dosdevices/c:").symlink_to("../drive_c")
    (tmp_path / "dosdevices/z:").symlink_to("/")
    return tmp_path.resolve()


def test_paths_are_mapped_both_ways(prefix):
    program = prefix / "drive_c/Program Files/MetaTrader 5"
    settings = settings_with(path=f"{program}/terminal64.exe", wine={"python": "python", "prefix": prefix})
    desk = Desk(settings=settings, folder="C:\\program files\\METATRADER 5").ready()
    assert desk.standin.events[0][1]["path"] == "C:\\Program Files\\MetaTrader 5\\terminal64.exe"
    assert desk.terminal.facts.common_files == program / "Common/Files"
    assert Wine(settings.terminal.wine).to_windows("/nowhere/child.py") == "Z:\\nowhere\\child.py"


def test_the_default_prefix_is_the_one_that_wine_would_use(prefix, monkeypatch):
    monkeypatch.setenv("WINEPREFIX", str(prefix))
    assert Wine(WineSettings(python="python")).to_local("C:\\x") == prefix / "drive_c/x"


@pytest.mark.parametrize(
    ("change", "setting"),
    [({"prefix": "/nowhere"}, "prefix"), ({"python": "C:\\py.exe"}, "python"), ({"command": "/nowhere"}, "command")],
)
def test_a_wrong_wine_setting_is_named(prefix, change, setting):
    with pytest.raises(BarcastError, match=rf"terminal\.wine\.{setting}"):
        ChildLink(TerminalSettings(wine={"python": "C:\\python.exe", "prefix": prefix} | change))
