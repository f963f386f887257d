"""One EA on one chart."""

from core.market.timeframes import Timeframe
from tests.mql5.build import HANDLERS, HOST, build
from tests.mql5.steps import Killed
from tests.mql5.terminal import Terminal

REASON_REMOVE, REASON_PARAMETERS = 1, 5
_EVENTS = {name: number for number, name in enumerate(HANDLERS)}


class ExpertStoppedError(Exception):
    """It hit what stops a real EA, such as a bad index or a division by zero, or what MQL5 leaves undefined."""


class Expert:
    def __init__(
        self, standin, common, *, symbol="EURUSD", timeframe=Timeframe.H1, tester=False, program=None, **inputs
    ):
        self._globals = None
        self.symbol, self.timeframe, self.tester, self.inputs = symbol, timeframe, tester, inputs
        self.may_trade = True  # the box "Allow Algo Trading" in its properties
        self.hook = None
        self.log, self.comment, self.objects = [], "", {}  # objects: start, its price, end and its price, by name
        self.timer_milliseconds, self.init_result = 0, None
        self._program, self._common = program or build(), common
        self._library, self._terminal = self._program.library, Terminal(self, standin, common)
        self._host, self._interruption = HOST(self._answer), None
        self.restart()

    @property
    def is_running(self):
        return self._globals is not None

    def tick(self):
        """Run the timer once, and in the Strategy Tester a quote before it. A dead EA does nothing."""
        if self.tester:
            self.quote()
        if self.timer_milliseconds:
            self._handle("OnTimer")

    def quote(self):
        self._handle("OnTick")

    def kill(self):
        if self.is_running:
            self._library.mql_destroy(self._globals)
        self._globals, self.timer_milliseconds = None, 0
        self._common.close_all(self)

    def restart(self, **inputs):
        self.kill()
        self._globals = self._library.mql_create()
        self._initialise(inputs)

    def reinit(self, **inputs):
        """What a change of chart, inputs or account does. Set `symbol` or `timeframe` first to change the chart."""
        self._handle("OnDeinit", REASON_PARAMETERS)
        if self.is_running:
            self._initialise(inputs)

    def remove(self):
        self._handle("OnDeinit", REASON_REMOVE)
        assert not self._common.open_names(self)
        self.kill()

    def __del__(self):
        if self._globals is not None:
            self._library.mql_destroy(self._globals)

    def _initialise(self, inputs):
        self.inputs |= inputs
        for name, value in self.inputs.items():
            assert name in self._program.inputs, f"the EA has no input {name}"
            text = str(int(value) if isinstance(value, bool) else value)
            self._library.mql_set_input(self._globals, name.encode(), text.encode())
        self.init_result = self._handle("OnInit")
        if self.init_result:
            self.remove()

    def _handle(self, name, reason=0):
        if not self.is_running:
            return None
        outcome = self._library.mql_handle(self._globals, self._host, self.symbol.encode(), _EVENTS[name], reason)
        if not outcome.startswith(b"!"):
            return int(outcome)
        interruption, self._interruption = self._interruption, None
        self.kill()
        if isinstance(interruption, Killed):
            return None
        raise interruption or ExpertStoppedError(outcome[1:].decode())

    def _answer(self, request):
        try:
            reply = self._reply_to(*request.decode().split("\x1f"))
            if not isinstance(reply, bytes):
                reply = "".join(["\x1f".join(map(str, row)) + "\x1e" for row in reply]).encode()
            self._library.mql_answer(reply, len(reply))
        except BaseException as error:  # ctypes would swallow it
            self._interruption = error
            return 1
        return 0

    def _reply_to(self, name, *arguments):
        return getattr(self._terminal, name)(*arguments)
