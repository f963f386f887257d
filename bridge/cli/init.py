"""`barcast init`."""

from pathlib import Path
from typing import Annotated

import typer

from core.errors import BarcastError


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
