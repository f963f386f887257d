"""Tell damaged weights from sound ones. A crash or a broken copy leaves zeros, which safetensors reads as numbers."""

import hashlib
from pathlib import Path

import numpy as np

from core.arrays import Array
from core.errors import BarcastError

# In float32 this is half a disk sector, so a lost sector is found even where it lies across two tensors.
_ZEROS_IN_A_ROW = 64
_REMEDY = "Delete it, and download, copy or install it again."


def write_weights(path: Path, content: bytes) -> None:
    """Write the file, and its checksum beside it as `sha256sum` would."""
    path.write_bytes(content)
    _checksum_file(path).write_bytes(f"{hashlib.sha256(content).hexdigest()}  {path.name}\n".encode())


def verify_checksum(path: Path) -> None:
    """Weights that others saved have no checksum, and pass."""
    if (checksum := _checksum_file(path)).exists():
        with path.open("rb") as file, checksum.open("rb") as recorded:
            if hashlib.file_digest(file, "sha256").hexdigest().encode() != recorded.read(64):
                raise BarcastError(
                    f"{path} is damaged: it does not match {checksum.name}. {_REMEDY} "
                    f"If you changed the weights on purpose, delete {checksum.name}."
                )


def refuse_zeroed(path: Path, name: str, tensor: Array) -> None:
    """Check a tensor whose starting values were not zero. Training never brings a stretch of those to exactly 0."""
    zeros, least = np.flatnonzero(tensor == 0), min(_ZEROS_IN_A_ROW, tensor.size)
    if len(zeros) >= least > 0 and (zeros[least - 1 :] - zeros[: len(zeros) - least + 1] < least).any():
        raise BarcastError(f"{path} is damaged: {name} holds a stretch of zeros. {_REMEDY}")


def _checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")
