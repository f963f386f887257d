from dataclasses import replace

import pytest

from bridge.expert.envelope import file_name, read_fields, seal
from bridge.expert.heartbeats import write_halt, write_heartbeat
from bridge.expert.signals import signal_fields
from bridge.home import Control
from bridge.terminal.protocol import Identity
from core.market.timeframes import Timeframe
from strategies.signal import Entry, Mode, Signal, Target
from tests.mql5 import CommonFolder, Expert
from tests.standin import StandIn
from tests.stopwatch import FakeStopwatch

HEDGING, NETTING = 2, 0
DEAL, SLTP = 1, 6


class Desk:
    """The EA on the stand-in, with the test writing Barcast's files. It starts past the EA's first minute."""

    def __init__(self, path, margin_mode=HEDGING, inputs=None, mode="expert", start="2024-03-05 10:30:00", **scenario):
        inputs = inputs or {}
        self.stopwatch = FakeStopwatch(start)
        fields = {"margin_mode": margin_mode} | scenario.pop("account_fields", {})
        self.standin = StandIn(self.stopwatch, history_days=3, account_fields=fields, **scenario)
        self.identity = Identity(1001, "StandIn-Demo", inputs.get("Instance", "live"))
        self.common, self.folder = CommonFolder(path), path / "Barcast" / f"1001_{self.identity.instance}"
        self.folder.mkdir(parents=True)
        self.mode, self.is_beating, self.beats, self.sequence = mode, True, 0, 100
        self.experts = [Expert(self.standin, self.common, **inputs)]
        self.expert = self.experts[0]
        self.run(100, step=25)

    def run(self, seconds=2, step=1):
        for _ in range(round(seconds / step)):
            self.stopwatch.sleep(step)
            if self.is_beating:
                self.beats += 1
                (self.folder / "bridge.beat").unlink(missing_ok=True)  # ext4 flushes a file that replaces another
                write_heartbeat(self.folder, self.identity, self.mode, self.standin.server_time, self.beats)
            for expert in self.experts:
                expert.tick()

    def signal(self, lots, symbol="EURUSD", *, distance=0.005, opens=True, forecast=None, timeframe="H1", **fields):
        """Publish a target with its stop `distance` of the price away. `fields` replace those of the file."""
        self.sequence += 1
        now, price = self.standin.server_time, self.standin.quote(symbol).bid
        entry = Entry(now + 600, price * 0.998, price * 1.002, price * 0.001) if opens and lots else None
        target = Target("test", lots, price * (1 - distance if lots > 0 else 1 + distance) if lots else 0.0)
        signal = Signal(
            symbol, Timeframe[timeframe], self.sequence, now - 3600, now, Mode.EXPERT, replace(target, entry=entry)
        )
        digits = 3 if symbol.endswith("JPY") else 5
        self.fields = [
            (key, fields.get(key, value)) for key, value in signal_fields(signal, forecast, digits, self.identity)
        ]
        self.stop = float(dict(self.fields)["stop"])
        self.path = self.folder / f"{file_name(symbol)}_{timeframe}.signal"
        self.path.write_bytes(seal("signal", self.fields))
        return self.path.read_bytes()

    def hold(self, lots=0.1, **options):
        self.signal(lots, **options)
        self.run()
        return self.standin.positions()[-1]

    def halt(self, flatten=False):
        write_halt(self.folder, Control(halted=True, flatten=flatten))

    def forget(self):
        for path in self.folder.glob("expert.memory*"):
            path.unlink()

    def change_account(self, **fields):
        self.standin.change(account_fields=self.standin.scenario.account_fields | fields)

    def lots(self, symbol="EURUSD"):
        return [held.volume * (1 - 2 * held.type) for held in self.standin.positions(symbol)]

    def sent(self, action=None):
        return [sent.request for sent in self.standin.requests() if action in (None, sent.request["action"])]

    def entries(self):
        return [request for request in self.sent(DEAL) if not request["position"]]

    def closes(self):
        return [request for request in self.sent(DEAL) if request["position"]]

    def ack(self, symbol="EURUSD"):
        fields = read_fields("ack", self.folder / f"{file_name(symbol)}.ack") or []
        return dict(fields) | {"fills": [value for key, value in fields if key == "fill"]} if fields else None

    def heartbeat(self):
        return dict(read_fields("expert", self.folder / "expert.beat"))


@pytest.fixture
def make_desk(tmp_path):
    numbers = iter(range(1000))
    return lambda **options: Desk(tmp_path / str(next(numbers)), **options)


@pytest.fixture
def desk(make_desk):
    return make_desk()


@pytest.fixture(params=[HEDGING, NETTING], ids=["hedging", "netting"])
def margin_mode(request):
    return request.param


@pytest.fixture
def either(make_desk, margin_mode):
    return make_desk(margin_mode=margin_mode)
