import contextlib
import os
import threading

import pytest

from workspace import Conflict, Denied, InvalidInput, Locked, NotFound
from workspace.history import undoing
from workspace.mirror import plain

TEXT = "".join(f"line {n}\n" for n in range(1, 21))
both = pytest.mark.backends("disk", "s3")


def files(ws):
    return {one.path: ws.get(one) for one in ws.list()}


def kinds(result):
    return [(file.path, file.kind) for file in result.files]


@pytest.fixture
def coder(ws):
    """Acts through `ws`, under a label."""
    return lambda label="work": ws.acting(agent="coder", label=label)


@both
def test_it_takes_out_every_kind_of_change_in_one_commit_and_can_be_undone(ws, other, coder):
    for name in ("changed", "moved", "deleted"):
        ws.put(f"{name}.md", name, description=name, tags=["old"])
    before = files(ws)
    with coder():
        ws.put("changed.md", "new", description="new", tags=["new"])
        ws.move("moved.md", "sub/renamed.md")
        ws.delete("deleted.md")
        ws.put("added.md", "new")
        ws.put("passing.tmp", "new")
        ws.delete("passing.tmp")
    after = files(ws)

    plan = other.undo(by="coder", dry_run=True)
    assert (files(ws), plan.label) == (after, "")
    done = other.undo(by="coder")

    expected = [("added.md", "deleted"), ("changed.md", "changed"), ("deleted.md", "added"), ("moved.md", "moved")]
    assert kinds(done) == kinds(plan) == expected
    assert files(ws) == before
    assert (ws.stat("changed.md").description, ws.stat("changed.md").tags) == ("changed", ("old",))
    assert [file.after for file in done.files[1:]] == [ws.stat(file.path) for file in done.files[1:]]
    numbers = [event.seq for event in ws.events() if event.label == done.label]
    assert files(ws.at(numbers[0])) == before  # its first change already stands for all of it
    other.undo(label=done.label)
    assert files(ws) == after


@both
def test_others_changes_stay_before_between_and_after(ws, other, coder):
    ws.put("a.txt", TEXT)
    for mine, theirs in ((2, 5), (8, 11), (14, 17)):
        with coder():
            ws.edit("a.txt", f"line {mine}\n", "mine\n")
        other.edit("a.txt", f"line {theirs}\n", f"theirs {theirs}\n")
    other.move("a.txt", "docs/b.txt")
    other.put("docs/b.txt", other.get("docs/b.txt"), description="theirs")

    assert kinds(ws.undo(by="coder")) == [("docs/b.txt", "changed")]

    expected = TEXT
    for theirs in (5, 11, 17):
        expected = expected.replace(f"line {theirs}\n", f"theirs {theirs}\n")
    assert (files(ws), ws.stat("docs/b.txt").description) == ({"docs/b.txt": expected.encode()}, "theirs")


@pytest.mark.parametrize("undoer", ["coder", "a person"])
def test_undoing_again_changes_nothing_whatever_happened_since(ws, other, coder, undoer):
    ws.put("a.txt", TEXT)
    with coder():
        ws.edit("a.txt", "line 1\n", "first try\n")
        ws.put("new.txt", "new")
    other.edit("a.txt", "line 9\n", "theirs\n")
    with coder():
        ws.edit("a.txt", "first try\n", "second try\n")
    with ws.acting(agent=undoer):
        ws.undo(by="coder")
        other.edit("a.txt", "line 1\n", "theirs too\n")
        other.put("new.txt", "theirs")
        before = list(ws.events())
        again = ws.undo(by="coder")
    assert (again.files, again.conflicts, again.label, list(ws.events())) == ((), (), "", before)


def test_a_wider_selection_takes_out_what_is_left_and_a_redone_one_can_go_again(ws, coder):
    ws.put("a.txt", TEXT)
    with coder("one"):
        ws.edit("a.txt", "line 3\n", "")
    with coder("two"):
        ws.edit("a.txt", "line 9\n", "")
    first = ws.undo(label="one")
    ws.undo(label=first.label)
    assert b"line 3" not in ws.get("a.txt")
    ws.undo(label="one")
    ws.undo(by="cod*")
    assert ws.get("a.txt").decode() == TEXT


def test_a_conflict_names_the_file_the_lines_and_whose_change_and_changes_nothing(ws, other, coder):
    ws.put("a.txt", TEXT)
    with coder():
        ws.edit("a.txt", "line 10\n", "mine\n")
        ws.put("b.txt", "mine")
    with ws.acting(agent="harmless"):
        ws.edit("a.txt", "line 1\n", "one\nmore\n")
    with other.acting(label="polish"):
        other.edit("a.txt", "mine", "theirs")
    with ws.acting(agent="harmless"):
        ws.edit("a.txt", "line 20\n", "")
    before = files(ws)

    with pytest.raises(Conflict, match=r'a\.txt: the change by other \("polish"\) at .* at line 11\.') as caught:
        ws.undo(by="coder")
    assert (files(ws), caught.value.path, caught.value.current) == (before, "a.txt", ws.stat("a.txt"))
    assert ws.undo(by="coder", dry_run=True).conflicts == ("a.txt",)

    done = ws.undo(by="coder", skip_conflicts=True)
    assert (kinds(done), done.conflicts, files(ws)) == ([("b.txt", "deleted")], ("a.txt",), {"a.txt": before["a.txt"]})
    ws.undo(label="polish")
    ws.undo(by="coder")
    assert b"line 10\n" in ws.get("a.txt")


@pytest.mark.parametrize(
    ("mine", "theirs", "why"),
    [
        (lambda ws: ws.put("new", "one\n"), lambda ws: ws.put("new", "one\ntwo\n"), "it was changed"),
        (lambda ws: ws.put("a", "mine"), lambda ws: ws.delete("a"), "it was deleted"),
        (lambda ws: ws.move("a", "b"), lambda ws: ws.delete("b"), "it was deleted"),
        (lambda ws: ws.delete("a"), lambda ws: ws.put("a", "theirs"), "made anew"),
        (lambda ws: ws.move("a", "b"), lambda ws: ws.move("b", "c"), "moved again"),
        (lambda ws: ws.move("a", "b"), lambda ws: ws.put("a", "theirs"), "other has put another file at a"),
        (lambda ws: ws.delete("a"), lambda ws: ws.put("a/b", "theirs"), "a is a folder"),
        (lambda ws: ws.delete("a"), lambda ws: ws.put("A", "theirs"), "differs only by case"),
        (lambda ws: ws.edit("bin", b"line 1\n", b""), lambda ws: ws.edit("bin", b"line 9\n", b""), "binary"),
    ],
)
def test_what_would_take_anothers_work_is_a_conflict(ws, other, coder, mine, theirs, why):
    ws.put("a", TEXT)
    ws.put("bin", TEXT.encode() + bytes(200))
    with coder():
        mine(ws)
    theirs(other)
    before = files(ws)
    with pytest.raises(Conflict, match=why):
        ws.undo(by="coder")
    assert (len(ws.undo(by="coder", skip_conflicts=True).conflicts), files(ws)) == (1, before)


def test_files_that_swapped_names_or_became_folders_return(ws, coder):
    for name in ("a", "b", "c", "d/e"):
        ws.put(name, name)
    before = files(ws)
    with coder():
        for old, new in (("a", "t"), ("b", "a"), ("t", "b"), ("c", "c/c"), ("d/e", "d")):
            ws.move(old, new)
        ws.put("a", "edited too")
        ws.put("c/new", "new")
    ws.undo(by="coder")
    assert files(ws) == before


def test_a_file_that_was_replaced_by_a_move_returns_once(ws, coder):
    ws.put("a", "old")
    with coder():
        ws.put("a.tmp", "new")
        ws.delete("a")
        ws.move("a.tmp", "a")
    ws.undo(by="coder")
    assert (files(ws), ws.undo(by="coder").files) == ({"a": b"old"}, ())


@both
def test_appended_lines_are_taken_out_from_between_others(ws):
    for n in range(12):
        with ws.acting(agent=f"agent{n % 3}"):
            ws.append("log", f"{n}\n")
    ws.undo(by="agent0")
    ws.append("log", "12\n")
    ws.undo(by="agent2")
    assert ws.get("log").split() == [b"1", b"4", b"7", b"10", b"12"]


@both
def test_it_obeys_locks(ws, other, coder):
    with coder():
        ws.put("a", "mine")
        ws.put("b", "mine")
    lease = other.acquire("b")
    assert "b is locked by other" in ws.undo(by="coder", dry_run=True).note
    with pytest.raises(Locked):
        ws.undo(by="coder", skip_conflicts=True)
    assert len(ws.list()) == 2
    ws.undo(by="coder", lease=lease)
    assert ws.list() == []


def test_a_persons_save_is_kept_and_the_folder_follows(ws, root, coder, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)
    ws.put("a.txt", TEXT)
    with coder():
        ws.edit("a.txt", "line 1\n", "mine\n")
        ws.put("new.txt", "mine")
    (root / "a.txt").write_bytes((root / "a.txt").read_bytes().replace(b"line 9", b"saved"))
    ws.undo(by="coder")
    assert (root / "a.txt").read_bytes().decode() == TEXT.replace("line 9", "saved")
    assert not (root / "new.txt").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs an executable bit")
@pytest.mark.direct
def test_the_executable_bit_goes_back(ws, root, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)
    first = ws.put("run.sh", "true")
    (root / "run.sh").chmod(0o755)
    ws.sync()
    assert "permissions" in ws.review(since=first.seq).diff().text
    ws.undo(since=first.seq)
    assert not os.access(root / "run.sh", os.X_OK)


@both
def test_a_write_between_the_plan_and_the_commit_is_kept(ws, other, coder, monkeypatch):
    ws.put("a.txt", TEXT)
    with coder():
        ws.edit("a.txt", "line 1\n", "mine\n")
    real = undoing._Plan.commit
    lines = [5, 9]

    def late(plan):
        if lines:
            other.edit("a.txt", f"line {lines.pop()}\n", "theirs\n")
        return real(plan)

    monkeypatch.setattr(undoing._Plan, "commit", late)
    ws.undo(by="coder")
    assert ws.get("a.txt").decode() == TEXT.replace("line 5\n", "theirs\n").replace("line 9\n", "theirs\n")


def test_undos_that_race_real_writers_lose_nothing(ws, together):
    ws.put("a.txt", TEXT)

    def edit_and_undo(running):
        rounds = 0
        while running() or not rounds:
            rounds += 1
            with ws.acting(agent="coder", label=f"round {rounds}"):
                ws.edit("a.txt", "line 2\n", "mine\n")
            ws.undo(label=f"round {rounds}")

    together(
        2, "for n in range(30): ws.edit('a.txt', 'line 20', f'{me} {n}\\nline 20'); time.sleep(0.01)", edit_and_undo
    )
    lines = ws.get("a.txt").decode().splitlines()
    assert sorted(lines) == sorted([*TEXT.splitlines(), *(f"{me} {n}" for me in (0, 1) for n in range(30))])


def test_two_undos_at_once_take_it_out_once(ws, other, coder):
    ws.put("a.txt", "x\nx\nx\n")
    with coder():
        ws.put("a.txt", "x\nx\n")
    results = []
    threads = [threading.Thread(target=lambda one=one: results.append(one.undo(by="coder"))) for one in (ws, other)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (ws.get("a.txt"), sorted(len(result.files) for result in results)) == (b"x\nx\nx\n", [0, 1])


def test_once_only_effects_in_the_selection_are_named(ws, coder):
    @ws.tool(once=True, retry_on=KeyError)
    def send(to):
        if to == "nobody":
            raise KeyError(to)

    send("earlier")
    with coder():
        ws.put("sub/a", "mine")
        send("ann")
        send("ann")
        with contextlib.suppress(KeyError):
            send("nobody")
        ws.tool(len)("no effect")
    for selection in ({"by": "coder"}, {"label": "work"}):
        assert [action.arguments for action in ws.undo("sub", **selection).effects] == [{"to": "ann"}]
    assert len(ws.actions.list()) >= 4


def test_changes_of_git_and_of_nobody_known_stay_unless_named(ws):
    ws.snapshot("start")
    for agent in ("git", "unknown", "coder"):
        with ws.acting(agent=agent):
            ws.put(agent, "new")
    done = ws.undo(since="start")
    assert (list(files(ws)), "git, unknown" in done.note) == (["git", "unknown"], True)
    ws.undo(by="unknown")
    assert list(files(ws)) == ["git"]
    ws.undo(by="*", since="start")
    assert files(ws) == {}


def test_scopes_and_users_undo_only_what_they_see(ws, coder):
    with coder():
        ws.put("acme/a", "mine")
        ws.put("acme-corp/zq9u", "mine")
        ws.put("acme/bobs-zq9u", "mine", user_id="bob")
        ws.move("acme-corp/zq9u", "acme/arrived")
        ws.put("outside", "mine")
    with ws.acting(user_id="ann"):
        scope = ws.scoped("acme")
        assert "zq9u" not in f"{scope.review(by='coder')} {scope.review(by='coder').diff()}"
        with pytest.raises(Denied):
            ws.scoped("acme", read_only=True).undo(by="coder")
        assert kinds(scope.undo(by="coder")) == [("a", "deleted"), ("arrived", "deleted")]
    assert list(files(ws)) == ["acme/bobs-zq9u", "outside"]


def test_a_file_whose_earlier_version_was_pruned_is_a_conflict_and_is_not_deleted(ws, coder):
    ws.put("a", "old")
    ws.put("gone", "old")
    ws.erase("gone")
    with coder():
        ws.put("gone", "made anew")
        ws.put("b", "new")
    ws.put("a", "older still")
    with coder():
        ws.put("a", "mine")
    ws.gc(keep=1, prefix="b")
    assert ws.undo(by="coder", dry_run=True).conflicts == ()
    ws.gc(keep=1)
    done = ws.undo(by="coder", skip_conflicts=True)
    assert (ws.get("a"), "was pruned" in done.reasons[0], "pruned" in done.note) == (b"mine", True, True)
    assert "b" not in files(ws)


@pytest.mark.parametrize(
    ("selection", "error"),
    [
        ({}, InvalidInput),
        ({"until": "1m"}, InvalidInput),
        ({"label": " "}, InvalidInput),
        ({"by": ""}, InvalidInput),
        ({"since": True}, InvalidInput),
        ({"since": -1}, InvalidInput),
        ({"since": 1, "until": 0}, InvalidInput),
        ({"since": "no-such"}, NotFound),
        ({"since": 99}, NotFound),
    ],
)
def test_a_bad_selection_changes_nothing(ws, selection, error):
    ws.put("a", "kept")
    with pytest.raises(error):
        ws.undo(**selection)
    assert files(ws) == {"a": b"kept"}


def test_a_move_that_was_only_made_in_the_folder_is_followed(ws, root, coder, monkeypatch):
    monkeypatch.setattr(plain, "SETTLE_SECONDS", 0)
    ws.put("a.txt", TEXT)
    with coder():
        ws.edit("a.txt", "line 1\n", "bad\n")
    (root / "a.txt").rename(root / "b.txt")
    ws.undo(by="coder")
    assert files(ws) == {"b.txt": TEXT.encode()}


def test_a_name_that_selects_nothing_gets_those_that_would(ws, coder):
    with coder("tidy"):
        ws.put("a", "x")
    assert ("by coder" in ws.undo(by="codre").note, "labelled tidy" in ws.review(label="tidi").note) == (True, True)
    ws.undo(by="coder")
    assert ws.undo(by="coder").note == ""


@pytest.mark.parametrize("order", [("alice", "bad"), ("bad", "alice")])
def test_a_rollback_takes_out_a_pruned_change_beside_an_undone_one(ws, order):
    ws.put("f", TEXT)
    ws.snapshot("start")
    for agent in order:
        with ws.acting(agent=agent):
            ws.edit("f", "line 3\n" if agent == "bad" else "line 15\n", f"by {agent}\n")
        if agent == "bad":
            ws.snapshot("spares the bad version")
    ws.undo(by="bad")
    assert ws.gc(keep=1).pruned == 1
    assert (kinds(ws.undo(since="start")), ws.get("f").decode()) == ([("f", "changed")], TEXT)
    assert not ws.undo(since="start").files


def test_a_conflict_gives_the_reason_of_the_change_that_it_names(ws, other, coder):
    ws.put("n.md", "a\n")
    with coder():
        ws.edit("n.md", "a", "b")
    other.edit("n.md", "b", "c")
    ws.delete("n.md")
    (reason,) = ws.undo(by="coder", dry_run=True).reasons
    assert "by other" in reason and "line 1" in reason and "deleted" not in reason
