"""What the scores come to, in plain words."""

from dataclasses import dataclass
from statistics import NormalDist

from core.evaluation.scores import Estimate
from core.evaluation.study import Finding

_FALSE_ALARMS = 0.025  # the chance of finding an edge anywhere in a study of pure noise
_FEWEST_OUTCOMES = 100


@dataclass(frozen=True)
class Verdict:
    has_edge: bool
    text: str


def judged_steps(finding: Finding) -> list[int]:
    """Return the indices of the first and the last step, if they have enough independent outcomes."""
    horizon, origins = len(finding.published.crps.value), finding.origins
    return [
        step
        for step in sorted({0, horizon - 1})
        if len(origins) * min(1, origins.step / (step + 1)) >= _FEWEST_OUTCOMES
    ]


def judge(finding: Finding, among: int = 1) -> Verdict:
    """Judge the first and the last step. With `among` findings in the study, each has to be that much clearer."""
    own, published = finding.own or finding.published, finding.published
    if not (steps := judged_steps(finding)):
        return Verdict(False, f"{len(finding.origins)} forecasts are too few to say anything.")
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
    called = f"its own view called {hits.value[step]:.1%} of the moves {ahead} ({interval})"
    if clear:
        direction = f"An edge in direction, before costs: {called}. A backtest will show whether it survives them."
    else:
        direction = f"No edge in direction: {called if hits.value[step] >= 0 else 'it takes no side'}."
    bands = ", and ".join(f"{_against(published.against_garch, step)} at step {step + 1}" for step in steps)
    held = published.coverage_80.value[step]
    text = f"{direction} Its published forecast is {bands}. Its 80% band held {held:.1%} of the closes."
    if finding.saw_these_bars:
        text += " It was trained on these bars, so none of this is evidence."
    elif finding.saw_these_bars is None:
        text += " Its checkpoint does not say what it was trained on, so it may have seen these bars."
    return Verdict(bool(clear) and not finding.saw_these_bars, text)


def _against(gain: Estimate, step: int) -> str:
    if gain.low[step] > 0 or gain.high[step] < 0:
        return f"{abs(gain.value[step]):.1%} {'better' if gain.value[step] > 0 else 'worse'} than garch"
    return "level with garch"
