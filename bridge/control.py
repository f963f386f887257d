"""What the user has asked for from another shell. It is a file of its own, so that it works whatever else is broken."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from bridge.protocol.envelope import replace_file
from core.errors import BarcastError


@dataclass(frozen=True)
class Control:
    version: int = 1
    halted: bool = False  # reduce only
    flatten: bool = False
    resumes: int = 0  # a change clears a floor's latch
    reset_peak: bool = False  # with that change, the highest equity becomes the present one

    @property
    def reason(self) -> str:
        return "flattened by the user" if self.flatten else "halted by the user" if self.halted else ""

    @staticmethod
    def read(path: Path) -> "Control":
        try:
            return _ADAPTER.validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return Control()
        except (OSError, ValidationError):
            return Control(halted=True, resumes=-1)

    def write(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, _ADAPTER.dump_json(self), durable=True, or_overwrite=True)
        except OSError as error:
            if self.halted:
                with suppress(OSError):
                    path.touch()  # an empty file needs no space, and reads as a halt
            raise BarcastError(f"Cannot write {path}: {error.strerror}.") from None


_ADAPTER = TypeAdapter(Control)
