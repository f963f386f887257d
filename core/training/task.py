"""What the training loop asks of a model, and what it gives back. The loop knows nothing of bars."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Weights: TypeAlias = Mapping[str, NDArray[np.float32]]  # as they are saved
Parameters: TypeAlias = Mapping[str, "Tensor"]  # the same, on the training device
Progress: TypeAlias = Callable[[str, float, str], None]  # takes the stage, the share of it that is done, and a remark


class Task(Protocol):
    """Both methods depend on their arguments alone, or a resumed run would part from an unbroken one."""

    def loss(self, parameters: Parameters, rng: np.random.Generator) -> "Tensor":
        """Return the loss on a batch drawn with `rng`. Torch's own generator is seeded too, for dropout."""

    def validate(self, parameters: Parameters) -> float:
        """Return the score on held-out data. Lower is better. Gradients are off."""


@dataclass(frozen=True)
class Schedule:
    """AdamW, with a rate that warms up and then falls to zero as the steps or the minutes run out."""

    steps: int
    learning_rate: float
    minutes: float | None = None
    seed: int = 0
    weight_decay: float = 0.1  # of tensors with two or more axes
    averaging: float = 0.0  # above 0, a moving average of the weights with this decay is validated and kept
    checks: int = 40  # the most validations in a whole run
    patience: int = 10  # checks without a better score that end the run


class Validation(NamedTuple):
    step: int
    loss: float | None  # the mean since the check before; None at the start
    score: float


@dataclass(frozen=True, eq=False)
class Fit:
    stage: str
    weights: Weights  # those with the best score, which may be the starting ones
    checks: tuple[Validation, ...]  # the first is of the starting weights
    seconds: float
    ending: str  # "steps", "minutes", "no progress" or "diverged"

    @property
    def best(self) -> Validation:
        return min(self.checks, key=lambda check: check.score)

    @property
    def improved(self) -> bool:
        return self.best.step > 0
