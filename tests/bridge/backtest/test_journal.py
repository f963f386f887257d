from bridge.journal import BacktestJournal, Journal
from core import Timeframe
from strategies.signal import Target
from tests.trading import signal_for


def test_rows_that_wait_to_be_written_are_found_by_a_query_and_kept_by_a_save(tmp_path):
    first, second = signal_for(Target("up", view=1), sequence=7), signal_for(Target("down", view=-1), sequence=8)
    with BacktestJournal(tmp_path / "journal") as journal:
        journal.add_signal(first)
        assert journal.has_viewed("EURUSD", 1, since=0)
        journal.add_signal(second)
        assert journal.next_sequence("EURUSD", issued=0) == 9
        journal.save()
        journal.add_signal(signal_for(Target("never saved"), sequence=9))
    with Journal(tmp_path / "journal") as journal:
        assert journal.last_signal("EURUSD", Timeframe.H1) == second
        assert journal.next_sequence("EURUSD", issued=0) == 9
