"""The journal: every bar, signal, order and fill, in one SQLite file. It is written before anything is sent.

All of Barcast's SQL is in this package. `journal` has what the engine writes and reads back, `views` what status, the
dashboard and alerts read, and `history` what reports and backtests read.
"""

from bridge.journal.database import JournalError, UnusableJournalError
from bridge.journal.journal import BacktestJournal, Journal, Owner, ReplayProgress, ReplayTerms, SentOrder, SignalNote

__all__ = [
    "BacktestJournal",
    "Journal",
    "JournalError",
    "Owner",
    "ReplayProgress",
    "ReplayTerms",
    "SentOrder",
    "SignalNote",
    "UnusableJournalError",
]
