"""Pages that need no other file and no network, and their way to the disk."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from bridge.exports.sheets import refuse_stranger
from core.charts import Figure
from core.errors import BarcastError


def render(template: str, plots: Mapping[str, Figure], **values: object) -> str:
    """Each of `plots` is drawn in the element whose id is its key."""
    pages = Environment(loader=PackageLoader("bridge.web"), autoescape=True, undefined=StrictUndefined)
    return pages.get_template(template).render(plots=plots, plotly=get_plotlyjs(), **values)


def refuse_other_page(path: Path) -> None:
    refuse_stranger(path, r"<!doctype html>.*?<title>[^<]* · Barcast \w+</title>".encode())


def save_as(page: str, path: Path) -> Path:
    refuse_other_page(path)
    with _writing(path):
        path.write_bytes(_encoded(page))
    return path


def save_new(page: str, wanted: Path) -> Path:
    """Save as NAME.html, NAME-2.html and so on: the first that is free, or that holds this very page already."""
    data = _encoded(page)
    for number in count(1):
        path = wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted
        with _writing(path), suppress(FileExistsError), path.open("xb") as file:
            file.write(data)
            break
        with suppress(OSError):
            if path.stat().st_size == len(data) and path.read_bytes() == data:
                break
    return path


def _encoded(page: str) -> bytes:
    return page.encode(errors="replace")  # a symbol comes from a file's name, which need not be valid text


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise BarcastError(f"Cannot write {path.absolute()}: {error.strerror}.") from None
