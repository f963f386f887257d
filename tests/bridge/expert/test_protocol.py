import threading
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.expert.envelope import TornFileError, file_name, seal, unseal
from bridge.expert.heartbeats import is_expert_alive
from bridge.expert.signals import SignalFiles
from bridge.terminal.protocol import Identity
from core.files import replace_file
from strategies.signal import Entry, Target
from tests.trading import normal_forecast, signal_for

fields = st.lists(st.tuples(st.sampled_from(["id", "reason", "end", "crc32"]), st.text()), max_size=5)


@given(fields)
def test_any_text_stays_text(values):
    data = seal("signal", values)
    assert unseal("signal", data) == values
    assert data.isascii()
    assert data.count(b"\n") == len(values) + 3


@given(fields, st.data())
def test_a_cut_or_changed_file_is_refused(values, data):
    whole = seal("signal", values)
    at = data.draw(st.integers(0, len(whole) - 1))
    for broken in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
        with pytest.raises(TornFileError):
            unseal("signal", broken)


def test_another_version_is_refused():
    body = b"barcast-signal=2\r\n"
    with pytest.raises(TornFileError, match="version 1"):
        unseal("signal", body + b"crc32=%08X\r\nend\r\n" % zlib.crc32(body))


@given(st.text(min_size=1))
def test_no_symbol_escapes_its_folder(symbol):
    assert not set(file_name(symbol)) & set('/\\:*?"<>|. \0')


def test_a_signal_file_reads_as_documented(tmp_path):
    target = Target("buy", 0.13, 1.097, entry=Entry(7200, 1.0986, 1.10057, 0.00032))
    files = SignalFiles(tmp_path, Identity(123, "Broker-Demo", "main"))
    files.publish(signal_for(target, 3600, 3600, "EURUSD.r"), normal_forecast(1.1, 1, 0.002), digits=5)
    assert (
        dict(unseal("signal", (tmp_path / "EURUSD%2Er_H1.signal").read_bytes())).items()
        >= {
            "id": "EURUSD.r-3600",
            "login": "123",
            "mode": "paper",
            "expiry": "7200",
            "lots": "0.13000000",
            "stop": "1.09700",
            "forecast": "1704067200,1.099437,1.100651,1.102000,1.103349,1.104563",
        }.items()
    )


def test_a_reader_never_sees_half_a_file(tmp_path):
    path = tmp_path / "a.signal"
    versions = [seal("signal", [("id", str(number) * 50_000)]) for number in range(2)]
    replace_file(path, versions[0])
    writer = threading.Thread(target=lambda: [replace_file(path, versions[n % 2]) for n in range(300)])
    writer.start()
    while writer.is_alive():
        try:
            assert path.read_bytes() in versions
        except PermissionError:  # Windows, during the replacement
            continue


def test_replacing_rides_out_sharing_errors(tmp_path, monkeypatch):
    refusals, really_replace = [PermissionError()] * 3, Path.replace

    def replace(source, target):
        if refusals:
            raise refusals.pop()
        really_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    replace_file(tmp_path / "a.signal", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.signal", b"new")]


def test_the_eas_heartbeat_is_read_again_while_it_is_being_replaced(tmp_path, monkeypatch):
    beat = seal("expert", [("utc", 1000)])
    monkeypatch.setattr("time.sleep", lambda _: (tmp_path / "expert.beat").write_bytes(beat))
    assert is_expert_alive(tmp_path, 1000)
