"""Answers the shim's calls from the stand-in package and the common folder. Arguments arrive as text."""

from core.market.timeframes import Timeframe
from tests.mql5.files import WRITE
from tests.mql5.properties import COLUMNS
from tests.mql5.steps import Killed, Step
from tests.standin.package import Crash, Hang

HANG_SECONDS = 20  # what an order that hangs takes, before it times out

_REQUEST = {
    "action": int,
    "magic": int,
    "symbol": str,
    "volume": float,
    "price": float,
    "sl": float,
    "tp": float,
    "deviation": int,
    "type": int,
    "type_filling": int,
    "comment": str,
    "position": int,
}
_YES, _NO = [(1,)], []


class Terminal:
    """Each public method is one call, and returns rows of columns or the reply's own bytes."""

    def __init__(self, expert, standin, common):
        self._expert, self._standin, self._common = expert, standin, common
        self._package = standin.package()
        # An EA lives inside its terminal, so it needs no pipe and leaves no `initialize` among the events.
        self._package._attached = True
        self._package.symbol_select(expert.symbol)

    def chart(self):
        expert = self._expert
        return [(expert.symbol, expert.timeframe.value, expert.tester, expert.may_trade)]

    def timeframe_name(self, code):
        return [(f"PERIOD_{Timeframe(int(code)).name}",)]

    def clocks(self):
        """The latest quote is taken to be the chart's. In the tester, the stopwatch is real time and so of no use."""
        stopwatch, tick = self._standin.stopwatch, self._read("symbol_info_tick", self._expert.symbol)
        elapsed = 1 if self._expert.tester else stopwatch.elapsed()
        return [(round(elapsed * 1000), tick.time if tick else 0, int(stopwatch.utc()))]

    def timer(self, milliseconds):
        self._expert.timer_milliseconds = int(milliseconds)
        return _YES

    def print(self, text):
        self._expert.log.append(text)
        return _YES

    alert = print

    def comment(self, text):
        self._expert.comment = text
        return _YES

    def draw(self, name, start, start_price, end, end_price):
        assert len(name) <= 63
        self._expert.objects.setdefault(name, (int(start), float(start_price), int(end), float(end_price)))
        return _YES

    def erase(self, prefix):
        names = [name for name in self._expert.objects if name.startswith(prefix)]
        for name in names:
            del self._expert.objects[name]
        return [(len(names),)]

    def file_open(self, name, flags):
        arguments = (name, int(flags), self._expert)
        if int(flags) & WRITE:
            opened = self._stepped("create", name, self._common.open, *arguments)
        else:
            opened = self._common.open(*arguments)
        return b"%d %b" % opened if opened else b""

    def file_write(self, handle, digits):
        def write():
            written, is_fatal = self._common.write(int(handle), bytes.fromhex(digits))
            if is_fatal:
                raise Killed
            return [(written,)]

        return self._stepped("write", self._common.name_of(int(handle)), write)

    def file_flush(self, handle):
        return _YES

    def file_close(self, handle):
        self._common.close(int(handle))
        return _YES

    def file_exists(self, name):
        return _YES if self._common.exists(name) else _NO

    def file_move(self, source, target, rewrites):
        return _YES if self._stepped("move", target, self._common.move, source, target, rewrites != "0") else _NO

    def file_find(self, pattern):
        return [(name,) for name in reversed(self._common.find(pattern))]

    def terminal(self):
        return _rows("terminal", [self._read("terminal_info")])

    def account(self):
        return _rows("account", [self._read("account_info")])

    def symbol(self, name):
        return _rows("symbol", [self._read("symbol_info", name)])

    def tick(self, name):
        tick = self._read("symbol_info_tick", name)
        return [(tick.time, tick.bid, tick.ask)] if tick else _NO

    def select(self, name, enable):
        return _YES if self._read("symbol_select", name, enable != "0") else _NO

    def positions(self):
        """MQL5 cannot report a failure here. It shows an empty list, as a terminal that is still loading does."""
        return _rows("position", self._read("positions_get") or ())

    def orders(self):
        return _rows("order", self._read("orders_get") or ())

    def deals_between(self, start, end):
        return _deals(self._read("history_deals_get", int(start), int(end)))

    def deals_of(self, position):
        return _deals(self._read("history_deals_get", position=int(position)))

    def send(self, *fields):
        request = {name: kind(value) for (name, kind), value in zip(_REQUEST.items(), fields, strict=True)}
        return [self._stepped("send", request["symbol"], self._send, request)]

    def _send(self, request):
        try:
            result = self._package.order_send(request)
        except Hang:
            self._standin.stopwatch.sleep(HANG_SECONDS)
            return 10012, 0, 0, 0.0, 0.0, "Timeout"
        except Crash:
            raise Killed from None
        if result is None:
            assert self._package.last_error()[0] != -2, f"malformed request {request}"
            return 0, 0, 0, 0.0, 0.0, ""
        return result.retcode, result.deal, result.order, result.volume, result.price, result.comment

    def _read(self, name, *arguments, **keywords):
        self._package._attached = True
        try:
            return getattr(self._package, name)(*arguments, **keywords)
        except Hang:
            return None
        except Crash:
            raise Killed from None

    def _stepped(self, what, path, act, *arguments):
        if (hook := self._expert.hook) is None:
            return act(*arguments)
        name = path.rpartition("\\")[2]
        hook(Step("before", what, name))
        result = act(*arguments)
        hook(Step("after", what, name))
        return result


def _rows(kind, records):
    return [COLUMNS[kind](record) for record in records if record is not None]


def _deals(records):
    return _NO if records is None else _YES + _rows("deal", records)
