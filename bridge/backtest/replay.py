"""Runs the engine over recorded bars, on one paper account."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from bridge.engine.forecasting import Recorded
from bridge.engine.guard import Guard
from bridge.engine.loop import Engine, Execution
from bridge.engine.market import Market, history_depth
from bridge.execution.executor import OrderExecutor
from bridge.expert.signals import SignalFiles, write_tester_file
from bridge.home import Home
from bridge.journal import Journal, ReplayProgress, ReplayTerms
from bridge.reporting.metrics import Summary, summarise
from bridge.simulation.paper import PaperBroker
from bridge.simulation.replay import Recording, ReplayTerminal
from bridge.terminal.protocol import GRACE_SECONDS, Identity
from config.markets import MarketSettings
from config.schema import Settings
from config.strategy import code_of
from core.errors import BarcastError
from core.evaluation.cache import code_digest
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import DAY, ServerTime
from strategies.account import Account
from strategies.orders import close
from strategies.signal import Mode

IDENTITY = Identity(login=0, server="replay", instance="demo")


@dataclass(frozen=True, eq=False)
class Track:
    """One market of a replay."""

    chosen: MarketSettings
    recording: Recording
    model: Forecaster
    first: int = 0  # the index of the first bar that is played. Those before it are history.
    recorded: Recorded | None = None  # its forecasts, if they were made beforehand

    @property
    def bars(self) -> Bars:
        return self.recording.bars

    def closing_moment(self, index: int) -> ServerTime:
        """Return when the engine learns that a bar has closed."""
        overdue = self.bars.timeframe.close_time(int(self.bars.seconds[index])) + GRACE_SECONDS
        return min([overdue, *self.bars.seconds[index + 1 : index + 2].tolist()])

    def check(self, settings: Settings) -> None:
        """Refuse what these bars cannot show."""
        cutoff, step = settings.risk.flat_before_weekend, self.bars.timeframe.seconds
        if cutoff is not None and (step >= DAY or -(-cutoff // step) * step >= DAY):
            raise BarcastError(
                f"No {self.bars.timeframe} bar opens on Friday after risk.flat_before_weekend, so a replay has no "
                "price to close at. Use shorter bars, an earlier time, or leave the setting out."
            )
        if len(self.bars) <= (needed := history_depth(self.chosen, settings, self.model)[0]):
            raise BarcastError(
                f"{self.model.name} needs {needed} bars before its first signal, and {self.chosen} has "
                f"{len(self.bars)}. Give a longer file, or set a shorter model.lookback."
            )


class Replay:
    """A market joins when its first bar closes. If its bars end before another's, it closes its position and leaves."""

    def __init__(self, tracks: Sequence[Track], settings: Settings, journal: Journal, files: SignalFiles) -> None:
        recordings = [track.recording for track in tracks]
        self.terminal = terminal = ReplayTerminal(recordings, settings.paper.leverage, settings.terminal.clock)
        self.broker, guard = PaperBroker(terminal, journal, settings.paper), Guard(settings.risk, journal)
        executor = OrderExecutor(self.broker, terminal, journal, guard.no_entry)
        self._execution, self._journal = Execution(Mode.PAPER, self.broker, executor, guard, files), journal
        journal.store(ReplayTerms.NAME, ReplayTerms(settings.risk, settings.paper.currency or ""))
        self._spans = {
            Market(track.chosen, settings, track.model, journal, track.recorded, first_bars=1): (
                track.closing_moment(track.first),
                track.closing_moment(len(track.bars) - 1),
            )
            for track in tracks
            if track.first < len(track.bars)
        }

    def steps(self, progress: ReplayProgress) -> Iterator[Account]:
        """Play the moments from that of `progress` on. Yield the account as it was before each one's orders."""
        begin, end = min(span[0] for span in self._spans.values()), max(span[1] for span in self._spans.values())
        self.terminal.time, engine = max(progress.time, begin), None
        for moment in self.terminal.moments(GRACE_SECONDS):
            self.terminal.time = moment
            progress.reach(moment)
            playing = [market for market, (joins, leaves) in self._spans.items() if joins <= moment <= leaves]
            if engine is None or playing != engine.markets:
                engine = Engine(playing, self.terminal, self._journal, self._execution)
            account = engine.step()
            for market in playing:
                if self._spans[market][1] == moment < end:
                    self._close_out(market)
            yield account

    def _close_out(self, market: Market) -> None:
        for position in self.broker.account().held(market.symbol):
            assert market.signal is not None
            self.broker.send(close(position), replace(market.signal, issued=0))  # so that the last quote may fill it


def fingerprints(tracks: Sequence[Track], settings: Settings) -> dict[str, str]:
    chosen = settings.model_dump_json(exclude_defaults=True, exclude={"model": {"name", "tokenizer", "members"}})
    strategies = (track.chosen.strategy or settings.strategy for track in tracks)
    return {
        "bars": " ".join(track.bars.digest for track in tracks),
        "model": " ".join(track.model.fingerprint for track in tracks),
        "settings": chosen,
        "code": code_digest("core", "strategies", "config", "bridge") + code_of(strategies),
    }


def replay(
    recording: Recording,
    model: Forecaster,
    settings: Settings,
    home: Home,
    on_bar: Callable[[int, Account], None] = lambda done, account: None,
) -> tuple[Summary, Account]:
    """Play every bar of one market and publish its signals, carrying on an unfinished run in `home`."""
    bars = recording.bars
    track = Track(MarketSettings(symbol=bars.symbol, timeframe=bars.timeframe), recording, model)
    track.check(settings)
    inputs = fingerprints([track], settings)
    with home.locked(), Journal(home.journal, durable=False) as journal:
        _clear_unless_unfinished(journal, inputs, home)
        progress = journal.keep(ReplayProgress.NAME, ReplayProgress(inputs))
        files = SignalFiles(home.folder / "signals", IDENTITY)
        played = Replay([track], settings, journal, files)
        for account in played.steps(progress):
            on_bar(int(bars.seconds.searchsorted(progress.time)), account)
        write_tester_file(journal, files.folder / "tester.replay")
        progress.finish(journal)
        return summarise(journal), played.broker.account()


def _clear_unless_unfinished(journal: Journal, inputs: dict[str, str], home: Home) -> None:
    """Refuse the home of another demo or of an account. Empty that of this demo, unless the same code can finish it."""
    if not journal.has_state:
        return
    stored = journal.recall(ReplayProgress.NAME, ReplayProgress) or ReplayProgress({})
    if changed := [name for name in inputs if name != "code" and inputs[name] != stored.inputs.get(name)]:
        raise BarcastError(
            f"{home.folder} holds another run: not the same {' or '.join(changed)}. "
            "Give the same arguments to carry on, or another --home to start afresh."
        )
    if stored.is_finished or stored.inputs != inputs:
        journal.clear()
