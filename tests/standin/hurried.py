"""`python -m tests.standin.hurried run paper.yaml`: the real command, on a clock that jumps from poll to poll.

Standard input is a JSON list of the polls' moments, in UTC. Only the PC's clock and the wait between two polls are
replaced, and the stand-in's time stands still while Barcast works. After the last poll it gets a SIGTERM.
"""

import json
import os
import signal
import sys

from bridge.cli import main
from bridge.live.schedule import Scheduler
from bridge.terminal.protocol import SystemStopwatch
from tests.standin.scenario import SCENARIO_VARIABLE, FileWorld

world, polls = FileWorld(os.environ[SCENARIO_VARIABLE]), iter(json.load(sys.stdin))


def now(_):
    return world.look()[1]


def wait(_):
    if moment := next(polls, None):
        world.change(held_at=moment)
    else:
        signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    SystemStopwatch.utc = SystemStopwatch.elapsed = now
    Scheduler._wait = wait
    wait(None)
    main()
