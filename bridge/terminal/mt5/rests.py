"""A call that hangs or crashes for one symbol would do so after every restart, and starve all the others."""

from collections import Counter
from collections.abc import Hashable

from bridge.terminal.clock import Stopwatch
from bridge.terminal.mt5.link import Request

REST_SECONDS = 600


class Rests:
    """A function rests for a symbol once one kind of call to it has lost the terminal twice running."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._losses: Counter[Hashable] = Counter()
        self._until: dict[tuple[str, str | None], float] = {}

    def is_resting(self, request: Request) -> bool:
        until = self._until.get((request[0], symbol_of(request)))
        return until is not None and self._stopwatch.elapsed() < until

    def note_loss(self, request: Request) -> None:
        if symbol := symbol_of(request):
            self._losses[kind := _kind_of(request)] += 1
            if self._losses[kind] >= 2:
                self._until[request[0], symbol] = self._stopwatch.elapsed() + REST_SECONDS

    def note_answer(self, request: Request) -> None:
        if self._losses:
            del self._losses[_kind_of(request)]


def symbol_of(request: Request) -> str | None:
    for argument in request[1]:
        if isinstance(argument, str):
            return argument
    return None


def _kind_of(request: Request) -> Hashable:
    name, arguments, _ = request
    if name != "copy_rates_from_pos":
        return name, symbol_of(request)
    # The newest bar is asked for first, and that it came says nothing for a history thousands of bars deep.
    symbol, timeframe, skip, count = arguments
    return name, symbol, timeframe, len(str(skip + count))
