"""The server as a process: on its own, and beside `run`."""

import http.client
import logging
import os
import re
import signal
import socket
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from bridge.home import Home, InUseError
from bridge.live.doctor import examine
from bridge.reporting.dashboard import process
from bridge.setup import Setup
from tests.bridge.reporting.dashboard.conftest import wait_for
from tests.conftest import BARCAST, ROOT
from tests.standin import ProcessStandIn

PASSWORD = "a long enough secret"


def ask(port, path="/panels/overview", body=None, **headers):
    headers |= {"Authorization": "Basic " + b64encode(f"me:{PASSWORD}".encode()).decode()}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def settings_file(folder, dashboard):
    (path := folder / "paper.yaml").write_text(f"markets: [EURUSD H1]\nmodel: random-walk\ndashboard: {dashboard}\n")
    return path


def test_viewers_never_take_each_other_for_barcast_nor_touch_its_lock(tmp_path):
    with Home(tmp_path / "alive").running():
        wait_for(Home(tmp_path / "alive").is_running)
    (tmp_path / "presence.lock").touch()  # as a killed one leaves it
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda _: Home(tmp_path).is_running(), range(200)))
    assert not (tmp_path / "lock").exists()


def test_a_viewer_that_hangs_in_mid_look_does_not_hold_up_a_start(tmp_path):
    home, viewer = Home(tmp_path), FileLock(tmp_path / "presence.lock")
    viewer.acquire()
    with home.running():
        with pytest.raises(InUseError), home.locked():
            pass
        viewer.release()
        wait_for(home.is_running)
    assert not home.is_running()


def test_an_open_address_without_a_password_stops_the_start_and_doctor_says_so(barcast, tmp_path):
    message = barcast.error("run", path := settings_file(tmp_path, "{serve: true, address: 0.0.0.0}"))
    assert "paper.yaml, line 3" in message
    assert "BARCAST_DASHBOARD_PASSWORD" in message
    check = next(check for check in examine(path) if check.name == "dashboard")
    assert (check.ok, check.detail in message) == (False, True)


def test_the_command_serves_a_demos_home_and_refuses_any_other_folder(barcast, tmp_path):
    assert "barcast demo --home" in barcast.error("dashboard", tmp_path)
    assert list(tmp_path.iterdir()) == []
    barcast.json("demo", "--home", tmp_path, "--model", "random-walk", "--last", 300)
    with subprocess.Popen([*BARCAST, "dashboard", tmp_path, "--port", "0"], cwd=ROOT, stdout=subprocess.PIPE) as server:
        try:
            port = int(re.search(rb"http://127.0.0.1:(\d+)/", server.stdout.readline())[1])
            assert '"money":"replay"' in ask(port)[1]
            assert "2018-12-31 00:00" in ask(port, "/panels/market?name=SP500+D1")[1]
            assert sys.platform == "win32" or os.getpriority(os.PRIO_PROCESS, server.pid) == 19
        finally:
            server.kill()


def test_a_taken_port_is_logged_and_served_once_it_is_free(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(process, "RESTART_SECONDS", 0.2)
    caplog.set_level(logging.INFO, "bridge")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with process.serving(Setup.read(settings_file(tmp_path, f"{{serve: true, port: {port}}}"))):
            wait_for(lambda: "Trading goes on" in caplog.text)
            assert f"cannot listen on 127.0.0.1, port {port}" in caplog.text
            taken.close()
            wait_for(lambda: "The dashboard is at" in caplog.text)
            assert ask(port)[0] == 200
            assert ask(port, body=b"x" * 100)[0] == 413
            assert ask(port, Cookie="x" * 33_000)[0] == 431
            assert ask(port, Host="example.org")[0] == 421
            assert ask(port, **{"X-Forwarded-For": "192.0.2.1"})[0] == 403
    assert not is_listening(port)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_beside_run_it_keeps_no_secret_holds_up_no_signal_and_dies_with_it(tmp_path):
    secrets = {"BARCAST_DASHBOARD_PASSWORD": PASSWORD, "BARCAST_PASSWORD": "the broker's secret"}
    standin = ProcessStandIn(tmp_path, loading_seconds=0)
    env = os.environ | standin.environment | secrets
    command, log = [*BARCAST, "run", settings_file(tmp_path, "{serve: true, port: 0}")], tmp_path / "console.txt"
    with log.open("w") as console, subprocess.Popen(command, cwd=ROOT, env=env, stderr=console) as run:
        try:
            port = int(wait_for(lambda: re.search(r"is at http://127.0.0.1:(\d+)", log.read_text()))[1])
            wait_for(lambda: '"state":"Running"' in ask(port)[1])
            children = " ".join(path.read_text() for path in Path(f"/proc/{run.pid}/task").glob("*/children")).split()
            [child] = [pid for pid in children if "dashboard.child" in Path(f"/proc/{pid}/cmdline").read_text()]
            assert os.getpriority(os.PRIO_PROCESS, int(child)) == 19
            files = [log, *(path for path in (tmp_path / "barcast-paper").iterdir() if path.is_file())]
            for path in (*files, Path(f"/proc/{child}/cmdline"), Path(f"/proc/{child}/environ")):
                assert not [secret for secret in secrets.values() if secret.encode() in path.read_bytes()]

            wait_for(lambda: "signal: EURUSD" in log.read_text())
            os.kill(int(child), signal.SIGSTOP)
            try:
                standin.jump_to("2024-03-05 11:00:00")
                wait_for(lambda: log.read_text().count("signal: EURUSD") == 2)
            finally:
                os.kill(int(child), signal.SIGCONT)
        finally:
            run.send_signal(signal.SIGKILL)
    wait_for(lambda: not is_listening(port), 20)
