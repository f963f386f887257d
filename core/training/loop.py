"""The training loop, for any `Task`. It keeps all that a killed run needs to carry on in one safetensors file."""

import hashlib
import json
import math
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from core.errors import BarcastError
from core.files import replace_file
from core.training.task import Fit, Progress, Schedule, Task, Validation, Weights

_WARM_UP = 0.03  # of the run
_LARGEST_GRADIENT_NORM = 1.0
_SECONDS_BETWEEN_SAVES = 30
_FEWEST_STEPS_BETWEEN_CHECKS = 5  # or a short run would spend its time validating


@dataclass
class _RunState:
    """How far a run has come. Each step seeds its own random numbers, so `step` is also the generators' state."""

    identity: str  # of the starting weights and the schedule
    step: int = 0
    seconds: float = 0.0
    checks: list[Validation] = field(default_factory=list)
    ending: str = ""


def _write_state(path: Path, run: _RunState, tensors: dict[str, torch.Tensor]) -> None:
    metadata = {"position": json.dumps(vars(run)), "crc32": _checksum(tensors)}
    replace_file(path, save(tensors, metadata), durable=True)


def _read_state(path: Path, identity: str, tensors: dict[str, torch.Tensor]) -> _RunState:
    """Fill `tensors` from the file, and return how far the run had come."""
    try:
        with safe_open(path, framework="pt") as file:
            run = _RunState(**json.loads(file.metadata()["position"]))
            if run.identity != identity:
                raise BarcastError(
                    f"{path} is from a run with other starting weights or settings. Train into another folder."
                )
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
            if file.metadata().get("crc32") not in (None, _checksum(tensors)):
                raise ValueError("it is damaged")
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise BarcastError(f"Cannot resume from {path} ({error}). Delete it to start that stage again.") from error
    run.checks = [Validation(*check) for check in run.checks]
    return run


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].detach().cpu().numpy().tobytes(), crc)
    return str(crc)


def device() -> torch.device:
    """Return where parameters live, and so where a task must put its batches."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    task: Task,
    start: Weights,
    schedule: Schedule,
    *,
    stage: str = "model",
    state_file: Path | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Improve `start`. With a `state_file`, the same call carries on after a kill."""
    learner = _Learner(start, schedule)
    run = _RunState(_identity(start, schedule))
    if state_file is not None and state_file.exists():
        run = _read_state(state_file, run.identity, learner.state)
    began, saved_at = time.monotonic() - run.seconds, run.seconds
    losses, checks = learner.state["losses"], run.checks

    with _repeatable():
        if not checks:
            checks.append(Validation(0, None, learner.score(task)))
            if not math.isfinite(checks[0].score):
                raise BarcastError("The starting weights have no finite validation score. Check them and the data.")
        while not run.ending:
            before = _share_done(run, schedule)
            rng = np.random.default_rng([schedule.seed, run.step])
            torch.manual_seed(int(rng.integers(1 << 63)))
            losses += learner.step(task.loss(learner.parameters, rng), run.step, before)
            run.step += 1
            run.seconds = time.monotonic() - began
            done = _share_done(run, schedule)
            is_due = int(done * schedule.checks) > int(before * schedule.checks)
            if done == 1 or (is_due and run.step - checks[-1].step >= _FEWEST_STEPS_BETWEEN_CHECKS):
                check = Validation(run.step, float(losses) / (run.step - checks[-1].step), learner.score(task))
                losses.zero_()
                if check.score < min(earlier.score for earlier in checks):
                    learner.keep()
                _record(check, run, schedule)
            if state_file is not None and (run.ending or run.seconds - saved_at >= _SECONDS_BETWEEN_SAVES):
                _write_state(state_file, run, learner.state)
                saved_at = run.seconds
            if progress is not None:
                best = min(check.score for check in checks)
                progress(stage, done, f"step {run.step:,}, validation {checks[-1].score:.5g}, best {best:.5g}")
    weights = {name: tensor.cpu().numpy() for name, tensor in learner.best.items()}
    return Fit(stage, weights, tuple(checks), run.seconds, run.ending)


def _share_done(run: _RunState, schedule: Schedule) -> float:
    of_time = 0.0 if schedule.minutes is None else run.seconds / 60 / schedule.minutes
    return min(1.0, max(run.step / schedule.steps, of_time))


def _record(check: Validation, run: _RunState, schedule: Schedule) -> None:
    """Add the check, and decide whether the run ends with it."""
    if not math.isfinite(check.score + (check.loss or 0)):
        run.ending = "diverged"
        return
    run.checks.append(check)
    if _share_done(run, schedule) == 1:
        run.ending = "steps" if run.step == schedule.steps else "minutes"
    elif np.argmin([check.score for check in run.checks]) < len(run.checks) - schedule.patience:
        run.ending = "no progress"


class _Learner:
    """The parameters and their optimiser."""

    def __init__(self, start: Weights, schedule: Schedule) -> None:
        def copy() -> dict[str, torch.Tensor]:
            return {name: torch.tensor(value, device=device()).contiguous() for name, value in start.items()}

        self._schedule = schedule
        self.parameters = {name: tensor.requires_grad_() for name, tensor in copy().items()}
        self.best = copy()
        self._scored = copy() if schedule.averaging else {name: p.detach() for name, p in self.parameters.items()}
        groups = [
            {"params": [p for p in self.parameters.values() if (p.ndim > 1) == decays], "weight_decay": decay}
            for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
        # Every tensor that training changes, each in place. Adam's are made here, so that they can be read into.
        self.state = {"losses": torch.zeros((), device=device())}
        for name, p in self.parameters.items():
            adam = {"step": p.new_zeros(()), "exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p)}
            self._optimiser.state[p] = adam
            average = {"average": self._scored[name]} if schedule.averaging else {}
            parts = {"latest": p.detach(), "best": self.best[name], **adam, **average}
            self.state |= {f"{part}/{name}": tensor for part, tensor in parts.items()}

    def step(self, loss: torch.Tensor, step: int, done: float) -> torch.Tensor:
        schedule, parameters = self._schedule, list(self.parameters.values())
        warm_up = min(1.0, (done + 1 / schedule.steps) / _WARM_UP)
        for group in self._optimiser.param_groups:
            group["lr"] = schedule.learning_rate * warm_up * (1 + math.cos(math.pi * done)) / 2
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(parameters, _LARGEST_GRADIENT_NORM)
        self._optimiser.step()
        if schedule.averaging:
            # Early on the average forgets faster, or a short run would hardly leave the starting weights.
            decay = min(schedule.averaging, (1 + step) / (10 + step))
            with torch.no_grad():
                torch._foreach_lerp_(list(self._scored.values()), parameters, 1 - decay)
        return loss.detach()

    def score(self, task: Task) -> float:
        with torch.no_grad():
            return float(task.validate(self._scored))

    def keep(self) -> None:
        for name, tensor in self._scored.items():
            self.best[name].copy_(tensor)


def _identity(start: Weights, schedule: Schedule) -> str:
    digest = hashlib.sha256(repr(schedule).encode())
    for name, tensor in start.items():
        digest.update(name.encode() + tensor.tobytes())
    return digest.hexdigest()


@contextmanager
def _repeatable() -> Iterator[None]:
    """Make a CPU repeat its sums exactly, let a GPU use its fast products, and leave torch as it was found."""
    deterministic, precision = torch.are_deterministic_algorithms_enabled(), torch.get_float32_matmul_precision()
    on_gpu = device().type == "cuda"
    torch.set_deterministic_debug_mode("default" if on_gpu else "error")
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")
    try:
        with torch.random.fork_rng(devices=[0] if on_gpu else []):
            yield
    finally:
        torch.set_deterministic_debug_mode("error" if deterministic else "default")
        torch.set_float32_matmul_precision(precision)
