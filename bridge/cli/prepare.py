"""`barcast history`.

`barcast expert`.

`barcast doctor`.

`barcast init`.
"""

from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.console import ConfigArgument, JsonFlag, print_facts, print_json
from core.errors import BarcastError

TestAlertsFlag = Annotated[
    bool, typer.Option("--test-alerts", help="Send a test message to each service, and one heartbeat.")
]

expert = typer.Typer(name="expert", help="Set up the expert advisor.", no_args_is_help=True, rich_markup_mode=None)


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    live: Annotated[bool, typer.Option("--live", help="Derive live.yaml from the paper.yaml there.")] = False,
    commission: Annotated[
        float | None, typer.Option(min=0, help="With --live: your broker's commission for a lot, each way.")
    ] = None,
) -> None:
    """Write a paper.yaml to edit, or derive a live.yaml from it."""
    from config.derive import derive_live, markets_moved_to_edge
    from config.loader import PRESETS, load_settings

    paper = folder / "paper.yaml"
    if not live:
        if commission is not None:
            raise BarcastError("--commission goes with --live. For paper, set commission_per_lot in the file.")
        _write_new(paper, (PRESETS / "paper.yaml").read_text(encoding="utf-8"))
        print(f"Wrote {paper}. List your markets in it, then check it with: barcast doctor {paper}")
        return
    if not paper.exists():
        raise BarcastError(f"There is no {paper} to derive from. Run `barcast init` and trade on paper first.")
    path = folder / "live.yaml"
    _write_new(path, derive_live(paper, commission))
    print(f"Wrote {path}. It needs the account's login and server, and your broker's commission.")
    if moved := markets_moved_to_edge(load_settings(paper)):
        print(
            f"The strategy of {', '.join(map(str, moved))} is now `edge`, not `follow`. `follow` trades the model's "
            "view even if it has never been right. `edge` opens nothing until the model has shown that it can call "
            "direction, which may be never. To trade the unproved view anyway, write `follow` there."
        )
    print(f"Fill in those that are blank, read the limits, then check it with: barcast doctor {path}")


def _write_new(path: Path, text: str) -> None:
    if path.exists():
        raise BarcastError(f"{path} exists already. Move it aside, or give another folder.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BarcastError(f"Cannot write {path}: {error.strerror}.") from None


def doctor(config: ConfigArgument, test_alerts: TestAlertsFlag = False, as_json: JsonFlag = False) -> None:
    """Check all that `run` needs, and say how to mend what fails."""
    from dataclasses import asdict

    from bridge.live.doctor import examine

    checks = []
    for check in examine(config, test_alerts=test_alerts):
        checks.append(check)
        if not as_json:
            print(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}", flush=True)
    failed = sum(not check.ok for check in checks)
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(check) for check in checks]})
    else:
        print(f"\n{failed} to mend." if failed else f"\nAll is well. Start with: barcast run {config}")
    raise typer.Exit(1 if failed else 0)


@expert.command()
def install(
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The terminal's data folder, or its MQL5 folder.")
    ] = None,
) -> None:
    """Copy the expert advisor into the terminal, and compile it."""
    from bridge.expert import EXPERT_VERSION
    from bridge.expert.install import BY_HAND, SOURCE, compile_expert, copy_sources, mql5_folder

    mql5 = mql5_folder(to)
    copy_sources(mql5)
    print(f"Copied version {EXPERT_VERSION} of the EA to {mql5 / SOURCE}, and its include files beside the others.")
    print("Compiled it." if compile_expert(mql5) else f"It is not compiled, as no MetaEditor can run here. {BY_HAND}")
    print("Then refresh Expert Advisors in the Navigator, drag Barcast onto one chart, and turn Algo Trading on.")


def history(
    config: ConfigArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder. [default: history in the home]")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Save each market's closed bars as a file. It adds to the bars saved before."""
    from dataclasses import asdict

    from bridge.live.history import save_history
    from bridge.setup import Setup

    setup = Setup.read(config)
    saved = save_history(setup, out or setup.home.folder / "history")
    if as_json:
        print_json({"files": [asdict(file) for file in saved]})
    else:
        print_facts({f.market: f.problem or f"{f.count:,} bars, {f.first} to {f.last}, in {f.path}" for f in saved})
    raise typer.Exit(1 if any(file.problem for file in saved) else 0)
