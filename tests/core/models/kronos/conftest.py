import pytest

from core import load_model
from tests.checkpoints import write_random_checkpoint


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_random_checkpoint(tmp_path_factory.mktemp("kronos"))


@pytest.fixture(scope="session")
def model(folder):
    return load_model(folder)
