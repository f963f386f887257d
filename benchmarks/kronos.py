"""Time Barcast's Kronos beside the PyTorch reference, on seeded random weights of the published shapes.

    python -m benchmarks.kronos                                   # every case; about six minutes
    python -m benchmarks.kronos mini,256,16,5 small,80,12,32,28   # size, look-back, horizon, paths, and perhaps markets

Each side of each case runs in a new process with the same threads, and is timed from bars to forecast. Both sample at
temperature 1 from all tokens. The best run counts. Several markets, and the 512 origins of a walk
through history, are compared with the machine alone.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

from bridge.cli.console import print_facts, print_table
from core import Timeframe, load_model
from core.evaluation.speed import Machine, Timing, best_seconds, measure_machine, time_markets, write_stand_in
from core.evaluation.walk import walk, walks_of
from core.market.bars import made_up_bars
from core.models.kronos.config import PredictorConfig, TokenizerConfig, read_config
from core.models.kronos.hub import MODELS
from core.models.options import ForecastOptions, Window

CASES = (
    *("small,256,16,1", "small,256,16,5", "small,80,12,32", "small,256,16,32", "mini,256,16,5", "base,256,16,5"),
    *("small,512,24,5", "small,80,12,32,28", "small,80,12,32,512"),
)
OUR_SECONDS, THEIR_SECONDS = 5, 10


@dataclass(frozen=True)
class Case:
    size: str
    lookback: int
    horizon: int
    paths: int
    markets: int = 1

    @classmethod
    def parse(cls, text: str) -> "Case":
        size, *numbers = text.split(",")
        if f"kronos-{size}" not in MODELS or len(numbers) not in (3, 4):
            raise argparse.ArgumentTypeError("write a case as small,256,16,5, with mini, small or base")
        return cls(size, *map(int, numbers))

    def __str__(self) -> str:
        several = f" x {self.markets}" if self.markets > 1 else ""
        return f"{self.size} {self.lookback}, {self.horizon}, {self.paths}{several}"


WALK = Case("small", 80, 12, 32, markets=512)  # more than a bar close can have


def time_barcast(folder: Path, case: Case) -> Timing:
    options = ForecastOptions(case.lookback, case.horizon, paths=case.paths)
    return time_markets(load_model(folder), Timeframe.H1, options, case.markets, OUR_SECONDS)


def time_walk(folder: Path, threads: int) -> Timing:
    """From origins to results, as `evaluate` makes them with nothing cached. Starting its workers counts."""
    os.environ["LOKY_MAX_CPU_COUNT"] = str(threads)
    model, options = load_model(folder), ForecastOptions(WALK.lookback, WALK.horizon, paths=WALK.paths)
    bars, window = made_up_bars(1000 + WALK.markets, Timeframe.H1), Window(WALK.lookback, WALK.horizon)
    seconds = best_seconds(lambda: walk(walks_of(model, bars, range(1000, len(bars)), options)), 0, fewest_runs=1)
    get_reusable_executor().shutdown()  # or this process would wait for its workers to time out
    return Timing(window, WALK.markets, seconds, WALK.markets * model.flops(Timeframe.H1, options))


def time_reference(folder: Path, case: Case, threads: int) -> float:
    import torch

    from core.models.kronos.verification import Reference, frames

    torch.set_num_threads(threads)
    predictor = Reference(folder / "model", folder / "tokenizer").predictor(MODELS[f"kronos-{case.size}"].context)
    bars = made_up_bars(case.lookback + case.horizon, Timeframe.H1)

    def forecast(horizon: int = case.horizon) -> object:
        inputs = frames(bars[: case.lookback], bars.time[case.lookback :][:horizon])
        return predictor.predict(*inputs, horizon, T=1.0, top_k=0, top_p=1.0, sample_count=case.paths, verbose=False)

    forecast(1)
    return best_seconds(forecast, THEIR_SECONDS, fewest_runs=1)


def in_new_process(threads: int, function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """Return the result, and the process's peak memory in megabytes."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_peak, threads, function, *arguments).result()


def _with_peak(threads: int, function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    threadpool_limits(threads)
    result = function(*arguments)
    if sys.platform != "linux":
        return result, float("nan")
    import resource

    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def streamed_bytes(folder: Path, horizon: int) -> int:
    """Count each float32 weight once for each pass that needs it."""
    sizes, tokenizer = (
        read_config(folder / "model", PredictorConfig),
        read_config(folder / "tokenizer", TokenizerConfig),
    )
    heads = sizes.d_model * (3 * sizes.d_model + (1 << sizes.s1_bits) + (1 << sizes.s2_bits))
    step = sizes.n_layers * sizes.block_weights + heads
    return 4 * (horizon * step + (tokenizer.n_enc_layers + tokenizer.n_dec_layers - 2) * tokenizer.block_weights)


def row(folder: Path, case: Case, machine: Machine, with_reference: bool) -> list[str]:
    timed = (time_walk, folder, machine.threads) if case == WALK else (time_barcast, folder, case)
    ours, our_peak = in_new_process(machine.threads, *timed)
    streamed_share = streamed_bytes(folder, case.horizon) / ours.seconds / (machine.memory_gb_per_second * 1e9)
    shares = (ours.matrix_share(machine), streamed_share)
    peak = "" if case == WALK else f"{our_peak:,.0f}"  # its workers are other processes
    cells = [str(case), f"{1000 * ours.seconds:,.0f}", peak, *(f"{share:.0%}" for share in shares)]
    if case.markets > 1 or not with_reference:
        return [*cells, "", "", ""]
    theirs, their_peak = in_new_process(machine.threads, time_reference, folder, case, machine.threads)
    return [*cells, f"{1000 * theirs:,.0f}", f"{their_peak:,.0f}", f"{theirs / ours.seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", type=Case.parse, default=list(map(Case.parse, CASES)))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--alone", action="store_true", help="leave the reference out")
    options = parser.parse_args()

    # A new process inherits its parent's peak memory, so nothing large may pass through this one.
    machine, _ = in_new_process(options.threads, measure_machine, 2)
    print_facts(machine.facts)
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for case in options.cases:
            if not (folder := Path(temporary, case.size)).exists():
                folder.mkdir()
                in_new_process(options.threads, write_stand_in, f"kronos-{case.size}", folder)
            rows.append(row(folder, case, machine, not options.alone))
    print()
    print_table(["case", "ms", "MB", "of matrix", "of memory", "reference ms", "MB", "times as fast"], rows)


if __name__ == "__main__":
    main()
