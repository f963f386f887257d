"""An evaluation's report."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from bridge.web.pages import render
from bridge.web.plots import steps_plot
from core.evaluation.results import SCORE_COLUMNS, Evaluation, score_cells, score_rows
from core.evaluation.verdict import judged_steps


@dataclass(frozen=True)
class _Market:
    name: str
    rows: list[list[str]]


def evaluation_page(evaluation: Evaluation) -> str:
    markets, plots = [], {}
    for number, (bars, group) in enumerate(groupby(evaluation.findings, attrgetter("bars"))):
        findings = list(group)
        rows = (row for one in findings for row in score_rows(one) if row["step"] in (1, evaluation.horizon))
        markets.append(_Market(bars.market, [[row["model"], *score_cells(row)] for row in rows]))
        scores = [(one.model.name, one.published) for one in findings]
        rivals = [(name, one.against_garch) for name, one in scores if name != "garch"]
        plots[f"skill-{number}"] = steps_plot(rivals, 0)
        plots[f"coverage-{number}"] = steps_plot([(name, one.coverage_80) for name, one in scores], 0.8)
    return render(
        "evaluation.html",
        plots,
        evaluation=evaluation,
        headline=_headline(evaluation),
        verdicts=evaluation.verdicts,
        models=dict.fromkeys(finding.model.name for finding in evaluation.findings),
        markets=markets,
        columns=("Model", *SCORE_COLUMNS),
    )


def _headline(evaluation: Evaluation) -> str:
    verdicts = evaluation.verdicts
    if not verdicts:
        return "Only the baselines were scored"
    if edges := sum(verdict.has_edge for verdict in verdicts.values()):
        return "An edge in direction, before costs" + f", in {edges} of {len(verdicts)} cases" * (len(verdicts) > 1)
    if all(finding.saw_these_bars for finding in verdicts):
        return "No evidence"
    return "No edge in direction" if any(map(judged_steps, verdicts)) else "Too little to judge"
