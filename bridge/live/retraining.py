"""Starts retrainings when they are due, and swaps in the weights that win. It never waits for one."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bridge.background import child_environment
from bridge.engine.market import Market
from bridge.expert.envelope import file_name
from bridge.journal import Journal
from bridge.live.retraining_worker import Request, RetrainingJob, RetrainingResult
from bridge.terminal.protocol import SymbolError, Terminal
from core.errors import BarcastError
from core.forecaster import Forecaster
from core.market.bars import Bars
from core.market.clock import ServerTime, to_datetime
from core.models.registry import load_model

WORKER = (sys.executable, "-m", "bridge.live.retraining_worker")

_SPARE_SECONDS = 3600  # beyond twice the training time, for loading and judging at low priority


@dataclass
class _Lineage:
    origin: str  # the fingerprint of the model in the settings
    last_try: ServerTime
    in_use: str | None = None  # the job whose candidate forecasts
    previous: str | None = None


@dataclass
class _State:
    markets: dict[str, _Lineage] = field(default_factory=dict)


class Retrainer:
    """The journal names the weights in use, so a swap happens at one commit or not at all."""

    def __init__(self, markets: Sequence[Market], terminal: Terminal, journal: Journal, folder: Path) -> None:
        self._markets = [market for market in markets if market.forecasting.chosen.retrain]
        self._terminal, self._journal, self._folder = terminal, journal, folder
        self._lineages = journal.keep("retraining", _State()).markets
        self._thread = ThreadPoolExecutor(1)
        self._running: tuple[Market, RetrainingJob, Future[tuple[RetrainingResult, Forecaster | None]]] | None = None
        self._worker: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        for market in set(markets) - set(self._markets):
            if (ended := self._lineages.pop(str(market), None)) and ended.in_use:
                market.forecasting.retrained(market.forecasting.model)
        for market in self._markets:
            lineage = self._lineages.get(str(market))
            if lineage is None or lineage.origin != market.forecasting.model.fingerprint:
                self._lineages[str(market)] = _Lineage(market.forecasting.model.fingerprint, terminal.now())
            elif lineage.in_use:
                if not (folder := self._job(market, lineage.in_use).candidate).is_dir():
                    raise BarcastError(
                        f"The retrained weights of {market} are gone from {folder}. Put them back, or start once "
                        "without `retrain` to return to the model in the settings."
                    )
                market.forecasting.model = load_model(folder)

    def close(self) -> None:
        self._is_closed = True
        if self._worker:
            self._worker.kill()
        self._thread.shutdown()

    def poll(self, now: ServerTime) -> None:
        if self._running is None:
            self._start_if_due(now)
        elif self._running[2].done():
            (market, job, result), self._running = self._running, None
            try:
                self._conclude(market, job, *result.result(), now)
            except (BarcastError, OSError, subprocess.TimeoutExpired) as error:
                self._conclude(market, job, RetrainingResult(False, f"it failed ({error}). See {job.log}"), None, now)

    def _start_if_due(self, now: ServerTime) -> None:
        for market in self._markets:
            chosen, lineage = market.forecasting.chosen, self._lineages[str(market)]
            plan = chosen.retrain
            assert plan is not None
            if market.closed is None or plan.cron.first_from(lineage.last_try + 1) > now:
                continue
            try:
                bars = self._terminal.bars(market.symbol, market.timeframe, market.closed.last_time + 1, plan.bars)
            except SymbolError:
                continue  # its history is still loading
            tuned = lineage.in_use and str(self._job(market, lineage.in_use).candidate)
            source: tuple[str, str | None] = (tuned, None) if tuned else (chosen.name, chosen.tokenizer)
            request = Request(
                *source, chosen.options, market.symbol, market.timeframe, plan.held_out_bars, plan.minutes, plan.tau
            )
            job = self._job(market, f"{to_datetime(now):%Y%m%d-%H%M%S}")
            self._running = (
                market,
                job,
                self._thread.submit(self._work, job, request, bars, {lineage.in_use, lineage.previous}),
            )
            self._journal.note(now, "retraining", market.symbol, f"{market}: started, on {len(bars):,} bars")
            return

    def _work(
        self, job: RetrainingJob, request: Request, bars: Bars, kept: set[str | None]
    ) -> tuple[RetrainingResult, Forecaster | None]:
        """All that takes time, off the trading thread."""
        from core.barfile import write_bars

        for old in job.folder.parent.glob("????????-??????"):
            if old.name not in kept:
                shutil.rmtree(old, ignore_errors=True)
        job.folder.mkdir(parents=True)
        write_bars(bars, job.bars)
        job.write(request)
        with (
            job.log.open("wb") as log,
            subprocess.Popen(
                [*WORKER, job.folder],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=child_environment(),
            ) as self._worker,
        ):
            try:
                self._worker.wait(0 if self._is_closed else 120 * request.minutes + _SPARE_SECONDS)
            finally:
                self._worker.kill()
        if self._worker.returncode:
            raise BarcastError(f"the worker ended with status {self._worker.returncode}")
        judged = job.read(RetrainingResult)
        if not judged.is_better:
            return judged, None
        # The journal is about to name these files, and it survives a power cut.
        for path in filter(Path.is_file, job.candidate.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        return judged, load_model(job.candidate)

    def _conclude(
        self, market: Market, job: RetrainingJob, judged: RetrainingResult, model: Forecaster | None, now: ServerTime
    ) -> None:
        lineage = self._lineages[str(market)]
        lineage.last_try = now
        if model:
            lineage.previous, lineage.in_use = lineage.in_use, job.folder.name
            market.forecasting.retrained(model)
        outcome = f"now uses {job.candidate}" if model else "keeps its weights"
        self._journal.note(now, "retraining", market.symbol, f"{market} {outcome}: {judged.detail}")

    def _job(self, market: Market, name: str) -> RetrainingJob:
        return RetrainingJob(self._folder / f"{file_name(market.symbol)}_{market.timeframe}" / name)
