"""The journal's tables, and the text that it stores, are known to `bridge.journal` alone."""

import ast
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.journal import SignalNote

ROOT = Path(__file__).parents[3]
SQL = re.compile(r"\b(SELECT|INSERT|UPDATE \w+ SET|DELETE FROM|CREATE TABLE|PRAGMA|ORDER BY|BEGIN|COMMIT)\b")


def holds_sql(node):
    match node:
        case ast.Constant(str(text)):
            return bool(SQL.search(text))
        case ast.alias(name="sqlite3") | ast.ImportFrom(module="sqlite3") | ast.Attribute(attr="fills_where"):
            return True
    return False


def test_no_module_outside_the_journal_holds_sql():
    modules = (
        path for package in ("core", "strategies", "config", "bridge") for path in (ROOT / package).rglob("*.py")
    )
    holders = {path for path in modules if any(map(holds_sql, ast.walk(ast.parse(path.read_bytes()))))}
    assert ROOT / "bridge/journal/schema.py" in holders
    assert {path for path in holders if path.parent != ROOT / "bridge/journal"} == set()


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("EURUSD-7: the spread is too wide", SignalNote("EURUSD", 7, "the spread is too wide")),
        ("US-30-7 open: requote (10004)", SignalNote("US-30", 7, "requote (10004)", "open")),
        ("X-7 refused: no: never; return code 10019", SignalNote("X", 7, "no: never", "refused", 10019)),
        ("X-7 done: return code 10009; deal 1 a; deal 2 b", SignalNote("X", 7, "", "done", 10009, ("1 a", "2 b"))),
    ],
)
def test_a_note_is_written_and_read_as_released_journals_hold_it(text, note):
    assert (str(note), SignalNote.parse(note.symbol, text)) == (text, note)


@settings(derandomize=True, max_examples=100)
@given(st.text(min_size=1), st.integers(0), st.text(), st.sampled_from(["", "waiting"]), st.integers(0, 20_000))
def test_any_symbol_and_reason_leave_the_status_and_the_code_readable(symbol, sequence, why, status, code):
    note = SignalNote(symbol, sequence, why, status, code)
    assert SignalNote.parse(symbol, str(note)) == note


def test_an_event_about_no_signal_is_no_note():
    assert SignalNote.parse("EURUSD", "EURUSD close: it left no trace") is None
