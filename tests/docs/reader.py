"""Someone who follows a page of the manual, in a folder of bar files and beside a stand-in terminal."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

from typer.testing import CliRunner

from bridge.cli import app
from bridge.expert import EXPERT_VERSION
from bridge.protocol.envelope import replace_file, seal
from tests.conftest import BARCAST, ROOT
from tests.standin import ProcessStandIn

_PATIENCE_SECONDS = 90


class Reader(ExitStack):
    """A command that does not end gets a process, as in another shell, until the reader is closed."""

    def __init__(self, folder, environment):
        super().__init__()
        self._standin = ProcessStandIn(folder, loading_seconds=0, history_days=60, symbols=["EURUSD"])
        self._folder = folder
        self._expert_file = folder / "MetaQuotes/Terminal/0A1B/MQL5/Experts/Barcast/Barcast.mq5"
        self._expert_file.parents[2].mkdir(parents=True)
        self._environment = (
            environment | self._standin.environment | {"APPDATA": str(folder), "WINEPREFIX": str(folder)}
        )
        self._environment["PYTHONPATH"] += os.pathsep + str(ROOT)

    def barcast(self, *arguments):
        self._keep_expert_attached()
        match arguments:
            case ("run", settings, *_):
                self._run(arguments, settings)
            case ("dashboard", *_):
                self._look_at_dashboard(arguments)
            case _:
                output = self._in_process(arguments)
                if "--json" in arguments:
                    json.loads(output)
                if arguments[0] == "init" and "--live" in arguments:
                    self._fill_in_live_settings()

    def python(self, code, name):
        with patch.dict(os.environ, self._environment):
            exec(compile(code, name, "exec"), {"__name__": "__main__"})

    def _in_process(self, arguments):
        with patch.dict(os.environ, self._environment):
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def _run(self, arguments, settings):
        def has_decided():
            self._keep_expert_attached()
            status = json.loads(self._in_process(["status", settings, "--json"]))
            return status["running"] and not status["problem"] and all(one["bar_time"] for one in status["markets"])

        self.enter_context(self._started(arguments, lambda _: has_decided()))

    def _look_at_dashboard(self, arguments):
        with self._started(arguments, lambda output: re.search(r"http://127\.0\.0\.1:\d+/", output)) as address:
            fetch = build_opener(ProxyHandler({})).open
            assert b"Barcast" in fetch(address[0], timeout=_PATIENCE_SECONDS).read()
            assert json.load(fetch(f"{address[0]}panels/overview", timeout=_PATIENCE_SECONDS))["markets"]

    @contextmanager
    def _started(self, arguments, is_working):
        console, deadline = self._folder / f"{time.monotonic_ns()}.log", time.monotonic() + _PATIENCE_SECONDS
        with console.open("wb") as log:
            process = subprocess.Popen(
                [*BARCAST, *arguments], env=os.environ | self._environment, stdout=log, stderr=log
            )
        try:
            while not (sign := is_working(console.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, console.read_text()
                time.sleep(0.25)
            yield sign
            assert process.poll() is None, console.read_text()
            process.send_signal(signal.SIGINT)
            assert (process.wait(_PATIENCE_SECONDS), "Traceback" in console.read_text()) == (0, False)
        finally:
            process.kill()
            process.wait()

    def _fill_in_live_settings(self):
        scenario, path = self._standin.scenario, Path("live.yaml")
        blanks = {"login": scenario.login, "server": scenario.server, "commission_per_lot": 0}
        blank = rf"^ *({'|'.join(blanks)}):(?= *#)"
        path.write_text(re.sub(blank, lambda key: f"{key[0]} {blanks[key[1]]}", path.read_text(), flags=re.MULTILINE))

    def _keep_expert_attached(self):
        """Once it is installed. Only its heartbeat is imitated, since tests/execution runs the EA itself."""
        if self._expert_file.exists():
            scenario = self._standin.scenario
            folder = Path(scenario.folder, f"Common/Files/Barcast/{scenario.login}_live")
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(
                folder / "expert.beat", seal("expert", [("version", EXPERT_VERSION), ("utc", int(time.time()))])
            )
