"""A live settings file, derived from the user's paper one."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from config.document import Document
from config.loader import PRESETS, load_settings
from config.markets import MarketSettings
from config.schema import Settings
from strategies.built_in import Follow
from strategies.limits import DailyLoss, Drawdown

_CARRIED_OVER = (
    "markets",
    "model",
    "strategy",
    "commission_per_lot",
    "commission_percent",
    "symbols",
    "spare_cores",
    "poll_seconds",
)
_BLANKS = {"terminal": {"login": "", "server": ""}, "commission_per_lot": ""}


class _PlainDumper(yaml.SafeDumper):
    """Writes text values without quotes, since the loader never guesses a type from them."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def derive_live(paper_file: Path, commission: float | None = None) -> str:
    """Return the text of a live.yaml with the same markets and model, and the stricter of each limit.

    The strategies are the same too, but for those that `markets_moved_to_edge` finds.
    """
    paper_settings, preset_file = load_settings(paper_file), PRESETS / "live.yaml"
    paper, preset = (_without_blanks(Document.read(path).values) for path in (paper_file, preset_file))
    cautious, given = load_settings(preset_file).risk, paper.get("risk", {})
    risk = preset["risk"] | given
    for key in preset["risk"].keys() & given.keys():
        theirs, ours = getattr(paper_settings.risk, key), getattr(cautious, key)
        if isinstance(ours, int | float) and (theirs < ours if key == "cooldown_bars" else theirs > ours):
            risk[key] = preset["risk"][key]
        elif isinstance(ours, DailyLoss | Drawdown) and theirs.percent > ours.percent:
            risk[key] = (
                given[key] | {"percent": preset["risk"][key]} if isinstance(given[key], dict) else preset["risk"][key]
            )
    for symbol, own in paper_settings.symbols.items():
        if own.max_lots and own.max_lots > float(risk["max_lots"]):
            paper["symbols"][symbol]["max_lots"] = risk["max_lots"]

    _move_to_edge(paper, paper_settings)
    live = {"mode": preset["mode"], "allow_real_money": preset["allow_real_money"]} | _BLANKS
    live["terminal"] = live["terminal"] | paper.get("terminal", {})
    live |= {key: paper[key] for key in _CARRIED_OVER if key in paper} | {"risk": risk}
    if commission is not None:
        live["commission_per_lot"] = f"{commission:g}"
    sections = (
        yaml.dump({key: value}, Dumper=_PlainDumper, sort_keys=False, allow_unicode=True) for key, value in live.items()
    )
    return _with_comments("\n".join(sections).replace(": ''\n", ":\n"), preset_file.read_text(encoding="utf-8"))


def markets_moved_to_edge(paper: Settings) -> list[MarketSettings]:
    """Return the markets whose `follow` nobody has tuned. Without calibration `edge` would demand no evidence."""
    return [
        market
        for market in paper.markets
        if (market.strategy or paper.strategy) == Follow() and (market.model or paper.model).calibrate
    ]


def _move_to_edge(values: dict[str, Any], paper: Settings) -> None:
    moved = markets_moved_to_edge(paper)
    sharing = [market for market in paper.markets if market.strategy is None]
    is_shared = paper.strategy == Follow() and all(market in moved for market in sharing)
    if is_shared:
        values["strategy"] = "edge"
    for index, market in enumerate(paper.markets):
        if market in moved and (market.strategy or not is_shared):
            given = values["markets"][index]
            if not isinstance(given, dict):
                given = {"symbol": market.symbol, "timeframe": market.timeframe.name}
            values["markets"][index] = given | {"strategy": "edge"}


def _without_blanks(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item is not None}
    return list(map(_without_blanks, value)) if isinstance(value, list) else value


def _with_comments(text: str, preset: str) -> str:
    comments = dict(re.findall(r"^( *\w+:).*?(#.*)$", preset, re.MULTILINE))
    if "\nstrategy: edge\n" not in text:
        del comments["strategy:"]

    def commented(line: re.Match[str]) -> str:
        return f"{line[0]:<29} {comments[line[1]]}" if line[1] in comments else line[0]

    header = preset.partition("\n\n")[0]
    return f"{header}\n\n" + re.sub(r"^( *\w+:).*$", commented, text, flags=re.MULTILINE)
