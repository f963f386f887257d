"""The manual's pages, and the examples in them."""

import re
import shlex
from typing import NamedTuple

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file_name(self):
        """A block that the reader is to save starts with the file's name, as a comment."""
        named = re.match(r"# (\w+\.(?:py|yaml))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = self.text.splitlines() if self.language == "sh" else []
        parts = (part.strip() for line in lines for part in re.sub(r"(^|\s)#.*", "", line).split("&&"))
        return [part for part in parts if part]


def blocks(page):
    return [Block(language or "text", text) for language, text in _FENCED.findall(page.read_text(encoding="utf-8"))]


def commands(page):
    return [command for block in blocks(page) for command in block.commands]


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def barcast_arguments(command):
    """Return None for any other program. `barcast` may be given by its path, on Windows too."""
    called = re.fullmatch(r"(?:\S*[/\\])?barcast (.*)", command)
    return called and shlex.split(called[1])
