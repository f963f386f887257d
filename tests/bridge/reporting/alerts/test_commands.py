"""Alerts from `run` and `doctor` as processes."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.bridge.live.test_commands import wait_for
from tests.bridge.reporting.alerts.servers import TOKEN
from tests.conftest import BARCAST, ROOT
from tests.standin import ProcessStandIn


@pytest.fixture
def env(tmp_path):
    return os.environ | ProcessStandIn(tmp_path, loading_seconds=0, history_days=60).environment


@pytest.fixture
def config(tmp_path):
    def write(*urls, symbol="EURUSD"):
        text = f"markets: [{symbol} H1]\nmodel: {{name: random-walk, calibrate: no}}\npoll_seconds: 0.2\n"
        (tmp_path / "paper.yaml").write_text(text + "alerts:\n  urls:\n" + "".join(f"    - {url}\n" for url in urls))
        return tmp_path / "paper.yaml"

    return write


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_hung_service_holds_up_no_other_no_heartbeat_and_no_exit(config, env, web, other_web, mail, tmp_path):
    other_web.hangs, home = True, tmp_path / "barcast-paper"
    command, env["BARCAST_HEARTBEAT_URL"] = (
        [*BARCAST, "run", config(other_web.url, web.url, mail.url)],
        web.heartbeat_url,
    )
    with subprocess.Popen(command, cwd=ROOT, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: web.bodies and mail.mails and other_web.tries and f"/ping/{TOKEN}" in web.paths)
            process.send_signal(signal.SIGTERM)
            console = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in console) == (0, False)
    assert web.headlines == ["started", "stopped"]
    assert [letter["Subject"] for letter in mail.mails] == [body["title"] for body in web.bodies]
    kept = json.loads((home / "alerts.json").read_text())["outboxes"]["JSON (URL 1)"]["waiting"]
    assert [letter["notice"]["kind"] for letter in kept] == ["start", "stop"]
    assert TOKEN not in console
    assert [path for path in home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()] == []


def test_a_start_that_fails_is_told(barcast, config, env, web):
    barcast.error("run", config(web.url, symbol="EURUSX"), env=env)
    assert web.headlines == ["FAILED"]
    assert 'no symbol "EURUSX"' in web.text


def test_a_url_that_apprise_refuses_stops_the_start(barcast, config, env):
    message = barcast.error("run", config(f"tgram://{TOKEN}"), env=env)
    assert "paper.yaml, line 6: alerts.urls: URL 1 is not one" in message
    assert TOKEN not in message


def test_doctor_sends_a_test_only_when_asked_and_names_the_service_that_fails(barcast, config, env, web, mail):
    web.status, path = 403, config(mail.url, web.url)
    assert "ok    alerts: E-Mail (URL 1), JSON (URL 2)" in barcast("doctor", path, env=env).stdout
    assert (web.tries, mail.mails) == (0, [])
    result = barcast("doctor", path, "--test-alerts", env=env)
    [failure] = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert failure.startswith("FAIL  test of JSON (URL 2): It answered with HTTP status 403")
    assert (result.returncode, mail.mails[0]["Subject"]) == (1, "[PAPER] Barcast paper: test")
    assert TOKEN not in result.stdout + result.stderr


def test_without_alerts_apprise_is_not_imported_and_old_notices_are_forgotten(config, tmp_path):
    (state := tmp_path / "barcast-paper/alerts.json").parent.mkdir()
    state.write_text("{}")
    program = (
        "import pathlib, sys; from bridge.reporting.alerts.watcher import Setup, alerting\n"
        "with alerting(Setup.read(pathlib.Path(sys.argv[1]))): print({'apprise', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, config()], cwd=ROOT, text=True) == "set()\n"
    assert not state.exists()
