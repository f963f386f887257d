"""What an evaluation found: its verdicts, and its scores as rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

from core.evaluation.study import Finding
from core.evaluation.verdict import FEWEST_OUTCOMES, Verdict, judge, name_suspects
from core.servertime import format_time

if TYPE_CHECKING:
    import pandas as pd

UNCALIBRATED = " (uncalibrated)"

_SHOWN = {
    "CRPS": ("crps", ".2f"),
    "v garch": ("against_garch", "+z.1%"),
    "80% band": ("coverage_80", ".1%"),
    "Error": ("error_ratio", ".3f"),
    "Calls": ("calls", ","),
    "Hits": ("hit_rate", ".1%"),
    "Rank": ("rank_correlation", "+z.3f"),
    "Vol loss": ("volatility_loss", "+z.3f"),
}
SCORE_COLUMNS = ("Step", "Origins", *_SHOWN)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    findings: tuple[Finding, ...]  # market by market: the models, and then the baselines
    horizon: int
    period: str  # which bars were scored, in words

    @property
    def verdicts(self) -> dict[Finding, Verdict]:
        """For each model on each market. The baselines get none."""
        judged = [finding for finding in self.findings if finding.own]
        return {finding: judge(finding, len(judged)) for finding in judged}

    @property
    def cautions(self) -> list[str]:
        """The suspect bars of each market."""
        found = {finding.bars: finding.suspects for finding in self.findings}
        return [name_suspects(bars, suspects) for bars, suspects in found.items() if suspects]

    @property
    def further_cautions(self) -> list[str]:
        """Those that no verdict gives itself."""
        said = " ".join(verdict.text for verdict in self.verdicts.values())
        return [caution for caution in self.cautions if caution not in said]

    @property
    def has_edge(self) -> bool:
        return any(verdict.has_edge for verdict in self.verdicts.values())

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each market, model and step. A score that has no meaning is None."""
        return [row for finding in self.findings for row in score_rows(finding)]

    def to_frame(self) -> "pd.DataFrame":
        """Return `rows`, with each score's interval as `NAME_low` and `NAME_high`."""
        import pandas as pd

        frame = pd.DataFrame(self.rows())
        for name in self.findings[0].published.estimates:
            frame[name] = frame[name].astype(float)
            frame[[f"{name}_low", f"{name}_high"]] = pd.DataFrame(frame.pop(f"{name}_interval").tolist(), dtype=float)
        return frame.assign(first=pd.to_datetime(frame["first"]))

    def __repr__(self) -> str:
        said = [f"{finding.title}. {verdict.text}" for finding, verdict in self.verdicts.items()]
        head = f"<Evaluation of {', '.join(dict.fromkeys(finding.model.name for finding in self.findings))}>"
        return "\n".join([head, *(fill(text, 110) for text in (*said, *self.further_cautions, self.period))])


def names_of(finding: Finding) -> dict[str, Any]:
    return {"symbol": finding.bars.symbol, "timeframe": finding.bars.timeframe.name, "model": finding.model.name}


def score_rows(finding: Finding) -> Iterator[dict[str, Any]]:
    first = format_time(int(finding.bars.seconds[finding.origins.start]))
    facts = {"origins": len(finding.origins), "first": first, "saw_these_bars": finding.saw_these_bars}
    views = {"": finding.published} | ({UNCALIBRATED: finding.own} if finding.own else {})
    for suffix, scores in views.items():
        for step, calls in enumerate(scores.calls.tolist()):
            kind = {"model": finding.model.name + suffix, "calibrated": bool(finding.own and not suffix)}
            row = names_of(finding) | facts | kind | {"step": step + 1, "calls": calls}
            for name, estimate in scores.estimates.items():
                value, low, high = (
                    number if math.isfinite(number := float(part[step])) else None for part in estimate[:3]
                )
                row |= {name: value, f"{name}_interval": [low, high]}
            yield row


def score_cells(row: dict[str, Any]) -> list[str]:
    """Return a row's `SCORE_COLUMNS`, for people. A cell has no interval, so it takes more calls to be shown."""
    if row["calls"] < FEWEST_OUTCOMES:
        row = row | {"hit_rate": None, "rank_correlation": None}
    numbers = ("" if row[name] is None else format(row[name], spec) for name, spec in _SHOWN.values())
    return [str(row["step"]), f"{row['origins']:,}", *numbers]
