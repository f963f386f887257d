"""What the manual only names must exist: pages, headings, files, commands and options."""

import re

import pytest
from typer.main import get_command

from bridge.cli import app
from tests.conftest import ROOT
from tests.docs.manual import PAGES, blocks, commands, prose

MODEL_CARDS = sorted(ROOT.glob("core/models/weights/*/README.md"))

every_page = pytest.mark.parametrize("page", PAGES + MODEL_CARDS, ids=lambda page: page.relative_to(ROOT).as_posix())


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    found = re.findall(r'(?:\]\(|src="|href=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    assert [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links(ROOT / "README.md")}


@every_page
def test_named_files_and_benchmarks_exist(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(r"(?<![\w/.-])(?:\.ci|benchmarks|bridge|config|core|strategies|tests)/[\w/.-]*\w", text)
    modules = [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", text)]
    assert [path for path in paths + modules if not (ROOT / path).exists()] == []


@every_page
def test_benchmarks_have_the_options_that_they_are_given(page):
    for line in commands(page) + re.findall(r"`(python .*?)`", prose(page)):
        if named := re.search(r"benchmarks[./](\w+)", line):
            source = (ROOT / f"benchmarks/{named[1]}.py").read_text(encoding="utf-8")
            assert [option for option in re.findall(r"--[\w-]+", line) if f'"{option}"' not in source] == [], line


@every_page
def test_commands_in_passing_exist_with_their_options(page):
    code = re.findall(r"`(.*?)`", prose(page)) + [block.text for block in blocks(page)]
    for mention in re.findall(r"(?:^|[/\\])barcast ([a-z][^#\n]*)", "\n".join(code), re.MULTILINE):
        command, words = get_command(app), mention.split()
        while words and hasattr(command, "commands"):
            assert words[0] in command.commands, mention
            command = command.commands[words.pop(0)]
        options = {"--help", *(option for one in command.params for option in (*one.opts, *one.secondary_opts))}
        assert {word for word in words if word.startswith("--")} <= options, mention
