"""What is left by a Ctrl-C, by a handle that nobody closed, and by a file manager."""

import gc
import os
import shutil

import pytest
from places import Place, files
from workspace.cli import sync

from workspace import InvalidInput, Workspace
from workspace.mirror.sync import folders
from workspace.store import config, copying
from workspace.upkeep import destination


def interrupt(monkeypatch, owner, name, at_call=1):
    real, calls = getattr(owner, name), []

    def counted(*args, **options):
        calls.append(args)
        if len(calls) == at_call:
            raise KeyboardInterrupt
        return real(*args, **options)

    monkeypatch.setattr(owner, name, counted)


@pytest.fixture
def there(root):
    return Place(root.client, root.bucket, "theirs") if isinstance(root, Place) else root.with_name("theirs")


def test_init_goes_on_where_it_was_interrupted(cli, ws, root, monkeypatch):
    for number in range(6):
        (root / str(number)).write_text(str(number))
    monkeypatch.setattr(folders, "_PATHS_PER_COMMIT", 2)
    interrupt(monkeypatch, folders._FolderSync, "_record_additions", at_call=2)
    with pytest.raises(KeyboardInterrupt):
        sync.adopt(ws)
    assert len(ws.list()) == 2
    cli("init")
    assert len(ws.list()) == 6
    (root / "later").write_text("left for sync")
    assert sync.adopt(ws).added == []


@pytest.mark.backends("disk", "s3")
@pytest.mark.parametrize(
    "moment",
    [
        (destination.Destination, "begin"),
        (copying.Copy, "add", 3),
        (config, "write"),
        (destination.Destination, "finish"),
    ],
    ids=["at once", "midway", "before the config", "at the end"],
)
def test_an_interrupted_export_can_be_run_again(ws, there, monkeypatch, moment):
    for name in ("a", "d/zq9u", "c"):
        ws.put(f"acme/{name}", name * 9000)
    interrupt(monkeypatch, *moment)
    with pytest.raises(KeyboardInterrupt):
        ws.export("acme", there)
    ws.erase("acme/d")
    with Workspace(ws.export("acme", there)) as new:
        assert ([one.path for one in new.list()], new.verify().ok) == (["a", "c"], True)
    assert not [name for name, file in files(there).items() if ".db" not in name and b"zq9u" in file.read_bytes()]
    with pytest.raises(InvalidInput, match="not empty"):
        ws.export("acme", there)


@pytest.mark.backends("disk", "s3")
@pytest.mark.parametrize("since", ["commit", "save", "another folder"])
def test_an_interrupted_export_that_was_used_is_not_cleared(ws, there, monkeypatch, since):
    ws.put("acme/a", "a")
    ws.put("other/b", "b")
    interrupt(monkeypatch, destination.Destination, "finish")
    with pytest.raises(KeyboardInterrupt):
        ws.export("acme", there)
    if since == "commit":
        with Workspace(there) as used:
            used.put("a", "theirs")
    elif since == "save":
        (there / "a").write_text("theirs")
    with pytest.raises(InvalidInput, match="not empty"):
        ws.export("other" if since == "another folder" else "acme", there)
    assert (there / "a").read_text() == ("a" if since == "another folder" else "theirs")


def test_a_folder_with_only_litter_is_empty(cli, ws, tmp_path):
    ws.put("acme/a", "a")
    for folder in ("served", "exported"):
        (tmp_path / folder).mkdir()
        for name in (".DS_Store", "._.DS_Store", "Thumbs.db"):
            (tmp_path / folder / name).write_text("litter")
    cli("-w", tmp_path / "served", "mcp", input="")
    ws.export("acme", tmp_path / "exported")
    assert (tmp_path / "served/.workspace").is_dir() and (tmp_path / "exported/a").read_text() == "a"


@pytest.mark.parametrize("beside_another", [False, True])
def test_a_dropped_handle_closes_its_files_at_once(root, connect, beside_another):
    def descriptors():
        return len(os.listdir("/dev/fd")) if os.name == "posix" else None

    def drop_one():
        Workspace(root, durable=False).put("a.bin", os.urandom(9000))

    if beside_another:
        connect().list()
        drop_one()  # SQLite keeps a descriptor for reuse while another handle has locks on the file
    gc.collect()
    before = descriptors()
    gc.disable()
    try:
        for _ in range(3):
            drop_one()
        assert (descriptors(), list(root.glob(".workspace/locks/*.alive"))) == (before, [])
        if not beside_another:
            shutil.rmtree(root)  # which Windows refuses while a file is open
    finally:
        gc.enable()
