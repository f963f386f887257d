"""One try at sending, on a thread that nothing has to wait for."""

import threading
from collections.abc import Callable

PATIENCE_SECONDS = 60
NO_ANSWER = "It did not answer in time. Check the URL and the network."


class Attempt:
    def __init__(self, send: Callable[[], str]) -> None:
        self.failure = NO_ANSWER  # "" once it has worked
        self._thread = threading.Thread(target=self._run, args=(send,), name="alert", daemon=True)
        self._thread.start()

    def is_over(self, wait_seconds: float = 0) -> bool:
        self._thread.join(max(wait_seconds, 0))
        return not self._thread.is_alive()

    def _run(self, send: Callable[[], str]) -> None:
        try:
            self.failure = send()
        except Exception as error:  # its text may hold the URL
            self.failure = f"Sending raised {type(error).__name__}. Check the URL."
