"""Review, undo, snapshots and the past."""

import re

from playwright.sync_api import expect
from scraping import get, link, pages, plain, summary, texts

from workspace.web import grants

LINES = "one\ntwo\nthree\nfour\nfive\n"


def contents(ws):
    return {one.path: ws.get(one).decode() for one in ws.list()}


def test_a_piece_of_work_is_reviewed_and_undone_around_its_conflict_and_done_again(ws, other, visit):
    for name in ("merges", "clashes", "gone"):
        other.put(f"{name}.txt", LINES)
    with ws.acting(agent="coder[1]", label="shout"):
        ws.edit("merges.txt", "one", "ONE")
        ws.edit("clashes.txt", "two", "TWO")
        ws.delete("gone.txt")
    other.edit("merges.txt", "five", "5")
    other.edit("clashes.txt", "TWO", "2")
    before = contents(ws)

    page = visit("/review")
    page.get_by_role("link", name="shout").click()
    expect(page.locator("h1")).to_contain_text("The changes by coder[1] under “shout”")
    expect(page.locator(".name .badge")).to_have_text(["changed", "deleted", "changed"])
    expect(page.locator("ins")).to_have_text(["TWO", "ONE"])
    page.get_by_role("button", name="Undo…").click()
    expect(page.locator("[data-conflicts] li")).to_have_text(re.compile("clashes.txt.*by other.*line 2"))
    expect(page.locator("form > .names li")).to_have_text(["gone.txt comes back", "merges.txt is changed back"])
    assert contents(ws) == before
    page.get_by_role("button", name="Undo 2 files").click()
    expect(page.locator("[data-done]")).to_have_text("Undid the changes to 2 files, and left 1 with conflicts.")
    assert contents(ws) == {**before, "gone.txt": LINES, "merges.txt": LINES.replace("five", "5")}

    page.get_by_role("button", name="Undo…").click()
    page.get_by_role("button", name="Undo 2 files").click()
    expect(page.locator("[data-done]")).to_have_text("Undid the changes to 2 files.")
    assert contents(ws) == before


def test_an_undo_takes_only_what_the_page_showed_and_no_conflict_that_it_did_not(ws, other, client):
    ws.put("a.txt", LINES)
    page = get(client, "/review", by="writer", since="1h")
    form = dict(re.findall(r'type="hidden" name="(by|since|until)" value="(.*?)"', page))
    ws.put("later.txt", "unseen")
    other.put("a.txt", "theirs")
    assert client.post("/review", data=form).status_code == 409
    other.put("a.txt", LINES)
    assert client.post("/review", data=form).status_code == 303
    assert contents(ws) == {"later.txt": "unseen"}


def test_all_pieces_all_their_files_and_the_whole_diff_can_be_reached(connect, client):
    ws = connect("writer", durable=False)
    with ws.acting(label="large"), ws.transaction() as tx:
        for number in range(105):
            tx.put(f"d/{number:03d}.txt", "".join(f"{number} {line} {'x' * 90}\n" for line in range(25)))
    for number in range(21):
        with ws.acting(label=f"small {number}"):
            ws.put("a.txt", str(number))
    first, last = pages(client, "/review", "Earlier")
    assert (summary(first), summary(last)) == ("1–20 of at least 21 pieces", "21–22 of 22 pieces")
    address = link("large", last)
    assert [summary(page) for page in pages(client, address, "Next files")][-1] == "101–105 of 105 files"
    added = [line.rpartition(" ")[0] for page in pages(client, address) for line in texts("<ins>(.*?)</ins>", page)]
    assert added == [f"{number} {line}" for number in range(105) for line in range(25)]
    assert summary(get(client, "/review", prefix="d")) == "1 piece"


def test_browsing_as_of_a_snapshot_and_rolling_back(ws, site, client):
    ws.put("d/a.md", "[b](b.txt)")
    ws.put("d/b.txt", "then")
    assert client.post("/snapshots", data={"name": "before"}).status_code == 303
    ws.put("d/b.txt", "now")
    ws.delete("d/a.md")
    ws.put("d/c.txt", "new")

    snapshots = get(client, "/snapshots")
    folder = get(client, link("<bdi>d/</bdi>", get(client, link("Browse the files", snapshots))))
    assert (texts('class="file".*?>(.*?)</a>', folder), "Upload" in folder) == (["a.md", "b.txt"], False)
    file = get(client, link("b", get(client, link("<bdi>a.md</bdi>", folder))))
    assert "as they were at before" in plain(file)
    assert (get(client, link("Download", file)), summary(get(client, link("History", file)))) == ("then", "1 version")
    with site.client("") as guest:
        assert get(guest, f"/s/{grants.create_link(ws, 'd/', None)[0]}/raw/b.txt", at="before") == "now"

    assert summary(get(client, link("Changes since, and rolling back", snapshots))) == "3 files"
    client.post("/review", data={"since": "before"})
    assert contents(ws) == {"d/a.md": "[b](b.txt)", "d/b.txt": "then"}
    client.post("/snapshots", data={"drop": "before"})
    assert (ws.snapshots(), client.get("/files/?at=before").status_code) == ([], 404)
