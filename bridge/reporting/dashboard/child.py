"""The process that serves the page beside `run`. Its orders come on standard input, which `ps` cannot show."""

import os
import pickle
import signal
import sys
import threading
import time

from bridge.background import take_lowest_priority

_BEAT_SECONDS = 0.5


def _exit_with_parent() -> None:
    """A write fails once the parent is gone. A waiting read would tell too, but on Windows it stalls loading DLLs."""
    try:
        while True:
            os.write(sys.stdout.fileno(), b"\n")
            time.sleep(_BEAT_SECONDS)
    finally:
        os._exit(0)


def main() -> None:
    take_lowest_priority()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this
    orders = sys.stdin.buffer.read()
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    from bridge.reporting.dashboard.app import serve
    from bridge.reporting.dashboard.process import SERVING
    from core.errors import BarcastError

    subject, access = pickle.loads(orders)
    try:
        serve(subject, access, lambda url: print(SERVING, url, flush=True))
    except BarcastError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
