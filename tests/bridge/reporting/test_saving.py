"""Where a report goes, and what happens if it cannot."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bridge.cli import app
from bridge.reporting.pages import save_new
from core import BarcastError
from tests.synthetic import random_bars, write_export

COMMANDS = {"demo": ("barcast-demo", "equity"), "evaluate": ("barcast-evaluation", "rows")}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BARCAST_REPORT")
    write_export(random_bars(275), tmp_path / "EURUSD_H1.csv")
    given = ["--bars", "EURUSD_H1.csv", "--model", "random-walk"]
    return lambda command, *more: CliRunner().invoke(app, [command, *given, *more])


def test_a_new_page_takes_a_free_name_and_the_same_page_is_not_written_twice(tmp_path):
    (tmp_path / "a.html").write_text("mine")
    (tmp_path / "a-2.html").mkdir()
    names = [save_new(page, tmp_path / "a.html").name for page in ("same", "else", "same")]
    assert names == ["a-3.html", "a-4.html", "a-3.html"]
    assert (tmp_path / "a.html").read_text() == "mine"


@pytest.mark.parametrize("command", COMMANDS)
def test_the_report_goes_to_the_current_folder_and_replaces_nothing(run, tmp_path, command):
    name, _ = COMMANDS[command]
    (tmp_path / f"{name}.html").write_text("mine")
    report = json.loads(run(command, "--json").stdout)["report"]
    assert report == str(tmp_path / f"{name}-2.html")
    assert Path(report).read_text("utf-8").startswith("<!doctype html>")
    assert (tmp_path / f"{name}.html").read_text() == "mine"
    assert str(tmp_path / "new" / f"{name}.html") in run(command, "--report", "new").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_results_are_printed_although_the_report_cannot_be_written(run, monkeypatch, command):
    _, key = COMMANDS[command]
    chosen = run(command, "--json", "--report", "EURUSD_H1.csv/report.html")
    assert isinstance(chosen.exception, BarcastError)
    assert "Cannot write" in str(chosen.exception)

    def read_only(path, mode="r", *rest, open_=Path.open, **options):
        if path.suffix == ".html" and "r" not in mode:
            raise PermissionError(13, "Permission denied")
        return open_(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", read_only)
    usual = run(command, "--json")
    assert (usual.exit_code, "Use --report to choose another place" in usual.stderr) == (0, True)
    for result in (chosen, usual):
        assert (json.loads(result.stdout)["report"], key in json.loads(result.stdout)) == (None, True)


@pytest.mark.parametrize(
    "arguments",
    [("demo", "--report", "EURUSD_H1.csv"), ("evaluate", "--report", "a.pdf"), ("forecast", "--plot", "a.png")],
)
def test_a_name_that_is_not_a_pages_is_refused_before_any_work(run, tmp_path, arguments):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*arguments)
    assert ("ends in .html" in str(result.exception), result.output) == (True, "")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("arguments", [("demo", "--report"), ("evaluate", "--report"), ("forecast", "--plot")])
def test_a_named_page_replaces_one_of_barcasts_and_no_other(run, tmp_path, arguments):
    assert [run(*arguments, "page.html").exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "page.html").write_text(mine := "<!doctype html><title>My notes on Barcast</title>")
    result = run(*arguments, "page.html")
    assert ("Barcast did not write it" in str(result.exception), result.output) == (True, "")
    assert (tmp_path / "page.html").read_text() == mine
