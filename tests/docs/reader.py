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
from bridge.expert.envelope import seal
from config.loader import load_settings
from core.files import replace_file
from tests.conftest import BARCAST, ROOT
from tests.standin import ProcessStandIn

_PATIENCE_SECONDS = 180  # beside `run`, the dashboard starts at the lowest priority


class Reader(ExitStack):
    """`run` and `dashboard` get processes, as in other shells. A run goes on until the reader is closed."""

    def __init__(self, folder, environment):
        super().__init__()
        self._standin = ProcessStandIn(folder, loading_seconds=0, symbols=["EURUSD"])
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
                with self._started(arguments, _shows_dashboard):
                    pass
            case _:
                output = self._in_process(arguments)
                if "--json" in arguments:
                    json.loads(output)
                if arguments[0] == "init":
                    self._edit_settings(Path("live.yaml" if "--live" in arguments else "paper.yaml"))

    def python(self, code, name):
        with patch.dict(os.environ, self._environment):
            exec(compile(code, name, "exec"), {"__name__": "__main__"})

    def _in_process(self, arguments):
        with patch.dict(os.environ, self._environment):
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def _run(self, arguments, settings):
        serves = load_settings(Path(settings)).dashboard.serve

        def is_working(console):
            self._keep_expert_attached()
            status = json.loads(self._in_process(["status", settings, "--json"]))
            has_decided = status["running"] and all(market["bar_time"] for market in status["markets"])
            return has_decided and not status["problem"] and (not serves or _shows_dashboard(console))

        self.enter_context(self._started(arguments, is_working))

    @contextmanager
    def _started(self, arguments, is_working):
        console, deadline = self._folder / f"{time.monotonic_ns()}.log", time.monotonic() + _PATIENCE_SECONDS
        with console.open("wb") as log:
            process = subprocess.Popen(
                [*BARCAST, *arguments], env=os.environ | self._environment, stdout=log, stderr=log
            )
        try:
            while not is_working(console.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, console.read_text()
                time.sleep(0.5)
            yield
            assert process.poll() is None, console.read_text()
            process.send_signal(signal.SIGINT)
            assert (process.wait(_PATIENCE_SECONDS), "Traceback" in console.read_text()) == (0, False)
        finally:
            process.kill()
            process.wait()

    def _edit_settings(self, path):
        """Fill in the blanks, and move the dashboard from its usual port, which may be taken."""
        scenario, text = self._standin.scenario, path.read_text().replace("\ndashboard:\n", "\ndashboard:\n  port: 0\n")
        for key, value in {"login": scenario.login, "server": scenario.server, "commission_per_lot": 0}.items():
            text = re.sub(rf"^ *{key}:(?= *#)", rf"\g<0> {value}", text, flags=re.MULTILINE)
        path.write_text(text)

    def _keep_expert_attached(self):
        """Once it is installed. Only its heartbeat is imitated, since tests/execution runs the EA itself."""
        if self._expert_file.exists():
            scenario = self._standin.scenario
            folder = Path(scenario.folder, f"Common/Files/Barcast/{scenario.login}_live")
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(
                folder / "expert.beat", seal("expert", [("version", EXPERT_VERSION), ("utc", int(time.time()))])
            )


def _shows_dashboard(console):
    if not (address := re.search(r"http://127\.0\.0\.1:\d+/", console)):
        return False
    with build_opener(ProxyHandler({})).open(f"{address[0]}panels/overview", timeout=_PATIENCE_SECONDS) as answer:
        return bool(json.load(answer)["markets"])
