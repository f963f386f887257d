import io
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from core.barfile import inspect_bars


def zipped(files):
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def inspect(tmp_path):
    """Save text or bytes as a file and read it."""

    def inspect(content, name="bars.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return inspect_bars(path, **options)

    return inspect


@pytest.fixture
def read(inspect):
    return lambda *arguments, **options: inspect(*arguments, **options).bars
