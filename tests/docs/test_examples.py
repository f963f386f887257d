"""Runs the manual: each page's examples in order, so that a stale command, option or call fails."""

import re
import sys
from functools import partial
from pathlib import Path

import pytest

from config.loader import PRESETS, load_settings
from core import training
from tests.docs.manual import PAGES, barcast_arguments, blocks, commands, prose

# For each command, what is added unless the page gives that option itself.
ADDED = {
    "demo": ("--last", "270"),
    "evaluate": ("--stride", "25"),
    "train": ("--steps", "2"),
    "bench": ("--model", "kronos-nano"),
    "dashboard": ("--port", "0"),  # the usual one may be taken
}
NOT_RUN = {
    r"(python3|py) -m venv \.venv|\. \.venv/bin/activate|(\S+[/\\])?pip install .*": ".ci/install and .ci/run install",
    r"(\S+[/\\])?pytest .*|\.ci/\w+.*": "they would run these tests again",
    r"python (-m benchmarks\.|benchmarks/).*": "they take minutes, and test_references.py checks their options",
    r"(ssh|caddy|wine) .*|export BARCAST_DASHBOARD_PASSWORD=.*": "they set up other programs",
}
# These are for reading or for other programs. tests/bridge/expert compiles the MQL5.
OTHER_LANGUAGES = {"text", "mermaid", "bat", "ini", "mql5"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def has_examples(page):
    return any(block.language in ("python", "yaml") for block in blocks(page)) or any(
        map(barcast_arguments, commands(page))
    )


@pytest.mark.skipif(sys.platform == "win32", reason="stops commands with a POSIX Ctrl-C")
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_work_in_order(page, reader, monkeypatch):
    monkeypatch.setattr(training, "train", partial(training.train, steps=2))
    if "barcast init" not in commands(page):
        reader.barcast("init")  # as the README has had them do
    for block in blocks(page):
        if block.file_name:
            Path(block.file_name).write_text(block.text, encoding="utf-8")
        if block.language == "python":
            reader.python(block.text, page.name)
        if block.language == "yaml":  # loaded, and not used: its addresses are not ours to call
            Path("example.yaml").write_text(block.text, encoding="utf-8")
            load_settings(Path("example.yaml"), defaults=PRESETS / "demo.yaml")
        for arguments in filter(None, map(barcast_arguments, block.commands)):
            added = ADDED.get(arguments[0], ())
            print("$ barcast", *arguments)
            reader.barcast(*arguments, *(added if added and added[0] not in arguments else ()))


@every_page
def test_no_example_is_passed_over_in_silence(page):
    assert {block.language for block in blocks(page)} <= {"sh", "python", "yaml", *OTHER_LANGUAGES}
    assert re.findall(r"\n\n {4}.*|.*```.*", prose(page)) == [], "code goes in a fence, at the start of a line"
    assert [
        line
        for block in blocks(page)
        if block.language == "text"
        for line in re.findall(r"^barcast .*", block.text, re.MULTILINE)
    ] == []
    others = [command for command in commands(page) if not barcast_arguments(command)]
    assert [command for command in others if not any(re.fullmatch(known, command) for known in NOT_RUN)] == []
