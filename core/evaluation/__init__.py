"""How good a model's forecasts were."""

from core.evaluation.cache import ForecastCache
from core.evaluation.scores import crps
from core.evaluation.study import Finding, choose_origins, study, walk_forward
from core.evaluation.verdict import SkillVerdict, judge

__all__ = ["Finding", "ForecastCache", "SkillVerdict", "choose_origins", "crps", "judge", "study", "walk_forward"]
