import inspect
import io
import random
import subprocess

import pytest

from workspace import Conflict, InvalidInput, Locked
from workspace.store import limits
from workspace.views.merge import Clash, merge

SOURCES = [inspect.getsource(__import__(name)) for name in ("argparse", "calendar", "shutil", "smtplib", "tarfile")]


def edited(lines, chance):
    """As code is edited: lines changed, and blocks removed, copied and brought in, blank lines and all."""
    lines = list(lines)
    for _ in range(chance.randint(1, 4)):
        at, length = chance.randrange(len(lines)), chance.randint(1, 6)
        start = chance.randrange(len(lines))
        match chance.randrange(4):
            case 0:
                lines[at] = f"{lines[at].rstrip()}  # {chance.random()}\n"
            case 1:
                del lines[at : at + length]
            case 2:
                lines[at:at] = lines[start : start + length]
            case 3:
                lines[at:at] = ["\n", f"def new_{chance.randrange(999)}():\n", "    pass\n", "\n"]
    return lines


def test_it_agrees_with_git_on_real_source_files(tmp_path):
    chance = random.Random(7)
    clean_in_git = clean_in_both = ties = only_ours = 0
    for _ in range(600):
        whole = chance.choice(SOURCES).splitlines(keepends=True)
        start = chance.randrange(len(whole) - 150)
        base = whole[start : start + 150]
        sides = {"ours": edited(base, chance), "base": base, "theirs": edited(base, chance)}
        data = {name: "".join(lines).encode() for name, lines in sides.items()}
        for name, content in data.items():
            (tmp_path / name).write_bytes(content)
        git = subprocess.run(["git", "merge-file", "-p", *data], cwd=tmp_path, capture_output=True)
        assert git.returncode < 128
        clean_in_git += git.returncode == 0
        try:
            merged = merge(data["base"], data["ours"], data["theirs"], "text/x-python")
        except Clash:
            continue
        if git.returncode:
            only_ours += 1
            continue
        clean_in_both += 1
        if merged != git.stdout:  # equal lines can be aligned in several ways, but none may be lost or gained
            assert sorted(merged.splitlines()) == sorted(git.stdout.splitlines())
            ties += 1
    print(f"git merges {clean_in_git}, both {clean_in_both}, with ties {ties}; only ours {only_ours}")
    assert 300 < clean_in_git < 570
    assert clean_in_both >= 0.95 * clean_in_git
    assert (ties <= 0.01 * clean_in_both, only_ours <= 0.05 * clean_in_git) == (True, True)


@pytest.mark.backends("disk", "s3")
def test_a_stale_write_goes_through_where_its_lines_meet_no_newer_ones(ws, other):
    first = ws.put("a.md", "1\n2\n3\n4\n5\n", description="kept")
    other.edit("a.md", "5", "five")
    merged = ws.put("a.md", io.BytesIO(b"one\n2\n3\n4\n5\n"), if_version=first.version, merge=True)
    assert (ws.get("a.md"), merged.version, merged.description) == (b"one\n2\n3\n4\nfive\n", 3, "kept")

    for text in ("1\n2\n3\n4\nFIVE\n", "1\n2\n3\nfour\n5\n"):
        with pytest.raises(Conflict, match=r"both change lines? (4-)?5") as caught:
            ws.put("a.md", text, if_version=first.version, merge=True)
        assert caught.value.current == merged == ws.stat("a.md")
    with other.lock("a.md"), pytest.raises(Locked):
        ws.put("a.md", "one\n2\nthree\n4\n5\n", if_version=first.version, merge=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("as_text", [False, True])
def test_the_encoding_the_line_ends_and_a_missing_last_newline_are_kept(ws, encoding, end, as_text):
    def stored(*lines):
        return end.join(lines).encode(encoding)

    ws.put("a.txt", stored("Grüße aus Köln", "für später", "schön"))
    ws.put("a.txt", stored("Grüße aus Köln", "für später", "sehr schön"))
    mine = ["Grüße aus München", "für später", "schön"]
    ws.put("a.txt", "\n".join(mine) if as_text else stored(*mine), if_version=1, merge=True)
    assert ws.get("a.txt") == stored("Grüße aus München", "für später", "sehr schön")


@pytest.mark.parametrize(
    ("path", "base", "theirs", "mine", "why"),
    [
        ("a.json", '{\n"a": [\n\n\n\n]\n}', '{\n"a": [\n1\n\n\n\n]\n}', '{\n"a": [\n\n\n\n2\n]\n}', "not valid JSON"),
        ("a.bin", "\0\0\0\n2\n3\n", "\0\0\0\n2\n4\n", "\0\0\n2\n3\n", "binary"),
        ("a.pdf", "%PDF-1.4\n2\n3\n4\n5\n", "%PDF-1.4\n2\n3\n4\n6\n", "%PDF-1.4\n1\n3\n4\n5\n", "binary"),
        ("a.txt", "1\n2\n3\n", "1\n2\n3\n".encode("utf-16"), "0\n2\n3\n", "encoding"),
        ("a.txt", "1\n2\n3\n", "1\n2\nschön früh\n".encode("cp1252"), "schön\n2\n3\n", "encoding"),
    ],
)
def test_what_cannot_be_merged_soundly_is_a_conflict(ws, path, base, theirs, mine, why):
    ws.put(path, base)
    latest = ws.put(path, theirs)
    with pytest.raises(Conflict, match=why):
        ws.put(path, mine, if_version=1, merge=True)
    assert ws.stat(path) == latest


def test_a_merge_needs_its_base(ws, monkeypatch):
    with pytest.raises(InvalidInput, match="if_version"):
        ws.put("a", "x", merge=True)
    for text in ("1\n2\n3\n", "1\n2\n4\n"):
        ws.put("a", text, if_version=len(list(ws.events())), merge=True)
    with pytest.raises(Conflict, match="both made"):
        ws.put("a", "mine", if_version=0, merge=True)
    with monkeypatch.context() as patch, pytest.raises(Conflict, match="not merged"):
        patch.setattr(limits, "MERGED_BYTES", 5)
        ws.put("a", "0\n2\n3\n", if_version=1, merge=True)
    ws.gc(keep=1)
    with pytest.raises(Conflict, match="no version 1"):
        ws.put("a", "0\n2\n3\n", if_version=1, merge=True)
    ws.delete("a")
    with pytest.raises(Conflict, match="does not exist"):
        ws.put("a", "0\n2\n4\n", if_version=2, merge=True)


def test_processes_that_merge_at_once_all_get_through(ws, together):
    ws.put("a", "".join(f"{n}\n\n" for n in range(4)))
    together(4, "ws.put('a', ws.get('a@1').replace(b'%d' % me, b'done %d' % me), if_version=1, merge=True)")
    assert ws.get("a").decode() == "".join(f"done {n}\n\n" for n in range(4))
