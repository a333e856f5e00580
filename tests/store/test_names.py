import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspace import InvalidInput, Locked, Workspace
from workspace.store import paths


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("../a", "`..`"),
        ("a/../b", "`..`"),
        ("a\\b", "backslash"),
        ("a\nb", "control"),
        ("a\0", "control"),
        ("a\udcff", "not text"),
        (".workspace/config.json", "reserved"),
        ("a/.GIT/config", "reserved"),
        ("_agents/outputs/a", "reserved"),
        ("a/_Agents/b", "reserved"),
        ("a@3", "version"),
        ("art_7k3m9q2xfa", "reference"),
        ("", "folder"),
        ("a/", "folder"),
        ("é" * 128, "255 bytes"),
        ("ab/" * 400 + "c", "1024 bytes"),
        pytest.param("x" * 10_000_000, "1024 bytes", id="huge"),
        (None, "text"),
    ],
)
def test_a_bad_path_is_refused_with_the_reason(ws, root, path, reason):
    with pytest.raises(InvalidInput, match=reason) as refusal:
        ws.put(path, "x")
    assert refusal.value.hint
    assert len(str(refusal.value)) < 400
    assert os.listdir(root) == [".workspace"]


def test_spellings_of_one_file_give_one_artifact_and_one_lock(ws, other, root, tmp_path):
    link = tmp_path / "link"
    if os.name == "nt":
        link = root.with_name("TEAM")  # its other way to the same folder, since few users may make links
    else:
        link.symlink_to(root)
    composed = "d/café.md"
    spellings = [unicodedata.normalize("NFD", composed), "./d//café.md", "/d/./café.md", "workspace://d/café.md"]
    spellings += [root / composed, str(link / composed)]
    assert [ws.put(spelling, "x").version for spelling in spellings] == [1, 2, 3, 4, 5, 6]
    assert [one.path for one in ws.list()] == [composed]
    with ws.lock(composed):
        for spelling in [*spellings, "D/CAFÉ.md"]:
            with pytest.raises(Locked):
                other.acquire(spelling, timeout=0)


@pytest.mark.backends("disk", "s3")
def test_every_listed_name_opens(ws, root):
    names = [
        "a\u00a0b.md",
        " lead",
        "trail ",
        "logo@2x.png",
        "v@1/x",
        "50%20#?.txt",
        "日本語/ß",
        "-rf",
        "art_directions",
    ]
    for name in names:
        ws.put(name, name)
    assert sorted(one.path for one in ws.list()) == sorted(names)
    for one in ws.list():
        assert ws.get(one.path) == ws.get(f"workspace://{one.path}") == one.path.encode()
        if os.name != "nt" or one.path not in ("trail ", "50%20#?.txt"):
            assert (root / one.path).read_bytes() == one.path.encode()


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("project", "project/versions/readme.txt", "project is a file"),
        ("project/versions/readme.txt", "project", "project is a folder"),
        ("Report.md", "report.md", "only by case"),
        ("Docs/a.md", "docs/b.md", "only by case"),
        ("É", "é/x", "only by case"),
    ],
)
def test_paths_that_cannot_share_a_folder(ws, first, second, reason):
    for decoy in ("project-x", "project x", "docs-old/a", "docs.md"):
        ws.put(decoy, "x")
    ws.put(first, "1")
    with pytest.raises(InvalidInput, match=reason):
        ws.put(second, "2")
    assert ws.get(first) == b"1"
    ws.delete(first)
    assert ws.put(second, "2").version == 1


@pytest.mark.skipif(os.name == "nt", reason="a Windows path is right on Windows")
@pytest.mark.parametrize(
    ("location", "reason"),
    [
        ("C:\\Users\\x\\team", "Windows"),
        ("C:/team", "Windows"),
        ("ftp://host/x", "only if it is absent"),
        ("", "location"),
    ],
)
def test_a_bad_location_creates_nothing(tmp_path, monkeypatch, location, reason):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match=reason):
        Workspace(location)
    assert os.listdir(tmp_path) == []


def test_locations_with_odd_names_home_and_file_urls(tmp_path, monkeypatch):
    home, name = ("USERPROFILE", "a b#%é") if os.name == "nt" else ("HOME", "a b?#%é")
    monkeypatch.setenv(home, str(tmp_path))
    with Workspace(f"~/{name}") as first, Workspace((tmp_path / name).as_uri()) as second:
        assert second.get(first.put("a", "1")) == b"1"
        assert not first._access.store.database.private


@given(st.text(st.sampled_from("aA/.@1_é\u0301 ß\\\n"), max_size=12))
def test_normalising_twice_changes_nothing(text):
    try:
        path = paths.Paths().file(text)
    except InvalidInput:
        return
    assert paths.Paths().address(path) == paths.Address(path=path)
    assert paths.key(path) == paths.key(unicodedata.normalize("NFD", path).upper())
