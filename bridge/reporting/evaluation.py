"""An evaluation's report."""

from itertools import groupby
from operator import attrgetter

from bridge.reporting.pages import render
from bridge.reporting.plots import steps_plot
from core.evaluation.request import SCORE_COLUMNS, Evaluation, score_cells, score_rows
from core.evaluation.verdict import EDGE, NO_EDGE, NO_EVIDENCE, NO_VERDICT, TOO_LITTLE


def evaluation_page(evaluation: Evaluation) -> str:
    markets, plots = [], {}
    for number, (bars, group) in enumerate(groupby(evaluation.findings, attrgetter("bars"))):
        findings = list(group)
        rows = (row for one in findings for row in score_rows(one) if row["step"] in (1, evaluation.horizon))
        markets.append((bars.market, [[row["model"], *score_cells(row)] for row in rows]))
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
        return EDGE + f", in {edges} of {len(verdicts)} cases" * (len(verdicts) > 1)
    return min((one.headline for one in verdicts.values()), key=(NO_EDGE, TOO_LITTLE, NO_EVIDENCE, NO_VERDICT).index)
