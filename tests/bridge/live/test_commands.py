"""`init`, `doctor`, `run`, `status` and `history` as processes, with the real child over the stand-in package."""

import os
import signal
import sys
import time
from unittest.mock import Mock

import pytest

from bridge.cli import main
from bridge.expert.envelope import unseal
from config.loader import load_settings
from core import BarcastError, Timeframe, read_bars
from tests.checkpoints import write_random_checkpoint
from tests.rig import Rig
from tests.standin import ProcessStandIn
from tests.stopwatch import utc


def wait_for(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def standin(tmp_path):
    return ProcessStandIn(tmp_path, loading_seconds=0)


@pytest.fixture
def env(standin):
    return os.environ | standin.environment | {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def config(tmp_path):
    write_random_checkpoint(tmp_path / "kronos")
    path = tmp_path / "paper.yaml"
    path.write_text("markets: [EURUSD H1, XAUUSD m15]\nmodel: kronos\npaper: {balance: 100000}\nspare_cores: 1\n")
    return path


def test_init_writes_settings_that_load_and_never_overwrites(barcast, tmp_path):
    assert barcast("init", tmp_path / "new").returncode == 0
    assert [str(market) for market in load_settings(tmp_path / "new/paper.yaml").markets] == ["EURUSD H1"]
    assert "exists already" in barcast.error("init", tmp_path / "new")


@pytest.mark.parametrize("command", ["--help", "status", "halt", "resume"])
def test_the_commands_for_a_hurry_import_no_heavy_library(barcast, tmp_path, command):
    rig = Rig(tmp_path).start()
    rig.stop()
    (path := tmp_path / "paper.yaml").write_text("markets: [EURUSD H1]\nmodel: garch\nhome: home\n")
    with rig.home.running():
        result = barcast(command, path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "typer" in imported) == (0, True)
    assert command != "status" or "buy: the expected rise" in result.stdout
    assert not imported & {"numpy", "pandas", "scipy", "flask", "apprise"}
    assert command != "--help" or "pydantic" not in imported


def test_doctor_passes_a_sound_setup_and_leaves_no_home(barcast, config, env):
    report = barcast.json("doctor", config, env=env)
    assert report["ok"]
    assert next(check for check in report["checks"] if check["name"] == "clock")["detail"].startswith("new-york+7")
    assert [check["name"] for check in report["checks"]][-2:] == ["EURUSD H1", "XAUUSD M15"]
    assert not config.with_name("barcast-paper").exists()


def test_doctor_reports_a_missing_model_and_a_misspelt_symbol_together(barcast, config, env, standin, tmp_path):
    standin.change(symbols=["EURUSDm", "EURUSD.pro"])
    config.write_text("model: kronos-small\nmarkets:\n  - EURUSDm H4\n  - EURUSD H1\n")
    result = barcast("doctor", config, env=env | {"HF_HOME": str(tmp_path / "cache")})
    assert result.returncode == 1
    [model, terminal] = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert "paper.yaml, line 1: model" in model
    assert "folder" in model
    assert "paper.yaml, line 4" in terminal
    assert "EURUSD.pro" in terminal


def test_doctor_says_when_the_balance_is_too_small_to_trade(barcast, config, env):
    config.write_text("markets: [XAUUSD D1]\nmodel: kronos\npaper: {balance: 100}\n")
    assert "less than the smallest order" in barcast("doctor", config, env=env).stdout


def test_a_wrong_password_ends_the_run_without_showing_it(barcast, config, env, standin):
    config.write_text(config.read_text() + "terminal: {login: 2002, server: StandIn-Demo}")
    message = barcast.error("run", config, env=env | {"BARCAST_PASSWORD": "hunter2"})
    assert "2002" in message
    assert standin.count("login") == 1
    assert not [path for path in config.with_name("barcast-paper").iterdir() if b"hunter2" in path.read_bytes()]
    assert "hunter2" not in message


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX Ctrl-C")
def test_run_signals_at_the_close_outlives_its_child_and_stops_on_ctrl_c(barcast, config, env, standin, tmp_path):
    signal_file = tmp_path / "terminal/Common/Files/Barcast/1001_paper/EURUSD_H1.signal"

    def has_signalled(bar):
        return signal_file.exists() and ("bar_time", f"{utc(bar):.0f}") in unseal("signal", signal_file.read_bytes())

    assert not barcast.json("status", config)["running"]
    config.write_text(config.read_text() + "poll_seconds: 0.3")
    with barcast.started("run", config, env=env) as process:
        try:
            wait_for(lambda: has_signalled("2024-03-05 09:00"))
            assert "Another Barcast is running" in barcast.error("run", config, env=env)
            standin.fail("copy_rates_from_pos", "crash")
            standin.jump_to("2024-03-05 10:59:57")
            wait_for(lambda: has_signalled("2024-03-05 10:00"))
            status = barcast.json("status", config)
            assert (status["running"], status["mode"], status["clock"]) == (True, "paper", "new-york+7")
            assert status["markets"][0]["bar_time"] == "2024-03-05 10:00:00"
        finally:
            os.killpg(process.pid, signal.SIGINT)
        process.wait(20)
    console = process.stderr_file.read_text()
    assert (process.returncode, "Traceback" in console, standin.count("crash")) == (0, False, 1)
    assert "Stopped." in (tmp_path / "barcast-paper/barcast.log").read_text()
    assert "NOT RUNNING" in barcast("status", config).stdout


def test_history_saves_closed_bars_and_keeps_those_the_terminal_forgot(barcast, config, env, standin, tmp_path):
    standin.change(maxbars=300)
    first = barcast.json("history", config, "--out", tmp_path, env=env)["files"][0]
    standin.jump_to("2024-03-06 10:30:00")
    second = barcast.json("history", config, "--out", tmp_path, env=env)["files"][0]
    assert (second["first"], second["count"]) == (first["first"], first["count"] + 24)
    truth = standin.true_rates("EURUSD", Timeframe.H1, second["count"] + 1)[:-1]
    assert read_bars(second["path"]).close.tolist() == truth["close"].tolist()


def test_a_crash_and_a_mistake_exit_differently(monkeypatch, config):
    monkeypatch.setattr(sys, "argv", ["barcast", "run", str(config)])
    for error, status in ((BarcastError("a typo"), 1), (MemoryError(), 70)):
        monkeypatch.setattr("bridge.setup.load_settings", Mock(side_effect=error))
        with pytest.raises(SystemExit) as exit_:
            main()
        assert exit_.value.code == status


def test_with_the_hub_out_of_reach_doctor_names_the_line_to_change(barcast, env, tmp_path):
    barcast("init", tmp_path)
    lines = (tmp_path / "paper.yaml").read_text().splitlines()
    number = next(at for at, line in enumerate(lines, 1) if line.lstrip().startswith("members:"))
    said = barcast("doctor", tmp_path / "paper.yaml", env=env | {"HF_HOME": str(tmp_path / "cache")}).stdout
    assert (f"line {number}: model.members" in said, "--model" in said) == (True, False)
