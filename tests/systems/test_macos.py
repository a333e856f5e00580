"""What macOS does otherwise, patched in: no test here has run on it."""

import ctypes
import errno
import os
import shutil
import socket
import sys
import time
from types import SimpleNamespace

import pytest
from helpers import traces

from workspace import OutcomeUnknown
from workspace.backends import system, writers
from workspace.mirror import scratch

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="patches a POSIX system")
needs_lsof = pytest.mark.skipif(not shutil.which("lsof"), reason="needs lsof")


@pytest.fixture(autouse=True)
def mac(monkeypatch):
    """`full_sync` is the error that F_FULLFSYNC gives, and `boot` is kern.bootsessionuuid."""
    import fcntl

    state = SimpleNamespace(full_sync=None, boot=b"0B6F1C1E-6F0A-4C5B-9A53-2D6E1F7A8C90")

    def control(descriptor, command):
        assert command == 51
        if state.full_sync:
            raise OSError(state.full_sync, os.strerror(state.full_sync))

    def sysctlbyname(name, value, *_):
        if name != b"kern.bootsessionuuid" or state.boot is None:
            return -1
        value.value = state.boot
        return 0

    for module in (system, writers):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(system, "fcntl", SimpleNamespace(**vars(fcntl) | {"fcntl": control, "F_FULLFSYNC": 51}))
    monkeypatch.setattr(system, "_renameat2", lambda: None)
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: SimpleNamespace(sysctlbyname=sysctlbyname))
    system.boot_id.cache_clear()
    yield state
    system.boot_id.cache_clear()


def held(root):
    return sorted(file.read_text() for file in (root / ".workspace/folder").glob("*.aside"))


def copies(ws):
    return [ws.get(one).decode() for one in ws.list(glob="*.conflict-*")]


def boot_id_of_a_new_process():
    system.boot_id.cache_clear()
    return system.boot_id()


@pytest.mark.parametrize("has_a_name", [True, False], ids=["sysctl", "clock"])
def test_sleep_is_no_reboot(mac, monkeypatch, has_a_name):
    mac.boot = mac.boot if has_a_name else None
    clocks = SimpleNamespace(CLOCK_MONOTONIC=6, time=lambda: 9000.0, monotonic=lambda: 600.0)
    clocks.clock_gettime = lambda which: {6: clocks.time() - 8400}[which]
    monkeypatch.setattr(system, "time", clocks)
    before = boot_id_of_a_new_process()
    clocks.time = lambda: 50_000.0  # `monotonic` has stood still
    assert (boot_id_of_a_new_process(), system.boot_time()) == (before, 8400)


def test_another_network_is_no_reboot_but_a_reboot_is(mac, monkeypatch):
    before = boot_id_of_a_new_process()
    monkeypatch.setattr(socket, "gethostname", lambda: "dhcp-17.example")
    assert boot_id_of_a_new_process() == before
    mac.boot = b"7D1A9E52-3B44-4E0C-8F61-90AB12CD34EF"
    assert boot_id_of_a_new_process() != before


def test_a_volume_without_full_sync_gets_the_plain_one(mac, ws, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    ws.put("a", "1")
    assert synced == []
    mac.full_sync = errno.ENOTSUP
    assert (ws.put("a", "2").version, len(synced)) == (2, 1)
    mac.full_sync = errno.EIO
    with pytest.raises(OutcomeUnknown):
        ws.put("a", "3")


@pytest.mark.parametrize("change", [lambda ws: [ws.put("a", text) for text in "234"], lambda ws: ws.delete("a")])
def test_a_write_through_a_file_that_was_open_before_it_was_replaced_is_kept(ws, root, change):
    ws.put("a", "first")
    with open(root / "a", "a") as file:
        change(ws)
        ws.sync()
        file.write(" and late")
    ws.sync()
    ws.sync()
    assert copies(ws) == ["first and late"]


def test_without_lsof_each_later_write_is_kept(ws, root, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    ws.put("a", "0")
    with open(root / "a", "a") as file:
        ws.put("a", "agent")
        for text in "12":
            print(text, end="", file=file, flush=True)
            ws.sync()
    assert sorted(copies(ws)) == ["01", "012"]


@needs_lsof
def test_only_a_file_that_is_open_is_held_past_its_time(ws, root, monkeypatch):
    ws.put("a", "1")
    with open(root / "a", "a") as file:
        ws.put("a", "2")
        with open(root / "a"):
            ws.put("a", "3")
            ws.sync()
            assert held(root) == ["1", "2"]
            monkeypatch.setattr(scratch, "HOLD_SECONDS", 0)
            time.sleep(0.01)
            ws.sync()
            assert held(root) == ["1"]
        file.write(", much later")
    ws.sync()
    ws.sync()
    assert (copies(ws), held(root)) == (["1, much later"], [])


@pytest.mark.parametrize(("limit", "value"), [("HELD_FILES", 8), ("HELD_BYTES", 16)])
def test_what_is_held_is_bounded(ws, root, monkeypatch, limit, value):
    monkeypatch.setattr(scratch, limit, value)
    for number in range(10, 25):
        ws.put("a", str(number))
        assert len(held(root)) <= 8
    assert held(root)[-4:] == ["20", "21", "22", "23"]


def test_what_is_held_is_erased_and_pruned_too(ws, root):
    for text in ("zq9u one", "zq9u two", "zq9u three"):
        ws.put("a", text)
        ws.put("b", text[5:])
    ws.erase("a")
    assert (traces("zq9u", root), held(root)) == ([], ["one", "two"])
    ws.gc(keep=1)
    assert (held(root), [one.path for one in ws.list()]) == ([], ["b"])
