"""Time whole commands from a cold start, each beside what it is measured against.

    python -m benchmarks.commands

The files are in the system's cache and the bytecode is compiled, as after a first run. The best run counts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bridge.cli.console import print_table
from bridge.setup import Setup
from core.evaluation.speed import best_seconds, write_stand_in
from tests.rig import Rig
from tests.synthetic import random_bars, write_export

REFERENCE_SCRIPT = """
import pandas as pd
from sktime.libs.kronos import Kronos, KronosPredictor, KronosTokenizer

bars = pd.read_csv("EURUSD_H1.csv", sep="\\t").tail(256)
times = pd.to_datetime(bars["<DATE>"] + " " + bars["<TIME>"])
bars = bars.rename(columns=lambda name: name.strip("<>").lower().replace("tickvol", "volume"))
future = pd.Series(pd.date_range(times.iloc[-1], periods=17, freq="h")[1:])
model, tokenizer = Kronos.from_pretrained("small/model"), KronosTokenizer.from_pretrained("small/tokenizer")
predictor = KronosPredictor(model.eval(), tokenizer.eval(), device="cpu", max_context=512)
print(predictor.predict(bars, times, future, 16, T=1.0, top_k=0, top_p=1.0, sample_count=5, verbose=False))
"""


def seconds(folder: Path, *arguments: str) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def run() -> None:
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)

    return best_seconds(run, for_seconds=3)


def prepare(folder: Path) -> None:
    (folder / "small").mkdir()
    write_stand_in("kronos-small", folder / "small")
    write_export(random_bars(20_000), folder / "EURUSD_H1.csv")
    rig = Rig(folder, "2024-01-09 12:10", {"model": "random-walk"})
    rig.start().stop()
    (folder / "paper.yaml").write_text(f"markets: [EURUSD H1]\nmodel: random-walk\nhome: {rig.home.folder}\n")
    assert Setup.read(folder / "paper.yaml").home.journal.exists()


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        prepare(folder := Path(temporary))
        forecast = "forecast --bars EURUSD_H1.csv --model ./small --lookback 256 --horizon 16 --paths 5 --no-calibrate"
        for commands, peer, script in (
            (("--help", "status paper.yaml", "halt paper.yaml"), "import numpy", "import numpy"),
            ((forecast,), "the reference's script", REFERENCE_SCRIPT),
        ):
            theirs = seconds(folder, "-c", script)
            for command in commands:
                ours = seconds(folder, "-m", "bridge.cli", *command.split())
                times = (f"{1000 * ours:,.0f}", peer, f"{1000 * theirs:,.0f}", f"{ours / theirs:.2f}")
                rows.append((command.split()[0], *times))
    print_table(("command", "ms", "against", "ms", "times as long"), rows)


if __name__ == "__main__":
    main()
