"""All that a killed run needs to carry on, in one safetensors file that is replaced whole."""

import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from core.errors import BarcastError
from core.training.task import Check


@dataclass
class Position:
    """How far a run has come. Each step seeds its own random numbers, so `step` is also the generators' state."""

    identity: str  # of the starting weights and the schedule
    step: int = 0
    seconds: float = 0.0
    checks: list[Check] = field(default_factory=list)
    ending: str = ""


def write_state(path: Path, position: Position, tensors: dict[str, torch.Tensor]) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(save(tensors, {"position": json.dumps(vars(position)), "crc32": _checksum(tensors)}))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def read_state(path: Path, identity: str, tensors: dict[str, torch.Tensor]) -> Position:
    """Fill `tensors` from the file, and return its position."""
    try:
        with safe_open(path, framework="pt") as file:
            position = Position(**json.loads(file.metadata()["position"]))
            if position.identity != identity:
                raise BarcastError(
                    f"{path} is from a run with other starting weights or settings. Train into another folder."
                )
            for name, tensor in tensors.items():
                tensor.copy_(file.get_tensor(name))
            if file.metadata().get("crc32") not in (None, _checksum(tensors)):
                raise ValueError("it is damaged")
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise BarcastError(f"Cannot resume from {path} ({error}). Delete it to start that stage again.") from error
    position.checks = [Check(*check) for check in position.checks]
    return position


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].detach().cpu().numpy().tobytes(), crc)
    return str(crc)
