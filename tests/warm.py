"""Starts `barcast` as a fork of an interpreter that has imported it already, which saves seconds for each command.

The fork is a process of its own, with its own environment, streams, signals and exit status. It differs from a new
interpreter in two ways: its imports are done, and it gives a terminal no time to catch up. The stand-in needs none.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BARCAST = [sys.executable, "-m", "bridge.cli"]

# None of these may start a thread or read the environment as it is imported, which rules out huggingface_hub.
_IMPORTED = (
    *("pandas", "core.models.garch", "core.barfile", "core.evaluation"),
    *("bridge.cli", "bridge.setup", "bridge.live.runner", "bridge.live.schedule", "bridge.backtest"),
)
_STANDIN_PATH = str(ROOT / "tests/standin/importable")


class Starter:
    def __init__(self):
        self._server, self._environment = None, dict(os.environ)

    def start(self, arguments, env, stdout, stderr):
        """Return a `Popen`, or the like, in a session of its own. Its output is added to the two files."""
        arguments, env = list(map(str, arguments)), dict(os.environ if env is None else env)
        stdout.touch(), stderr.touch()
        if sys.platform == "linux" and _suits_a_fork(env, self._environment):
            return Fork(self, self.ask("start", arguments, env, str(stdout), str(stderr)))
        with stdout.open("ab") as out, stderr.open("ab") as err:
            command = [*BARCAST, *arguments]
            return subprocess.Popen(command, cwd=ROOT, env=env, stdout=out, stderr=err, start_new_session=True)

    def ask(self, *request):
        if self._server is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            command = [sys.executable, "-m", __name__]
            self._server = subprocess.Popen(command, cwd=ROOT, env=self._environment, text=True, **pipes)
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def close(self):
        if self._server:
            self._server.communicate()


class Fork:
    def __init__(self, starter, pid):
        self._starter, self.pid, self.returncode = starter, pid, None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._starter.ask("poll", self.pid)
        return self.returncode

    def wait(self, timeout=300):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("barcast", timeout)
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _suits_a_fork(env, servers):
    """The interpreter and BLAS read their variables only as they start. The stand-in's path is for the child alone."""
    names = {name for name in env | servers if name.startswith("PYTHON") or name.endswith("_NUM_THREADS")}
    return all(env.get(name) in (servers.get(name), _STANDIN_PATH) for name in names)


def _serve():
    """Answer requests until the tests end. Return only in a fork, with what it is to run."""
    for line in sys.stdin:
        verb, *request = json.loads(line)
        if verb == "poll":
            ended, status = os.waitpid(*request, os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            return request
        print(json.dumps(answer), flush=True)
    os._exit(0)


def _become(arguments, env, stdout, stderr):
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments


if __name__ == "__main__":
    for name in _IMPORTED:
        import_module(name)
    assert "huggingface_hub" not in sys.modules and "torch" not in sys.modules
    from bridge.cli import main
    from bridge.mt5 import clock

    clock.SETTLING_SECONDS *= 0
    gc.freeze()  # or each fork's collector would write to every page, and so copy it
    _become(*_serve())
    main()
