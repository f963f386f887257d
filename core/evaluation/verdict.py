"""What the scores come to, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from core.evaluation.scores import Estimate
from core.evaluation.study import Finding
from core.market.bars import Bars, SuspectBar

EDGE, NO_EDGE, TOO_LITTLE = "An edge in direction, before costs", "No edge in direction", "Too little to judge"
NO_VERDICT, NO_EVIDENCE = "No verdict", "No evidence"
FEWEST_OUTCOMES = 400  # that do not overlap. With fewer, luck alone moves a hit rate by over five points.

_FALSE_ALARMS = 0.01  # the chance of finding an edge anywhere in a study of pure noise
_SUSPECTS_NAMED = 3


@dataclass(frozen=True)
class SkillVerdict:
    has_edge: bool
    headline: str
    text: str


def name_suspects(bars: Bars, suspects: Sequence[SuspectBar]) -> str:
    more = len(suspects) - _SUSPECTS_NAMED
    named = " ".join(map(str, suspects[:_SUSPECTS_NAMED]))
    return f"{bars.market}: {named}" + f" There are {more:,} more suspect bars." * (more > 0)


def judge(finding: Finding, among: int = 1) -> SkillVerdict:
    """Judge the first and the last step. With `among` findings in the study, each has to be that much clearer."""
    if finding.is_spoilt:
        named, remedy = name_suspects(finding.bars, finding.suspects), "Correct the file, or start well after that."
        return SkillVerdict(
            False, NO_VERDICT, f"{NO_VERDICT}, since the scores rest on suspect prices. {named} {remedy}"
        )
    verdict = _judge_scores(finding, among)
    if finding.saw_these_bars:
        return SkillVerdict(
            False, NO_EVIDENCE, f"{verdict.text} It was trained on these bars, so none of this is evidence."
        )
    if finding.saw_these_bars is None:
        unknown = "Its checkpoint does not say what it was trained on, so it may have seen these bars."
        return replace(verdict, text=f"{verdict.text} {unknown}")
    return verdict


def _judge_scores(finding: Finding, among: int) -> SkillVerdict:
    own, published, origins = finding.own or finding.published, finding.published, finding.origins
    ends, needs = sorted({0, len(own.calls) - 1}), f"and it takes {FEWEST_OUTCOMES} to tell skill from luck"
    if not (scored := [step for step in ends if len(origins) * min(1, origins.step / (step + 1)) >= FEWEST_OUTCOMES]):
        remedy = "Give more bars" + ", or a smaller stride" * (origins.step > 1)
        return SkillVerdict(
            False, TOO_LITTLE, f"{TOO_LITTLE}: the forecasts number {len(origins):,}, {needs}. {remedy}."
        )
    bands = ", and ".join(f"{_against(published.against_garch, step)} at step {step + 1}" for step in scored)
    held = f"Its 80% band held {published.coverage_80.value[scored[-1]]:.1%} of the closes at step {scored[-1] + 1}."
    rest = held if finding.suspects else f"Its calibrated forecast is {bands}. {held}"  # garch is fitted on years
    if not own.calls.any():
        return SkillVerdict(False, NO_EDGE, f"{NO_EDGE}: it predicts neither a rise nor a fall. {rest}")
    if not (steps := [step for step in ends if own.calls[step] >= FEWEST_OUTCOMES]):
        few = f"it called a direction only {own.calls[ends].max():,} times, {needs}"
        return SkillVerdict(False, TOO_LITTLE, f"{TOO_LITTLE}: {few}. {rest}")
    needed = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (among * len(steps)))
    # Either test alone can be fooled: the first by a pull to the mean, the second by a market that only rose.
    clear = [
        step
        for step in steps
        if all(test.value[step] > needed * test.error[step] for test in (own.rank_correlation, own.direction_gain))
    ]
    step = (clear or steps)[-1]
    ahead = f"{step + 1} bar{'s' * bool(step)} ahead"
    hits = own.hit_rate
    interval = f"95% interval {hits.low[step]:.1%} to {hits.high[step]:.1%}"
    called = f"the model itself called the direction of {hits.value[step]:.1%} of the moves {ahead} ({interval})"
    unjudged = "".join(f" Step {step + 1} has too few calls to judge." for step in ends if step not in steps)
    if clear:
        return SkillVerdict(
            True, EDGE, f"{EDGE}: {called}. A backtest will show whether it survives the costs.{unjudged} {rest}"
        )
    return SkillVerdict(False, NO_EDGE, f"{NO_EDGE}: {called}.{unjudged} {rest}")


def _against(gain: Estimate, step: int) -> str:
    if gain.low[step] > 0 or gain.high[step] < 0:
        return f"{abs(gain.value[step]):.1%} {'better' if gain.value[step] > 0 else 'worse'} than garch"
    return "level with garch"
