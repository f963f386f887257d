"""What has been told and what is still to be sent. It lies beside the journal, which alerts only read."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from bridge.alerts.courier import Outbox
from bridge.alerts.episodes import Episode
from bridge.alerts.news import Bookmark
from bridge.alerts.summary import LastSummary

log = logging.getLogger(__name__)


@dataclass
class Memory:
    version: Literal[1] = 1
    is_running: bool = False  # still true at a start if the last run was killed
    bookmark: Bookmark | None = None
    users_halt: str = ""  # as last told
    troubles: dict[str, Episode] = field(default_factory=dict)
    clock_ahead_seconds: float | None = None  # the broker's, of this PC's
    summary: LastSummary | None = None
    outboxes: dict[str, Outbox] = field(default_factory=dict)  # by the service's name, which holds no part of its URL

    @staticmethod
    def read(path: Path) -> "Memory":
        try:
            return _ADAPTER.validate_json(path.read_bytes())
        except FileNotFoundError:
            return Memory()
        except (OSError, ValidationError):
            log.warning("%s is damaged or from a newer Barcast. Alerts start afresh from now.", path)
            return Memory()

    def dump(self) -> bytes:
        return _ADAPTER.dump_json(self)


_ADAPTER = TypeAdapter(Memory)
