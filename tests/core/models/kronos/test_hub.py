"""The hub is a server on loopback. The library reads its address at import, so each load runs in a new process."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.conftest import ROOT
from tests.core.models.test_integrity import zero

MAIN = "1" * 40
MINI = "NeoQuasar/Kronos-mini/resolve/f4e68697d9d5aed55cef5c96aabc3376bcad9f81"
SMALL = "NeoQuasar/Kronos-small/resolve/901c26c1332695a2a8f243eb2f37243a37bea320"
BASE = "NeoQuasar/Kronos-base/resolve/2b554741eca47781b64468546e77fef3e85130e6"
TOKENIZER_BASE = "NeoQuasar/Kronos-Tokenizer-base/resolve/0e0117387f39004a9016484a186a908917e22426"
TOKENIZER_2K = "NeoQuasar/Kronos-Tokenizer-2k/resolve/26966d0035065a0cae0ebad7af8ece35bc1fb51c"

LOAD = """
import sys, core
try:
    model = core.load_model(*sys.argv[1:])
except core.BarcastError as error:
    sys.exit(str(error))
print(model.name, model.context, model.fingerprint)
"""


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, name, *rest = self.path.split("/")
        self.server.requests.append(self.path)
        if self.server.refusal or rest[:1] != ["resolve"]:
            self.send_error(self.server.refusal or 404)
            return b""
        _, revision, file = rest
        content = (self.server.folder / ("tokenizer" if "Tokenizer" in name else "model") / file).read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", MAIN if revision == "main" else revision)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, folder, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.cache, self.requests, self.refusal = folder, cache, [], None

    def load(self, *names, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "HF_HOME": str(self.cache)}
        environment |= {"NO_PROXY": "127.0.0.1", **variables}
        command = [sys.executable, "-c", LOAD, *names]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=ROOT, env=environment)

    @property
    def revisions(self):
        return {path[1:].rpartition("/")[0] for path in self.requests if "/resolve/" in path}


@pytest.fixture
def hub(folder, tmp_path):
    with Hub(folder, tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "loaded", "revisions"),
    [
        ("kronos-mini", "kronos-mini 2048", {MINI, TOKENIZER_2K}),
        ("NeoQuasar/Kronos-mini", "kronos-mini 2048", {MINI, TOKENIZER_2K}),
        ("Kronos-Small", "kronos-small 512", {SMALL, TOKENIZER_BASE}),
        ("kronos-base", "kronos-base 512", {BASE, TOKENIZER_BASE}),
    ],
)
def test_published_names_fetch_pinned_revisions_and_their_tokenizer(hub, model, name, loaded, revisions):
    result = hub.load(name)
    assert result.stdout == f"{loaded} {model.fingerprint}\n", result.stderr
    assert "Downloading NeoQuasar/Kronos-" in result.stderr
    assert hub.revisions == revisions


def test_cached_model_loads_without_any_request(hub):
    first = hub.load("kronos-small")
    hub.requests.clear()
    second = hub.load("kronos-small")
    assert (second.returncode, second.stdout, second.stderr, hub.requests) == (0, first.stdout, "", [])


def test_any_hub_id_loads_and_then_works_offline(hub, model):
    names = "someone/fine-tuned", "kronos-tokenizer-base"
    assert hub.load(*names).stdout == f"someone/fine-tuned 512 {model.fingerprint}\n"
    assert hub.revisions == {"someone/fine-tuned/resolve/main", f"someone/fine-tuned/resolve/{MAIN}", TOKENIZER_BASE}
    assert hub.load(*names, HF_HUB_OFFLINE="1").returncode == 0


@pytest.mark.parametrize(
    ("refusal", "variables", "cause"), [(403, {}, "403"), (404, {}, "404"), (None, {"HF_HUB_OFFLINE": "1"}, "offline")]
)
def test_a_hub_that_does_not_serve_gives_the_remedy(hub, refusal, variables, cause):
    hub.refusal = refusal
    result = hub.load("kronos-small", **variables)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    for words in ("Cannot get NeoQuasar/Kronos-small", cause, "on another machine", "model/", "tokenizer/"):
        assert words in result.stderr
    assert "put kronos-nano in its place" in result.stderr
    assert "--model" not in result.stderr  # the name may have come from a settings file


def test_a_download_that_was_zeroed_in_the_cache_is_refused(hub):
    assert hub.load("kronos-small").returncode == 0
    zero(next(hub.cache.glob("hub/*Kronos-small/snapshots/*/model.safetensors")), 0.5)
    assert "holds a stretch of zeros" in hub.load("kronos-small").stderr
