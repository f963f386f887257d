import html
import re
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from bridge.reporting.dashboard.access import Access
from bridge.reporting.dashboard.app import create_app
from bridge.reporting.dashboard.subject import Subject
from config.schema import Settings
from tests.rig import Rig


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</t[dh]>", " ", markup))).split())


class Watched(Rig):
    """The live loop, present as under `barcast run`, and a dashboard on its home."""

    def __init__(self, folder, mode="paper", settings=None, **options):
        account = {"login": 1001, "server": options.get("server", "StandIn-Demo")}
        live = {} if mode == "paper" else {"mode": mode, "commission_per_lot": 0, "terminal": account}
        super().__init__(folder, settings=live | (settings or {}), **options)
        markets = Settings.model_validate(self.settings).markets
        self.subject, self._presence = Subject(self.home, mode, markets), ExitStack()
        self.app = create_app(self.subject, Access())

    def start(self, **changes):
        super().start(**changes)
        self._presence.enter_context(self.home.running())
        wait_for(self.home.is_running)
        return self.reported(seconds_ago=0)

    def stop(self):
        super().stop()
        self._presence.close()

    def tick(self, times=1, every=1):
        super().tick(times, every)
        return self.reported(seconds_ago=0)

    def reported(self, seconds_ago):
        """The loop's stopwatch is a fake one, and the dashboard reads the real clock."""
        health, written = self.runner.health, time.time() - seconds_ago
        looked = health.looked_utc and written - (health.written_utc - health.looked_utc)
        replace(health, written_utc=written, looked_utc=looked).write(self.home.health)
        return self

    def play(self, bars):
        for _ in range(bars):
            self.stopwatch.sleep(3600 - self.standin.server_time % 3600)
            self.tick(2)
        return self

    def panel(self, panel, **query):
        response = self.app.test_client().get(f"/panels/{panel}", query_string=query)
        assert response.status_code == 200, response.text
        return response.json | {"text": {name: words(piece) for name, piece in response.json["html"].items()}}


@pytest.fixture
def watched(tmp_path):
    made = []

    def make(*arguments, **options):
        made.append(Watched(tmp_path, *arguments, **options))
        return made[-1]

    yield make
    for rig in made:
        rig.stop()
