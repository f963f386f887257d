"""The fault simulation in full: seeded schedules, shared evenly among both executors and both kinds of account.

It needs g++. A breach names its schedule, which `--first SEED --schedules 4` runs again.

    python -m benchmarks.faults [--schedules 10000] [--first 0]
"""

import argparse
import logging
import time
from collections import Counter
from itertools import count, islice, product

from rich.progress import track

from tests.bridge.execution.judge import BreachError
from tests.bridge.execution.simulation import run_schedule
from tests.bridge.execution.stage import ACCOUNTS, EXECUTORS
from tests.mql5 import build


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    logging.disable()
    programs = {"direct": None, "expert": build()}
    cases = ((seed, *case) for seed in count(options.first) for case in product(EXECUTORS, ACCOUNTS))
    counts, breaches, started = Counter[str](), 0, time.perf_counter()
    for seed, mode, account in track(islice(cases, options.schedules), "Simulating", total=options.schedules):
        try:
            counts += run_schedule(mode, account, seed, programs[mode])
        except BreachError as breach:
            breaches += 1
            print(f"seed {seed}, {mode}, {account}: {breach}")
    for name, number in sorted(counts.items()):
        print(f"{number:9,}  {name}")
    print(f"{options.schedules:,} schedules in {time.perf_counter() - started:.0f} s, {breaches} with a breach")
    return int(breaches > 0)


if __name__ == "__main__":
    raise SystemExit(main())
