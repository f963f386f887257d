import gzip
import shutil
from contextlib import closing

import pandas as pd
import pytest

from core.models.kronos.hub import MODELS
from tests.bridge.reporting.alerts.servers import WebServer
from tests.checkpoints import write_random_checkpoint
from tests.docs.reader import Reader
from tests.synthetic import random_bars, write_export

# Each reaches past the dates that the manual gives with it. Short days make enough days out of few bars.
BAR_FILES = {
    "EURUSD_H1.csv": ("2021-10-18", "2022-03-05"),
    "GBPCAD_H1.csv": ("2021-10-18", "2022-01-28"),
    "exports/EURUSD_H1.csv": ("2025-02-03", "2025-07-31"),
}
HOURS = ("10:00", "14:00")


@pytest.fixture(scope="session")
def bar_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    for name, (start, end) in BAR_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        times = pd.date_range(start, end, freq="h")
        times = times[times.indexer_between_time(*HOURS)]
        path = write_export(random_bars(times=times[times.day_of_week < 5]), folder / name)
        if path.parent == folder:
            path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    return folder


@pytest.fixture(scope="session")
def hub_cache(tmp_path_factory):
    """As after downloads of the published models, but of a small random checkpoint."""
    cache, checkpoint = tmp_path_factory.mktemp("hub"), write_random_checkpoint(tmp_path_factory.mktemp("kronos"))
    for published in MODELS.values():
        for part, repository in {"model": published.model, "tokenizer": published.tokenizer}.items():
            snapshot = cache / f"models--{repository.id.replace('/', '--')}/snapshots/{repository.revision}"
            shutil.copytree(checkpoint / part, snapshot, dirs_exist_ok=True)
    return cache


@pytest.fixture
def reader(tmp_path, monkeypatch, bar_files, hub_cache):
    monkeypatch.chdir(shutil.copytree(bar_files, tmp_path / "desk"))
    monkeypatch.delenv("BARCAST_REPORT")
    # The library reads its variables when it is imported, which in this process may have happened already.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub_cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with closing(WebServer()) as service:
        environment = {
            "HF_HUB_CACHE": str(hub_cache),
            "HF_HUB_OFFLINE": "1",
            "BARCAST_ALERT_URLS": service.url,
            "BARCAST_HEARTBEAT_URL": service.heartbeat_url,
            "LOKY_MAX_CPU_COUNT": "1",  # starting workers would take longer than these jobs do
        }
        with Reader(tmp_path, environment) as reader:
            yield reader
