"""`evaluate`: from the bars, models and dates that a user names to their verdicts and their scores."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date
from numbers import Integral
from textwrap import fill
from typing import TYPE_CHECKING, Any, TypeAlias

from core.barfile.reader import Source, read_bars
from core.errors import BarcastError
from core.evaluation.cache import ForecastCache
from core.evaluation.study import BASELINES, Finding, study
from core.evaluation.verdict import FEWEST_OUTCOMES, SkillVerdict, judge, name_suspects
from core.forecaster import Forecaster
from core.market.bars import Bars, wall_clock
from core.market.clock import ServerTime, format_time
from core.models.registry import Name, load_model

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

Model: TypeAlias = Forecaster | Name


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    findings: tuple[Finding, ...]  # market by market: the models, and then the baselines
    horizon: int
    period: str  # which bars were scored, in words

    @property
    def verdicts(self) -> dict[Finding, SkillVerdict]:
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
    def paragraphs(self) -> list[str]:
        """The verdicts and the further cautions, to be read."""
        said = [f"{finding.title}. {verdict.text}" for finding, verdict in self.verdicts.items()]
        return said + self.further_cautions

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
        head = f"<Evaluation of {', '.join(dict.fromkeys(finding.model.name for finding in self.findings))}>"
        return "\n".join([head, *(fill(text, 110) for text in (*self.paragraphs, self.period))])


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


def evaluate(
    bars: Source | list[Source] | tuple[Source, ...],
    models: Model | list[Model] | tuple[Model, ...] = (),
    *,
    start: str | date | None = None,
    horizon: int = 12,
    stride: int = 1,
    include_training: bool = False,
    tokenizer: Name | None = None,
    cluster: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """Score one or several models over the history of one or several markets, beside a random walk and GARCH.

    Bars that any of the models was trained on are left out, unless `include_training`.
    """
    if not isinstance(stride, Integral) or stride < 1:
        raise BarcastError(f"stride must be a whole number, 1 or more, not {stride!r}.")
    if not (markets := [read_bars(source) for source in (bars if isinstance(bars, list | tuple) else [bars])]):
        raise BarcastError("There are no bars to score. Give a path, a DataFrame or a list of them.")
    loaded = _models(models if isinstance(models, list | tuple) else [models], tokenizer)
    asked = None if start is None else int(wall_clock([start], markets[0].zone).astype("int64")[0])
    first, period = _first_bar(asked, loaded, markets, include_training)
    by_market = study(
        markets,
        loaded,
        horizon=horizon,
        start=first,
        stride=stride,
        cache=ForecastCache(),
        cluster=cluster,
        on_progress=on_progress,
    )
    return Evaluation(tuple(finding for market in by_market for finding in market), horizon, period)


def _models(given: Sequence[Model], tokenizer: Name | None) -> list[Forecaster]:
    """Leave out the baselines, which are scored anyway, and tell apart models of one name."""
    loaded = {
        one: one if isinstance(one, Forecaster) else load_model(one, tokenizer)
        for one in dict.fromkeys(given)
        if str(one.name if isinstance(one, Forecaster) else one).lower() not in BASELINES
    }
    if len({model.name for model in loaded.values()}) == len(loaded):
        return list(loaded.values())
    renamed = [copy(model) for model in loaded.values()]
    for number, (one, model) in enumerate(zip(loaded, renamed, strict=True), 1):
        model.name = f"{one.name} {number}" if isinstance(one, Forecaster) else str(one)
    return renamed


def _first_bar(
    start: ServerTime | None, models: Sequence[Forecaster], markets: Sequence[Bars], include_training: bool
) -> tuple[ServerTime | None, str]:
    """Return where scoring starts, and that in words."""
    cutoff, name = max(
        ((model.trained_until, model.name) for model in models if model.trained_until), default=(None, "")
    )
    asked = f"from {format_time(start)}" if start else "from the first that every model can forecast"
    if cutoff is None or (start is not None and start > cutoff):
        return start, f"Scored the bars {asked}{', all after the training data' if cutoff else ''}."
    if include_training:
        return start, f"Scored the bars {asked}, although {name} was trained on those up to {format_time(cutoff)}."
    for bars in markets:
        if bars.last_time <= cutoff:
            raise BarcastError(
                f"{name} may have been trained on bars up to {format_time(cutoff)}, and {bars!r} ends before that. "
                "Give later bars, or --include-training (include_training=True) for scores that are no evidence."
            )
    return cutoff + 1, f"Scored only the bars after {format_time(cutoff)}, where the training data of {name} end."
