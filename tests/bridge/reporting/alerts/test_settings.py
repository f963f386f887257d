"""The URLs as people type them, and where their tokens must not show."""

import copy
import logging
import os
import pickle
from pathlib import Path

import pytest

from bridge.reporting.alerts.watcher import take_destinations, try_out
from bridge.setup import Setup
from config.loader import load_settings, settings_keys
from core import BarcastError
from tests.bridge.reporting.alerts.servers import TOKEN

URL = f"json://127.0.0.1:9/{TOKEN}"
MAIL = f"mailto://me:{TOKEN}@127.0.0.1?to=a@example.com,b@example.com&from=My Bot <me@example.com>"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "my.yaml").write_text(text if text.startswith("model") else f"model: garch\n{text}")
        return load_settings(tmp_path / "my.yaml")

    return load


@pytest.mark.parametrize(
    "typed",
    [f"\n    - {URL}\n    -\n    - {MAIL}", f"{URL}, {MAIL}", f'["{URL}", " {MAIL} "]', f"\n    {URL}\n    {MAIL}"],
)
def test_urls_are_read_as_a_list_or_a_line(load, typed):
    assert [url.get_secret_value() for url in load(f"alerts:\n  urls: {typed}").alerts.urls] == [URL, MAIL]


@pytest.mark.parametrize(("typed", "seconds"), [("22:00", 79_200), ("7.30", 27_000), ("24:00", 0), ("Off", None)])
def test_the_summarys_time_means_what_was_typed(load, typed, seconds):
    assert load(f"alerts: {{summary_at: {typed}}}").alerts.summary_at == seconds


def test_no_copy_of_the_settings_that_leaves_the_process_holds_a_token(load):
    settings = load(f"alerts:\n  urls: {URL}\n  heartbeat_url: https://example.com/{TOKEN}")
    for shown in (
        settings,
        settings.model_dump(),
        settings.model_dump_json(),
        dict(settings.alerts),
        pickle.dumps(settings),
    ):
        assert TOKEN not in f"{shown!r} {shown}"
    assert pickle.loads(pickle.dumps(settings)).model == settings.model
    assert copy.deepcopy(settings).alerts.urls[0].get_secret_value() == URL


@pytest.mark.parametrize(
    "text",
    [
        f"alerts: {URL}",
        f"alerts:\n  - {URL}",
        f"alerts:\n  url: {URL}",
        f"alerts:\n  urls:{URL}",
        f"alerts:\nurls: {URL}",
        f"alerts: {{urls: json://127.0.0.1/a,{TOKEN}}}",
        f"alerts: {{{URL}, {URL}}}",
        f"alerts:\n  urls:\n    - {URL}: x",
        f"alerts:\n  urls: {{telegram: {URL}}}",
        f'alerts:\n  urls: "{URL}',
        f"alerts:\n  heartbeat_url: example.com/{TOKEN}",
        f"alerts:\n  heartbeat_url: http://me:{TOKEN}",
        f"alerts:\n  heartbeat_url: [http://example.com/{TOKEN}]",
        f"alerts:\n  mute:\n    - {URL}",
        f"markets:\n  - EURUSD H1\n  - {URL}",
        f"markets:\n  - EURUSD H1\n  - {MAIL}",
        "alerts:\n  urls: " + " ".join(f"{URL}{number}" for number in range(21)),
    ],
)
def test_a_mistake_names_its_line_and_not_the_token(load, text):
    with pytest.raises(BarcastError, match=r"my\.yaml, line \d") as caught:
        load(text)
    assert TOKEN.lower() not in str(caught.value).lower()


def test_a_url_under_any_other_key_of_the_alerts_is_not_repeated(load):
    keys = [key[1] for key in settings_keys() if key[0] == "alerts" and len(key) > 1 and "url" not in key[1]]
    assert len(keys) >= 5
    for key in keys:
        with pytest.raises(BarcastError, match="a URL goes in") as caught:
            load(f"alerts:\n  {key}: {URL}")
        assert TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    "url", [TOKEN, f"telegram://{TOKEN}", f"tgram://{TOKEN}", f"json://[{TOKEN}", f"{URL}?tz={TOKEN}"]
)
def test_a_url_that_apprise_refuses_is_named_by_its_place(load, tmp_path, monkeypatch, caplog, url):
    caplog.set_level(1)
    with pytest.raises(BarcastError, match=r"line 5: alerts\.urls: URL 2 is not one") as in_file:
        take_destinations(Setup(tmp_path / "my.yaml", load(f"alerts:\n  urls:\n    - {URL}\n    - {url}")))
    monkeypatch.setenv("BARCAST_ALERT_URLS", url)
    with pytest.raises(BarcastError, match="URL 1 of BARCAST_ALERT_URLS is not one") as in_variable:
        take_destinations(Setup(Path(), load("")))
    assert TOKEN not in f"{in_file.value} {in_variable.value} {caplog.text}"


def test_urls_come_from_the_environment_and_reach_no_child_or_log(load, web, other_web, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    other_web.status = 401
    monkeypatch.setenv("BARCAST_ALERT_URLS", f"{web.url} {other_web.url}")
    monkeypatch.setenv("BARCAST_HEARTBEAT_URL", other_web.heartbeat_url)
    settings = load(f"alerts:\n  urls: {web.url}")
    results = dict(try_out(take_destinations(setup := Setup(Path("paper.yaml"), settings)), setup))
    assert {name: "401" in why for name, why in results.items()} == {
        "JSON (URL 1)": False,
        "JSON (URL 3)": True,
        "the heartbeat": True,
    }
    assert web.headlines == ["test"]
    assert TOKEN not in f"{results} {caplog.text} {os.environ.values()}"
