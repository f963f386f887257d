"""The journal: every bar, signal, order and fill, in one SQLite file. It is written before anything is sent."""

from bridge.journal.database import JournalError, UnusableJournalError
from bridge.journal.journal import Journal, Owner

__all__ = ["Journal", "JournalError", "Owner", "UnusableJournalError"]
