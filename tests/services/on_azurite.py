"""The core of the store's tests, with the workspace at az:// on Azurite. `.ci/services` runs this file by its name."""

import base64
import importlib
import os
import random
import re
import subprocess
import sys

import pytest
from adlfs import AzureBlobFileSystem
from azure.storage.blob import BlobServiceClient
from helpers import PROJECT
from places import Place, files

from workspace import Denied, NotFound, Workspace
from workspace.backends.other_protocols import Fsspec
from workspace.mirror import bucket

pytestmark = pytest.mark.backends("azure")

ACCOUNT, KEY = "dummy", base64.b64encode(b"dummy-secret").decode()
CORE = [
    "operations/test_acting",
    "operations/test_events",
    "operations/test_files",
    "operations/test_locks",
    "operations/test_transactions",
]


def tests_for_buckets(name):
    """A module's tests, without those that have a mark of their own for where they run."""
    folder, module = name.split("/")
    sys.path.append(str(PROJECT / "tests" / folder))
    for name, test in vars(importlib.import_module(module)).items():
        if name.startswith("test_") and "backends" not in [mark.name for mark in getattr(test, "pytestmark", ())]:
            yield f"{module}__{name.removeprefix('test_')}", test


for core in CORE:
    globals().update(tests_for_buckets(core))
del tests_for_buckets


class AzurePlace(Place):
    """Its `client` is that of a container."""

    def __truediv__(self, name):
        return AzurePlace(self.client, self.bucket, f"{self.key}/{name}")

    def __fspath__(self):
        return f"az://{self.bucket}/{self.key}"

    __str__ = __fspath__

    def read_bytes(self):
        bucket.flush_all()
        return self.client.download_blob(self.key).readall()

    def write_bytes(self, data):
        bucket.flush_all()
        self.client.upload_blob(self.key, data, overwrite=True)

    def unlink(self):
        bucket.flush_all()
        self.client.delete_blob(self.key)

    def files(self):
        return [AzurePlace(self.client, self.bucket, key) for key in self._keys(f"{self.key}/")]

    def _keys(self, prefix):
        bucket.flush_all()
        return list(self.client.list_blob_names(name_starts_with=prefix))


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """The connection string of a new Azurite."""
    flags = ["--silent", "--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
    with subprocess.Popen(
        ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", "0", *flags],
        cwd=tmp_path_factory.mktemp("azurite"),
        env={**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            ready = next(line for line in server.stdout if "listens on" in line)
            endpoint = re.search(r"http://127\.0\.0\.1:\d+", ready)[0]
            account = f"AccountName={ACCOUNT};AccountKey={KEY}"
            yield f"DefaultEndpointsProtocol=http;{account};BlobEndpoint={endpoint}/{ACCOUNT}"
        finally:
            server.kill()


@pytest.fixture
def root(azurite, monkeypatch):
    for name in list(os.environ):
        if name.startswith("AZURE_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")
    name = f"test-{os.urandom(6).hex()}"
    with BlobServiceClient.from_connection_string(azurite) as service:
        yield AzurePlace(service.create_container(name), name, "team")
        bucket.flush_all()


def test_4_hosts_count_to_40(together, ws, root):
    ws.put("n", "0")
    together(4, 'for _ in range(10): ws.update("n", lambda old: b"%d" % (int(old) + 1))')
    assert [int(ws.get(one)) for one in ws.history("n")] == list(range(41))
    assert ws.verify().ok


def test_large_content_its_ranges_and_its_plain_object(ws, other, root):
    data = random.Random(1).randbytes(20_000_000)
    ws.put("big", iter([data]))
    with other.open("big") as stream:
        stream.seek(19_999_990)
        assert stream.read() == data[-10:]
    assert other.get("big") == (root / "big").read_bytes() == data


def test_a_range_is_short_where_the_object_ends(ws, root):
    objects = ws._access.store.storage.objects
    (root / "a").write_text("text")
    (root / "empty").write_text("")
    assert [objects.get("a", offset, 3) for offset in (0, 2, 4, 9)] == [b"tex", b"xt", b"", b""]
    assert objects.get("a", 4) == objects.get("empty", 0, 3) == objects.get("empty") == b""


def test_many_objects_are_asked_for_at_once(root, monkeypatch):
    for name in "abd":
        (root / name).write_text(name)
    cat_file, steps = AzureBlobFileSystem._cat_file, []

    async def noted(*arguments, **options):
        steps.append("asked")
        try:
            return await cat_file(*arguments, **options)
        finally:
            steps.append("answered")

    monkeypatch.setattr(AzureBlobFileSystem, "_cat_file", noted)
    assert Fsspec(str(root), {}).get_many("abcd") == [b"a", b"b", None, b"d"]
    assert steps == ["asked"] * 4 + ["answered"] * 4


def test_erasure_and_pruning_leave_no_trace(ws, other, root):
    ws.put("secret.md", "zq9u")
    ws.put("secret.md", "zq9u " * 5000)
    for text in ("zq9u" * 5000, "kept"):
        ws.put("plan.md", text)
    assert len(other.search("zq9u")) == 1
    ws.erase("secret.md")
    ws.gc(keep=1)
    assert [name for name, file in files(root).items() if b"zq9u" in file.read_bytes()] == []
    assert (other.search("zq9u"), other.get("plan.md"), other.verify().ok) == ([], b"kept", True)


def test_an_upload_becomes_a_version_or_a_conflict_copy(ws, other, root):
    ws.put("a.md", "1")
    (root / "a.md").write_text("by hand")
    (root / "new.md").write_text("uploaded")
    ws.put("a.md", "2")
    bucket.flush_all()
    ws.sync()
    (copy,) = other.list(glob="a.conflict-*")
    assert [other.get(one) for one in (copy, "a.md", "new.md")] == [b"by hand", b"2", b"uploaded"]


def test_a_copy_goes_to_a_disk(ws, other, tmp_path):
    ws.put("big", random.Random(2).randbytes(3 * 1024 * 1024))
    other.export("", tmp_path / "copy")
    assert (tmp_path / "copy/big").read_bytes() == ws.get("big")


def test_a_missing_container_and_a_wrong_key_are_named(root, azurite):
    with pytest.raises(NotFound, match="az://absent-container/team"):
        Workspace("az://absent-container/team")
    wrong = azurite.replace(KEY, base64.b64encode(b"wrong").decode())
    with pytest.raises(Denied, match="no permission"):
        Workspace(root, storage_options={"connection_string": wrong})


def test_a_refused_read_is_never_taken_for_absent(ws, root, azurite):
    ws.put("a", "1")
    objects = Fsspec(str(root), {"connection_string": azurite.replace(KEY, base64.b64encode(b"wrong").decode())})
    for read in (
        objects.get,
        objects.head,
        lambda key: objects.get_many([key]),
        lambda _: objects.listing(".workspace/log/"),
    ):
        with pytest.raises(Denied):
            read(".workspace/config.json")
