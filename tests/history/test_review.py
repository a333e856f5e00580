import pytest
from helpers import png, traces

from workspace import InvalidInput, NotFound
from workspace.store import limits
from workspace.store.history_model import WorkFilter

TEXT = "".join(f"line {n}\n" for n in range(1, 31))


def changed_lines(diff):
    return [line for line in diff.text.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


@pytest.mark.backends("disk", "s3")
def test_the_net_effect_has_deletions_moves_and_files_that_others_touched_later(ws, other):
    old = {name: ws.put(name, f"{name}\n") for name in ("changed", "moved", "deleted", "same")}
    with ws.acting(agent="coder"):
        ws.put("added", "first\n")
        added = ws.put("added", "second\n")
        changed = ws.put("changed", "new\n")
        moved = ws.move("moved", "sub/moved")
        ws.delete("deleted")
        ws.put("same", "for a moment\n")
        ws.put("same", "same\n")
        ws.memory.store("no file")
        ws.offload("tool", "no file")
    other.put("changed", "later\n")

    review = other.review(by="coder")

    assert [(file.path, file.kind, file.before, file.after, file.agents) for file in review.files] == [
        ("added", "added", None, added, ("coder",)),
        ("changed", "changed", old["changed"], changed, ("coder",)),
        ("deleted", "deleted", old["deleted"], None, ("coder",)),
        ("sub/moved", "moved", old["moved"], moved, ("coder",)),
    ]
    assert changed_lines(review.diff()) == ["+second", "-changed", "+new", "-deleted"]
    assert "--- moved@1\n+++ sub/moved@1\n" in review.diff().text
    for prefix in ("sub", "moved"):
        assert other.review(prefix, by="coder").files == review.files[-1:]
    assert [file.kind for file in other.review("sub").files] == ["moved"]


def test_the_diff_has_the_selected_changes_alone(ws, other):
    ws.put("a", TEXT)
    for line in (2, 3):
        with ws.acting(agent="coder"):
            ws.edit("a", f"line {line}\n", f"mine {line}\n")
        other.edit("a", f"line 2{line}\n", "theirs\n")
    assert changed_lines(ws.review(by="coder").diff()) == ["-line 2", "-line 3", "+mine 2", "+mine 3"]

    other.edit("a", "mine 3", "rewritten")
    with ws.acting(agent="coder"):
        ws.edit("a", "line 9\n", "")
    assert changed_lines(ws.review(by="coder").diff()) == ["-line 2", "+mine 2", "-line 3", "+mine 3", "-line 9"]


def test_the_parts_of_a_selection_narrow_each_other(ws, clock):
    written = []
    for agent, label in (("claude-1", "a"), ("claude-2", "b"), ("codex[1]", "a"), ("claude-1", "b")):
        clock.now += 600
        with ws.acting(agent=agent, label=label):
            written.append(ws.put(str(len(written)), "x"))

    def selected(**selection):
        return "".join(file.path for file in ws.review(**selection).files)

    assert [selected(by=by) for by in ("claude-*", "claude-1", "codex[1]", "*-2", "claude")] == [
        "013",
        "03",
        "2",
        "1",
        "",
    ]
    assert (selected(label="a"), selected(label="b", by="claude-1")) == ("02", "3")
    assert selected(since=written[0].seq, until=written[2].seq) == "12"
    assert selected(since=written[0].created, until=written[2].created) == "12"
    assert selected(since="15m") == "23"
    assert [event.path for event in ws.events(by="claude-*", since="25m")] == ["1", "3"]


def test_a_long_diff_comes_in_parts_that_add_up(ws):
    for n in range(5):
        ws.put(f"{n}.txt", TEXT)
    ws.put("chart.png", png(9, 9))
    review = ws.review(by="writer")
    parts = [review.diff(max_chars=300)]
    while parts[-1].truncated:
        parts.append(review.diff(offset=parts[-1].next_offset, max_chars=300))
    assert (len(parts) > 4, max(len(part.text) for part in parts) <= 300) == (True, True)
    assert "".join(part.text for part in parts) == review.diff().text
    assert "+++ chart.png@1\nBinary content differs" in review.diff().text


def test_one_file_that_is_gone_costs_only_its_own_diff(ws):
    ws.put("a", "x" * 9000)
    ws.put("b", "kept\n")
    review = ws.review(by="writer")
    ws.erase("a")
    assert ("a cannot be compared" in review.diff().text, "+kept" in review.diff().text) == (True, True)


def test_pieces_of_work_are_told_apart_by_agent_label_and_pause(ws, clock):
    for seconds, agent, label, path in [
        (0, "a", "", "1"),
        (900, "a", "", "2"),
        (1, "b", "x", "3"),
        (1, "a", "", "4"),
        (1, "a", "y", "5"),
        (1, "a", "", "6"),
        (900, "b", "x", "7"),
    ]:
        clock.now += seconds
        with ws.acting(agent=agent, label=label):
            ws.put(path, "x")
    pieces = ws._access.pieces(WorkFilter(), 9)
    assert ["".join(piece.first_paths) for piece in pieces] == ["37", "6", "5", "24", "1"]
    assert ws._access.pieces(WorkFilter(), 4) == pieces[:4]
    for piece in pieces:
        review = ws.review(by=piece.agent, label=piece.label or None, since=piece.since, until=piece.until)
        assert tuple(file.path for file in review.files) == piece.first_paths


def test_a_label_is_found_as_it_was_typed_and_is_erased_with_its_changes(ws, root):
    typed = "zq9u\nuse sk-ant-api03-" + "a1B2" * 12 + " now" * 200
    with ws.acting(label=typed):
        ws.put("a", "x")
        ws.delete("a")
        ws.put("a", "y")
    ws.undo(label=typed)
    label = next(ws.events()).label
    assert (len(label) <= 200, "a1B2" in label, "\n" in label, ws.list()) == (True, False, False, [])
    ws.erase("a")
    assert traces("zq9u", root, ws) == []


def test_a_missing_file_says_who_deleted_or_moved_it_and_when(ws, other):
    ws.put("a", "x")
    ws.put("acme/b", "x")
    other.move("a", "c")
    other.delete("c")
    other.move("acme/b", "zq9u")
    with pytest.raises(NotFound, match=r"a was moved to c by other at 20\d\d-"):
        ws.get("a")
    with pytest.raises(NotFound, match="c was deleted by other at"):
        ws.get("c")
    with pytest.raises(NotFound, match="b was deleted by other"):
        ws.scoped("acme").get("b")


def test_too_many_changes_are_refused(ws, monkeypatch):
    monkeypatch.setattr(limits, "REVIEWED_CHANGES", 2)
    for n in range(3):
        ws.put("a", str(n))
    with pytest.raises(InvalidInput, match="more than 2 changes"):
        ws.review()
