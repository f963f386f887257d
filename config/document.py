"""A YAML file as plain text values, with the line of each.

YAML's own typing reads `22:00` as 1320, `NO` as false and `0123` as 83. Here every value stays text until the
schema, which knows what it should be, converts it.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import chardet
import yaml

from core.errors import BarcastError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
MAX_VALUES = 50_000  # aliases can multiply a small file

Location: TypeAlias = tuple[str | int, ...]

# In double quotes YAML reads the \t of "C:\temp" as a tab. No setting has a use for escapes.
_QUOTED_BACKSLASHES = re.compile(r'(?<=[\s\[,])"([^"\n]*\\[^"\n]*)"')
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932"]
# Text copied from a web page or a chat brings no-break spaces and code fences.
_PASTED = re.compile(r"^[ \xa0-]+|\xa0*:\xa0+|^```\w*", re.MULTILINE)
_BLOCK_START = re.compile(r"^(?=[^\s#-])", re.MULTILINE)
_NOTHING = ("", "~", "null", "Null", "NULL")


@dataclass
class Document:
    path: Path
    lines: dict[Location, int] = field(default_factory=dict)
    values: object = None

    @classmethod
    def read(cls, path: Path, *, lenient: bool = False) -> "Document":
        """`lenient` leaves out each top-level block that cannot be read, where otherwise the file is refused."""
        text = _PASTED.sub(_as_typed, cls(path)._text(lenient))
        text = _QUOTED_BACKSLASHES.sub(_single_quoted, text).expandtabs(4)
        try:
            return cls._parse(path, text)
        except BarcastError:
            if not lenient:
                raise
        kept = ""
        for block in _BLOCK_START.split(text):
            try:
                is_sound = isinstance(cls._parse(path, kept + block).values, dict)
            except BarcastError:
                is_sound = False
            kept += block if is_sound else "\n" * block.count("\n")
        return cls._parse(path, kept)

    @classmethod
    def _parse(cls, path: Path, text: str) -> "Document":
        document = cls(path)
        try:
            root = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = (error.problem_mark.line if error.problem_mark else 0) + 1
            raise BarcastError(
                f"{path}, line {line}: {error.problem}. Check the indentation and colons here and just above, "
                "and quote a value that starts with a sign such as * or #."
            ) from None
        except (yaml.YAMLError, RecursionError):
            raise BarcastError(f"{path} is not a YAML settings file, or nests over {MAX_DEPTH} deep.") from None
        document.values = {} if root is None else document._convert(root, ())
        return document

    def describe(self, location: Location, problem: str) -> str:
        """Return `problem` with the file, the line and the key that it is about."""
        known = next((location[:n] for n in range(len(location), 0, -1) if location[:n] in self.lines), None)
        line = f", line {self.lines[known]}" if known else ""
        # With no space after its colon, a key swallows its value, which may be a secret.
        key = ".".join(part.partition(":")[0] for part in location if isinstance(part, str))
        return f"{self.path}{line}: {f'{key}: ' if key else ''}{problem}"

    def _text(self, lenient: bool) -> str:
        try:
            with self.path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise BarcastError(f"Cannot read the settings file {self.path}: {error.strerror}.") from None
        if len(raw) > MAX_BYTES:
            raise BarcastError(f"{self.path} is over {MAX_BYTES // 1024} KB, too large for a settings file.")
        encoding = chardet.detect(raw, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
        try:
            return raw.decode(encoding or "utf-8", "replace" if lenient else "strict")
        except UnicodeDecodeError:
            raise BarcastError(f"{self.path} is not a text file. Save it as UTF-8.") from None

    def _convert(self, node: yaml.Node, location: Location) -> object:
        self.lines.setdefault(location, node.start_mark.line + 1)
        if len(location) > MAX_DEPTH or len(self.lines) > MAX_VALUES:
            raise BarcastError(f"{self.path} nests over {MAX_DEPTH} deep or holds over {MAX_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NOTHING else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, index)) for index, item in enumerate(node.value)]
        mapping: dict[str, object] = {}
        merged: dict[str, object] = {}
        spellings: dict[str, str] = {}
        for key_node, value_node in node.value:
            # The keys under `symbols` are the broker's names. All others are ours, in any case.
            key = str(key_node.value)
            key = key if location == ("symbols",) else re.sub("[- ]", "_", key.lower())
            key = spellings.setdefault(key.casefold(), key)
            here, line = (*location, key), key_node.start_mark.line + 1
            if key in mapping:
                shown = key.partition(":")[0]
                raise BarcastError(f"{self.path}, line {line}: {shown} is already set on line {self.lines[here]}.")
            self.lines[here] = line
            value = self._convert(value_node, here)
            if key == "<<" and isinstance(value, dict):
                merged |= value
            else:
                mapping[key] = value
        return merged | mapping


def _as_typed(match: re.Match[str]) -> str:
    return "" if "`" in match[0] else match[0].replace("\xa0", " ")


def _single_quoted(match: re.Match[str]) -> str:
    text = match[1]
    all_doubled = "\\" not in text.replace("\\\\", "")
    return "'" + (text.replace("\\\\", "\\") if all_doubled else text).replace("'", "''") + "'"
