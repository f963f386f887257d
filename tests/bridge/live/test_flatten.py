"""`halt`, `resume` and `flatten` from another shell, with the loop alive and with it dead."""

import os
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from bridge.execution import reconciliation
from bridge.expert.heartbeats import write_heartbeat
from bridge.home import Control, Health, Home
from bridge.live import flatten
from bridge.live.instances import register
from bridge.setup import Setup
from bridge.terminal.protocol import Identity
from strategies.account import Account, Position
from tests.bridge.execution.crashes import Disk
from tests.bridge.live.test_commands import wait_for
from tests.checkpoints import write_random_checkpoint
from tests.standin import ProcessStandIn

# A strategy this eager opens on the first forecast of a random model, and never lets go.
SETTINGS = """
markets: [EURUSD H1]
model: {name: kronos, paths: 8}
strategy: {enter_edge: 0.0001, exit_edge: -100}
terminal: {login: 1001, server: StandIn-Demo}
commission_per_lot: 0
poll_seconds: 0.2
"""


@pytest.fixture(autouse=True)
def _no_wait_for_the_terminal_to_catch_up(monkeypatch):
    monkeypatch.setattr("bridge.mt5.clock.SETTLING_SECONDS", 0)


class Shell:
    def __init__(self, folder, barcast, mode):
        write_random_checkpoint(folder / "kronos")
        self.standin, self.config = ProcessStandIn(folder, loading_seconds=0), folder / "my.yaml"
        self.config.write_text(f"mode: {mode}\nhome: home{SETTINGS}")
        self._barcast, self._env = barcast, os.environ | self.standin.environment

    def __call__(self, command):
        return self._barcast(command, self.config, env=self._env)

    @property
    def status(self):
        return self._barcast.json("status", self.config)

    @contextmanager
    def holding_a_position(self):
        with self._barcast.started("run", self.config, env=self._env):
            wait_for(lambda: self.status["positions"])
            yield


@pytest.mark.parametrize("mode", ["paper", "direct"])
def test_flatten_works_beside_the_loop(tmp_path, barcast, mode):
    shell = Shell(tmp_path, barcast, mode)
    with shell.holding_a_position():
        assert shell("halt").returncode == 0
        assert (shell.status["halt"], len(shell.status["positions"])) == ("halted by the user", 1)
        assert "Flat and halted" in shell("flatten").stdout
        wait_for(lambda: shell.status["positions"] == [])
        shell("resume")
        assert shell.status["halt"] == ""
    assert len(shell.standin.requests()) == (2 if mode == "direct" else 0)


@pytest.mark.parametrize(("mode", "damage"), [("paper", False), ("direct", True)])
def test_flatten_works_with_the_loop_dead_and_spares_other_positions(tmp_path, barcast, mode, damage):
    shell = Shell(tmp_path, barcast, mode)
    foreign = shell.standin.open_position("EURUSD", 0.3)
    with shell.holding_a_position():
        pass
    if damage:
        for path in tmp_path.glob("home/journal.sqlite*"):
            path.write_bytes(b"ruined" * 1000)
    assert "Flat and halted" in shell("flatten").stdout
    assert [position.ticket for position in shell.standin.positions()] == [foreign]
    assert (shell.status["halt"], shell.status["positions"]) == ("flattened by the user", [])


def test_a_paper_position_on_a_withdrawn_symbol_closes_at_its_last_value(tmp_path, barcast):
    shell = Shell(tmp_path, barcast, "paper")
    with shell.holding_a_position():
        pass
    shell.standin.change(symbols=["GBPUSD"])
    assert "Flat and halted" in shell("flatten").stdout
    assert shell.status["balance"] == pytest.approx(10_000, abs=50)


@pytest.fixture
def netting(tmp_path, monkeypatch):
    """A netting account that holds a position of ours, with `flatten`'s waits cut short."""
    shell = Shell(tmp_path, None, "direct")
    shell.standin.change(account_fields={"margin_mode": 0})
    shell.standin.open_position("EURUSD", 0.1, 0.9, magic=Identity(0, "", "live").magic)
    for name, value in shell.standin.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(flatten, "PATIENCE_SECONDS", 0.5)
    return shell.standin, Setup.read(shell.config)


@pytest.mark.parametrize(("problem", "closes"), [("", 0), ("the disk is full", 1)])
def test_on_netting_flatten_sends_a_close_only_if_the_loop_cannot(netting, monkeypatch, problem, closes):
    standin, setup = netting
    monkeypatch.setattr(flatten, "WATCH_SECONDS", 0)
    monkeypatch.setattr(reconciliation, "WATCH_SECONDS", 0)
    with setup.home.locked():
        Health(written_utc=time.time() + 60, problem=problem).write(setup.home.health)
        failures = flatten.flatten(setup).failures
    assert (len(standin.positions()), len(failures)) == (1 - closes, 1 - closes)


def test_flatten_outwaits_a_close_that_left_no_trace(netting, monkeypatch):
    standin, setup = netting
    monkeypatch.setattr(flatten, "_CLOSING_SECONDS", 1)
    monkeypatch.setattr(reconciliation, "WATCH_SECONDS", 3)
    standin.fail_order("timeout", 10012, fills=False)
    assert flatten.flatten(setup).failures == []
    assert len(standin.positions()) == 0


class Abandoned:
    """A position that `my.yaml` opened in direct mode, and whose loop has stopped."""

    def __init__(self, folder, barcast):
        self.shell = shell = Shell(folder, barcast, "direct")
        self.text = shell.config.read_text().replace("home: home\n", "")
        shell.config.write_text(self.text)
        self.home, self.standin = Home(folder / "barcast-live"), shell.standin
        self.signals = folder / "terminal/Common/Files/Barcast/1001_live"
        self.home.folder.mkdir(), self.signals.mkdir(parents=True)
        register(self.signals, "direct", self.home, shell.config)
        shell.standin.open_position("EURUSD", 0.1, 0.9, magic=Identity(0, "", "live").magic)
        account = Account(10_000, 10_000, 0, (Position(1, "EURUSD", 0.1, 0, 1.1, 0.9),))
        Health(signal_folder=self.signals, account=account, mode="direct", settings_file=shell.config).write(
            self.home.health
        )

    def edit(self, old, new):
        assert old in self.text
        self.shell.config.write_text(self.text.replace(old, new))
        return self.shell


@pytest.fixture
def abandoned(tmp_path, barcast):
    return Abandoned(tmp_path, barcast)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("markets: [EURUSD H1]", "markets: [EURUSD H1"),
        ("server: StandIn-Demo", "server: StandIn-Demo, timout: 3"),
        ("poll_seconds: 0.2", "paper: {balance: lots}\nstrategy: gone.py:Gone"),
        ("mode: direct", "mode: dirct"),
        ("mode: direct", "mode: paper"),
        ("mode: direct", "mode: direct\ninstance: renamed"),
    ],
)
def test_flatten_closes_whatever_became_of_the_settings(abandoned, old, new):
    assert "Flat and halted" in abandoned.edit(old, new)("flatten").stdout
    assert abandoned.standin.positions() == []
    assert Control.read(abandoned.home.control).flatten


@pytest.mark.parametrize("new", ["mode: paper", "mode: direct\ninstance: renamed"])
def test_settings_that_left_a_position_behind_do_not_start(abandoned, new):
    shell = abandoned.edit("mode: direct", new)
    for command in ("doctor", "run"):
        result = shell(command)
        assert result.returncode == 1
        assert 'as instance "live" in direct mode, which holds EURUSD' in result.stdout + result.stderr
    assert abandoned.standin.requests() == []


def test_flatten_leaves_a_deliberate_neighbour_alone_and_says_so(abandoned, tmp_path):
    shell = abandoned.shell
    shell.config = tmp_path / "second.yaml"
    shell.config.write_text(f"instance: second\n{abandoned.text}")
    result = shell("flatten")
    assert (result.returncode, len(abandoned.standin.positions())) == (0, 1)
    assert 'instance "live"' in result.stdout
    (tmp_path / "my.yaml").unlink()
    result = shell("flatten")
    assert (result.returncode, "nothing manages it" in result.stderr) == (1, True)


def test_halt_and_resume_on_a_copy_of_the_settings_reach_the_original(abandoned, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    shell = abandoned.shell
    shell.config = tmp_path / "elsewhere/my.yaml"
    shell.config.write_text(abandoned.text)
    assert shell("halt").returncode == 0
    assert Control.read(abandoned.home.control).halted
    shell("resume")
    assert not Control.read(abandoned.home.control).halted


def test_flatten_closes_with_no_disk_at_all(abandoned, monkeypatch):
    for name, value in abandoned.standin.environment.items():
        monkeypatch.setenv(name, value)
    disk = Disk()
    with disk.installed():
        disk.is_full = disk.is_read_only = True
        [failure] = flatten.flatten(Setup.for_intervening(abandoned.shell.config)).failures
    assert (abandoned.standin.positions(), failure.startswith("NOT halted")) == ([], True)


@pytest.mark.parametrize("typo", ["instnace: second", "instance: Second"])
def test_a_misspelt_name_does_not_reach_the_neighbour(abandoned, tmp_path, typo):
    abandoned.shell.config = tmp_path / "second.yaml"
    abandoned.shell.config.write_text(f"{typo}\n{abandoned.text}")
    assert "Nothing was done" in abandoned.shell("flatten").stderr
    assert (len(abandoned.standin.positions()), abandoned.home.halt) == (1, "")


def test_a_home_whose_signal_folder_names_no_owner_is_still_flattened_after_a_change_to_paper(abandoned):
    (abandoned.signals / "bridge.owner").unlink()
    write_heartbeat(abandoned.signals, Identity(1001, "StandIn-Demo", "live"), "direct", 0, 0)
    replace(Health.read(abandoned.home.health), mode="", settings_file=None).write(abandoned.home.health)
    assert "Flat and halted" in abandoned.edit("mode: direct", "mode: paper\nhome: barcast-live")("flatten").stdout
    assert abandoned.standin.positions() == []
