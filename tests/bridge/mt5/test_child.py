"""The real child process, over real pipes, holding the stand-in."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from bridge.mt5 import Mt5Terminal, NotSentError, OutcomeUnknownError, child
from bridge.mt5.link import ChildLink
from bridge.terminal.protocol import TerminalLostError
from config.schema import PASSWORD_VARIABLE, TerminalSettings
from core.errors import BarcastError
from core.market.timeframes import Timeframe
from tests.bridge.mt5.conftest import settings_with, soon
from tests.conftest import ROOT
from tests.standin import ProcessStandIn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through /proc")


@pytest.fixture
def standin(tmp_path, monkeypatch):
    standin = ProcessStandIn(tmp_path, loading_seconds=0, history_days=30)
    for name, value in standin.environment.items():
        monkeypatch.setenv(name, value)
    return standin


@pytest.fixture
def link(standin):
    link = ChildLink(TerminalSettings())
    assert link.call("initialize", [], {}, 20).value is True
    yield link
    link.close()


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_the_adapter_reads_through_the_child_and_outlives_its_crash(standin):
    def closed_bars():
        try:
            terminal.refresh()
        except TerminalLostError:
            return None
        return terminal.bars("EURUSD", Timeframe.M1, terminal.newest_bar("EURUSD", Timeframe.M1).time, 5000)

    with Mt5Terminal(settings_with(), ["EURUSD"]) as terminal:
        bars = soon(closed_bars)
        assert bars.close.tolist() == standin.true_rates("EURUSD", Timeframe.M1, 5001)["close"][:-1].tolist()
        assert abs(terminal.now() - standin.server_time) <= 2
        standin.fail("symbol_info_tick", "crash")
        with pytest.raises(TerminalLostError, match=r"crashed in symbol_info_tick \(exit status 5\)"):
            terminal.quote("EURUSD")
        terminal.connect()
        assert terminal.quote("EURUSD").bid > 0


def test_a_child_that_hangs_is_killed(standin, link):
    standin.fail("account_info", "hang")
    with pytest.raises(OutcomeUnknownError, match=r"did not answer account_info within 0\.2 seconds"):
        link.call("account_info", [], {}, 0.2)
    assert not is_alive(link.pid)
    with pytest.raises(NotSentError):
        link.call("account_info", [], {}, 1)


def test_calls_sent_together_are_answered_in_order_up_to_the_one_that_hangs(standin, link):
    standin.fail("terminal_info", "hang")
    replies = link.call_each([(name, [], {}) for name in ("account_info", "Buy", "terminal_info", "version")], 1)
    assert (next(replies).value["login"], next(replies).code) == (1001, child.REFUSED)
    with pytest.raises(OutcomeUnknownError, match="did not answer terminal_info"):
        next(replies)
    assert not is_alive(link.pid)


def shrink_pipes(link):
    """Give them the 4 KB that they have on Windows."""
    import fcntl

    for pipe in (link._process.stdin, link._process.stdout):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)


def test_many_long_histories_pass_through_small_pipes_each_to_its_own_call(link):
    shrink_pipes(link)
    counts = range(5000, 5200)
    replies = link.call_each([("copy_rates_from_pos", ["EURUSD", 1, 0, count], {}) for count in counts], 20)
    assert [len(reply.array) for reply in replies] == [60 * count for count in counts]


def test_more_calls_than_the_pipe_holds_time_out_when_the_child_is_frozen(link):
    shrink_pipes(link)
    os.kill(link.pid, signal.SIGSTOP)
    rescue = threading.Timer(10, os.kill, (link.pid, signal.SIGKILL))
    rescue.start()
    with pytest.raises(OutcomeUnknownError, match="did not answer symbol_info_tick"):
        list(link.call_each([("symbol_info_tick", ["EURUSD"], {})] * 400, 0.2))
    rescue.cancel()


def test_a_read_only_child_allows_nothing_but_reading(standin, link):
    for name in ("order_send", "order_check", "Buy", "Close", "__import__"):
        reply = link.call(name, [{"action": 1}], {}, 20)
        assert (reply.value, reply.code) == (None, child.REFUSED)
    assert standin.count("order_send") == 0
    assert link.call("copy_rates_from_pos", ["EURUSD", 1, 0, 1.5], {}, 20).code == child.RAISED
    assert link.call("account_info", [], {}, 20).value["login"] == 1001


def test_ctrl_c_leaves_the_link_usable_for_a_clean_stop(standin, link):
    os.kill(link.pid, signal.SIGINT)
    os.kill(link.pid, signal.SIGSTOP)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        link.call("terminal_info", [], {}, 20)
    signal.signal(signal.SIGUSR1, before)
    os.kill(link.pid, signal.SIGCONT)
    assert link.call("account_info", [], {}, 20).value["login"] == 1001
    link.close()
    assert not is_alive(link.pid)


PARENT = """
import time
from bridge.mt5.link import ChildLink
from config.schema import TerminalSettings
link = ChildLink(TerminalSettings())
print(link.pid, flush=True)
link.call("version", [], {}, 1.5)
time.sleep(60)
"""


@pytest.mark.parametrize("effect", ["none", "hang"])
def test_the_child_does_not_outlive_its_parent(standin, effect):
    standin.fail("version", effect)
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, cwd=ROOT) as parent:
        pid = int(parent.stdout.readline())
        assert soon(lambda: standin.count(effect))
        parent.kill()
    assert soon(lambda: not is_alive(pid))


def test_the_password_travels_over_the_pipe_alone(standin, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "correct horse")
    standin.change(password_saved=False)
    links = []

    def open_link(settings, trading):
        links.append(ChildLink(settings, trading=trading))
        return links[-1]

    with Mt5Terminal(settings_with(login=2002), ["EURUSD"], open_link=open_link) as terminal:
        terminal.connect()
        assert terminal.facts.login == 2002
        for name in ("cmdline", "environ"):
            assert b"horse" not in Path(f"/proc/{links[0].pid}/{name}").read_bytes()


def test_a_missing_package_points_to_wine(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with pytest.raises(BarcastError, match=r"only on Windows.*terminal\.wine\.python") as caught:
        Mt5Terminal(settings_with(), ["EURUSD"]).connect()
    assert not isinstance(caught.value, TerminalLostError)


@pytest.mark.parametrize(
    ("version", "platform", "words"),
    [((3, 14), "win-amd64", "pip install"), ((3, 15), "win-amd64", "x64 Python"), ((3, 12), "win-arm64", "x64 Python")],
)
def test_pip_is_advised_only_where_the_package_has_a_wheel(monkeypatch, version, platform, words):
    windows = SimpleNamespace(**vars(sys) | {"platform": "win32", "version_info": version})
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr("bridge.mt5.link.sys", windows)
    monkeypatch.setattr("bridge.mt5.link.sysconfig", SimpleNamespace(get_platform=lambda: platform))
    with pytest.raises(BarcastError, match=words):
        ChildLink(TerminalSettings())


def test_what_the_package_prints_does_not_get_into_the_replies(tmp_path, monkeypatch):
    source = "import os\n__version__ = '5'\nlast_error = lambda: (1, '')\nversion = lambda: os.write(1, b'noise')\n"
    (tmp_path / "MetaTrader5.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    link = ChildLink(TerminalSettings())
    assert [link.call("version", [], {}, 20).value for _ in range(2)] == [5, 5]
    link.close()


def test_a_request_is_forwarded_with_no_keyword_dict_not_even_an_empty_one():
    """Only a C function can tell the two apart, so this one is built with ctypes."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

    class Definition(ctypes.Structure):
        _fields_ = [("name", ctypes.c_char_p), ("body", signature), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]

    definition = Definition(b"order_send", signature(lambda _, arguments, keywords: keywords is not None), 3, None)
    build = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    has_keyword_dict = build(ctypes.addressof(definition), None, None)
    assert has_keyword_dict(*[{}], **dict.fromkeys([]))

    package = SimpleNamespace(order_send=has_keyword_dict, last_error=lambda: (1, "Success"))
    assert json.loads(child.answer(package, True, "order_send", [{"action": 1}], {})[0])[0] is False
    del package, has_keyword_dict  # before the definition that they point to
