"""Files as version 1 of each format wrote them. They must open in every later release, so they are never rewritten."""

import sqlite3
from contextlib import closing
from pathlib import Path

from bridge.expert.envelope import unseal
from tests.rig import Rig
from tests.trading import Scripted

STORED = Path(__file__).with_name("stored")


def test_a_version_1_journal_carries_on_with_its_position_floors_and_calibration(tmp_path):
    settings = {"model": "scripted", "risk": {"daily_loss": 2}}
    rig = Rig(tmp_path, "2024-01-09 12:10", settings, Scripted(lambda bars: 300.0, 1e-5), loading_seconds=0)
    with closing(sqlite3.connect(rig.home.journal)) as connection:
        connection.executescript((STORED / "journal-1.sql").read_text())
    [(ticket, lots)] = rig.rows("SELECT position, lots FROM fills")

    [position] = rig.start().positions
    assert (position.ticket, position.lots) == (ticket, lots)
    assert rig.signal_times() == ["09 09:00", "09 10:00", "09 11:00"]
    assert len(rig.model.shown) == 1
    assert rig.runner.health.floors == {"daily_loss": 9800}


def test_a_version_1_signal_file_opens():
    fields = dict(unseal("signal", (STORED / "version-1.signal").read_bytes()))
    assert (fields["symbol"], fields["mode"], float(fields["lots"]) > 0) == ("EURUSD", "paper", True)
