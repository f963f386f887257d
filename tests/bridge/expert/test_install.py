import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from typer.testing import CliRunner

from bridge.cli.prepare import expert
from core.errors import BarcastError
from tests.conftest import ROOT
from tests.mql5.rewrite import shipped_sources

# It stands in for Wine running MetaEditor, which exits with the number of files that it compiled.
FAKE_WINE = """#!{python}
import os, pathlib, sys
assert pathlib.Path(sys.argv[1]).is_file() and pathlib.Path(os.environ["WINEPREFIX"], "drive_c").is_dir()
source = pathlib.Path(sys.argv[2].removeprefix("/compile:").replace("\\\\", "/"))
assert source.is_file() and pathlib.Path(sys.argv[3].removeprefix("/include:"), "Include/Barcast").is_dir()
source.with_suffix(".log").write_text({log!r}, "utf-16")
if {compiles}:
    source.with_suffix(".ex5").write_bytes(b"new")
sys.exit(int({compiles}))
"""
CLEAN = "Result: 0 errors, 0 warnings, 900 msec elapsed"


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    for name in ("APPDATA", "WINEPREFIX", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


def install(*arguments):
    return CliRunner().invoke(expert, list(map(str, arguments)), catch_exceptions=False).output


def terminal(roaming, name="D0E8"):
    (data := roaming / "MetaQuotes" / "Terminal" / name).joinpath("MQL5").mkdir(parents=True)
    return data


def installed(data):
    return {path.relative_to(data / "MQL5").as_posix(): path.read_text() for path in data.rglob("*.mq[5h]")}


@pytest.fixture
def under_wine(tmp_path, monkeypatch):
    def set_up(log, compiles):
        drive = tmp_path / "WINEPREFIX" / "drive_c"
        data = terminal(drive / "users" / "me" / "AppData" / "Roaming")
        (data / "origin.txt").write_text("C:\\Program Files\\MetaTrader 5", "utf-16")
        (drive / "Program Files" / "MetaTrader 5").mkdir(parents=True)
        (drive / "Program Files" / "MetaTrader 5" / "MetaEditor64.exe").touch()
        (drive.parent / "dosdevices").mkdir()
        (drive.parent / "dosdevices" / "c:").symlink_to(drive)
        (old := data / "MQL5" / "Experts" / "Barcast" / "Barcast.ex5").parent.mkdir(parents=True)
        old.write_bytes(b"old")
        os.utime(old, (0, 0))
        (tmp_path / "wine").write_text(FAKE_WINE.format(python=sys.executable, log=log, compiles=compiles))
        (tmp_path / "wine").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        return old

    return set_up


@pytest.mark.parametrize("option", [None, ".", "MQL5"])
def test_sources_are_copied_and_compiling_by_hand_is_explained(tmp_path, option):
    data = terminal(tmp_path / "APPDATA")
    (data.parent / "Common" / "Files").mkdir(parents=True)
    assert "F7" in (install("--to", data / option) if option else install())
    assert installed(data) == shipped_sources()


def test_several_terminals_are_listed(tmp_path):
    first, second = terminal(tmp_path / "APPDATA", "A"), terminal(tmp_path / "APPDATA", "B")
    with pytest.raises(BarcastError, match=f"(?s)--to.*{first}.*{second}"):
        install()
    assert not installed(first)


def test_missing_terminal_and_wrong_folder_are_named(tmp_path):
    with pytest.raises(BarcastError, match="no MetaTrader 5 terminal"):
        install()
    (tmp_path / "terminal64.exe").touch()
    with pytest.raises(BarcastError, match="Open Data Folder"):
        install("--to", tmp_path)


def test_compiling_is_judged_by_the_log_and_not_the_exit_code(under_wine):
    compiled = under_wine(CLEAN, compiles=True)
    assert "Compiled it." in install()
    assert compiled.read_bytes() == b"new"


@pytest.mark.parametrize("log", [CLEAN, "Books.mqh(3,1) : error 256: undeclared\nResult: 10 errors, 0 warnings"])
def test_failure_to_compile_is_an_error_and_keeps_the_old_program(under_wine, log):
    old = under_wine(log, compiles=False)
    with pytest.raises(BarcastError, match="did not compile") as raised:
        install()
    assert log.splitlines()[0] in str(raised.value)
    assert old.read_bytes() == b"old"


def test_it_works_from_a_wheel(tmp_path):
    pytest.importorskip("setuptools", minversion="77")
    shutil.copytree(ROOT / "bridge", tmp_path / "source" / "bridge", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    make = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", make], cwd=tmp_path / "source", check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    copy = "import bridge.expert.install as i; i.copy_sources(i.Path('../data/MQL5')); print(i.__file__)"
    result = subprocess.run([sys.executable, "-c", copy], cwd=tmp_path / "site", check=True, capture_output=True)
    assert str(tmp_path / "site").encode() in result.stdout
    assert installed(tmp_path / "data") == shipped_sources()
