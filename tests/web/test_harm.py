"""In a real browser: no click does what the person did not mean, and nothing that they typed is lost."""

import contextlib

import pytest
from playwright.sync_api import expect

from workspace import OutcomeUnknown
from workspace.web import grants

LINES = "one\ntwo\nthree\nfour\nfive\n"
PLACES = "all => all.map(one => [one.textContent, one.getBoundingClientRect().toJSON()])"


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def news(page):
    return page.locator(".news p")


def unknown_payments(ws, *amounts):
    """A once-only tool whose first call with each amount is left unknown, and the list of its runs."""
    runs = []

    @ws.tool(once=True)
    def pay(amount):
        runs.append(amount)
        if runs.count(amount) == 1:
            raise TimeoutError
        return {"receipt": "new"}

    for amount in amounts:
        with contextlib.suppress(TimeoutError):
            pay(amount)
    return pay, runs


def test_news_moves_nothing_and_a_click_settles_the_call_that_it_was_aimed_at(ws, visit):
    pay, runs = unknown_payments(ws, 5)
    page = visit("/actions")
    aimed_at = page.get_by_role("link", name="Settle").bounding_box()
    before = page.locator("main *").evaluate_all(PLACES)
    with pytest.raises(TimeoutError):
        pay(6)
    expect(news(page)).to_contain_text("This page has news.")
    assert page.locator("main *").evaluate_all(PLACES) == before
    page.mouse.click(aimed_at["x"] + 5, aimed_at["y"] + 5)
    click(page, "It did not…")
    expect(page.locator("h1")).to_have_text("Record that this call of pay did not take effect?")
    expect(page.locator("dt:text-is('amount') + dd")).to_have_text("5")
    click(page, "Yes, it did not happen")
    expect(page.locator("[data-done]")).to_have_text("Settled.")
    pay(5)
    with pytest.raises(OutcomeUnknown):
        pay(6)
    assert runs == [5, 6, 5]


def test_a_question_names_its_lock_and_no_later_holder_loses_theirs(ws, other, visit):
    hung = ws.acquire("b.txt", "c.txt", reason="drafting")
    page = visit("/locks")
    click(page, "Release b.txt")
    expect(page.locator("h1")).to_have_text("Release the lock of writer on b.txt and 1 more?")
    page.get_by_role("link", name="Cancel").click()
    expect(page.locator(".item")).to_have_count(1)
    other.acquire("a.txt")
    expect(news(page)).to_be_visible()  # a cancelled question does not stop the news
    click(page, "Release b.txt")
    expect(page.locator(".names li")).to_have_text(["b.txt", "c.txt"])
    ws.release(hung)
    other.acquire("b.txt")
    click(page, "Release")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was released: other has locked b.txt")
    assert [lock.path for lock in ws.locks()] == ["a.txt", "b.txt"]


def test_news_keeps_the_scroll_the_focus_and_open_forms_and_comes_for_a_large_file(ws, visit):
    table = "id,name\n" + "".join(f"{number},{'x' * 70}\n" for number in range(40_000))
    ws.put("large.csv", table)
    page = visit("/files/large.csv")
    page.get_by_text("Query with SQL").click()
    page.get_by_label("Query").fill("SELECT 1")
    state = "[scrollY, document.querySelector('.scroll').scrollTop, document.activeElement.value]"
    page.evaluate("scrollTo(0, 120); document.querySelector('.scroll').scrollTop = 900")
    ws.put("large.csv", table + "1,x\n")
    expect(news(page)).to_contain_text("writer saved version 2.")
    assert page.evaluate(state) == [120, 900, "SELECT 1"]
    page.get_by_role("link", name="Show").click()
    expect(page.locator(".facts")).to_contain_text("Version 2")


def test_back_and_save_merges_or_shows_a_conflict_and_overwrites_nothing(ws, visit):
    ws.put("a.txt", LINES.replace("\n", "\r\n"))

    def edit_leave_and_come_back(mine, old, new):
        page = visit("/edit/a.txt")
        editor = page.get_by_label("Content")
        editor.fill(editor.input_value().replace("one", mine) + "\n" * 200)
        page.get_by_role("link", name="Activity").click()
        page.wait_for_url("**/activity")
        ws.edit("a.txt", old, new)
        page.go_back()
        expect(news(page)).to_contain_text("writer saved version")
        assert editor.input_value().startswith(mine)
        editor.press("Control+End")
        editor.press("Control+Enter")
        return page

    page = edit_leave_and_come_back("one, mine", "three", "three, theirs")
    expect(page.locator("[data-done]")).to_contain_text("together with the changes that others made")
    assert ws.get("a.txt").startswith(b"one, mine\r\ntwo\r\nthree, theirs\r\n")

    page.set_viewport_size({"width": 360, "height": 600})
    edit_leave_and_come_back("ONE", "one, mine", "1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved: writer saved version 4")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("alert")).to_be_focused()
    expect(page.locator("ins")).to_have_text("1")
    visit("/edit/a.txt")  # the draft still knows where it began
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    assert ws.stat("a.txt").version == 4
    click(page, "Save over version 4")
    expect(page.locator(".facts")).to_contain_text("Version 5")
    assert ws.get("a.txt").startswith(b"ONE, mine\r\n")


def test_after_a_clash_the_others_changes_elsewhere_can_be_kept(ws, visit):
    ws.put("a.txt", LINES)
    page = visit("/edit/a.txt")
    page.get_by_label("Content").fill(LINES.replace("one", "mine"))
    ws.put("a.txt", LINES.replace("one", "theirs").replace("five", "theirs too"))
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("clash at line 1")
    ws.edit("a.txt", "four", "4")
    click(page, "Merge, with my lines where they clash")
    expect(page.get_by_role("alert")).to_contain_text("writer saved version 3")
    click(page, "Merge, with my lines where they clash")
    assert ws.get("a.txt").decode() == LINES.replace("one", "mine").replace("four", "4").replace("five", "theirs too")


def test_a_stale_memory_form_merges_or_shows_a_conflict(ws, visit):
    memory = ws.memory.store(LINES, user_id="ann")
    page = visit(f"/memory?id={memory.id}")
    page.get_by_label("Text").fill(LINES.replace("one", "mine"))
    ws.memory.update(memory.id, LINES.replace("five", "theirs"), pinned=True)
    page.reload()
    click(page, "Save")
    expect(page.locator("[data-done]")).to_contain_text("together with")
    assert [(one.text, one.pinned) for one in ws.memory.list(user_id="ann")] == [
        ("mine\ntwo\nthree\nfour\ntheirs\n", True)
    ]

    page.get_by_label("Text").fill("Lives in Bonn.")
    ws.memory.update(memory.id, "Lives in Lisbon.")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Not saved: writer changed this memory")
    assert ws.memory.list(user_id="ann")[0].text == "Lives in Lisbon."
    click(page, "Save over their text")
    click(page, "Forget…")
    expect(page.locator(".question")).to_contain_text("Lives in Bonn.")
    click(page, "Forget")
    expect(page.locator(".empty")).to_be_visible()
    assert ws.memory.list(user_id="ann") == []


def test_a_draft_survives_a_reload_and_a_sign_in_and_follows_a_lock_and_a_move(ws, visit, site):
    ws.put("a.txt", LINES)
    page = visit("/edit/a.txt")
    editor = page.get_by_label("Content")
    draft = LINES.replace("one", "mine")
    editor.fill(draft)
    page.reload()
    expect(editor).to_have_value(draft)
    page.context.clear_cookies()
    expect(news(page)).to_contain_text("You are signed out.")
    click(page, "Save")
    expect(page.locator("h1")).to_have_text("Sign in")
    page.goto(site.login)
    expect(editor).to_have_value(draft)

    with ws.lock("a.txt", reason="tidying"):
        expect(news(page)).to_contain_text("writer has locked a.txt (tidying)")
        ws.edit("a.txt", "three", "before the move")
        ws.move("a.txt", "b.txt")
    ws.edit("b.txt", "five", "after it")
    expect(news(page)).to_contain_text("This file was moved to b.txt.")
    click(page, "Save")
    expect(page.locator("h1")).to_contain_text("b.txt")
    assert {one.path: ws.get(one) for one in ws.list()} == {"b.txt": b"mine\ntwo\nbefore the move\nfour\nafter it\n"}
    expect(page.locator("[data-done]")).to_be_visible()
    page.wait_for_function("() => localStorage.length === 0")


def test_a_result_is_json_or_text_is_asked_about_and_can_be_corrected(ws, visit):
    pay, runs = unknown_payments(ws)

    def run_task():
        with ws.task("invoices") as task:
            return task.step("pay", pay, 5)

    with pytest.raises(TimeoutError):
        run_task()
    page = visit("/tasks")
    expect(page.locator(".item")).to_contain_text("Interrupted in the step pay")
    page.get_by_role("link", name="its call of pay").click()
    result = page.get_by_label("Its result")
    result.fill("receipt 7")
    result.press("Enter")
    result.press("Control+Enter")
    expect(result).to_have_value("receipt 7\n")
    click(page, "It happened…")
    expect(page.locator("dt:text-is('Result, as text') + dd")).to_have_text("receipt 7")
    assert len(ws.actions.list(status="unknown")) == 1
    click(page, "Yes, it happened")
    expect(page.locator("main")).to_contain_text("owner said that it happened")
    assert run_task() == "receipt 7"

    page.get_by_text("Correct how it was settled").click()
    result.fill('{"receipt": 7}')
    click(page, "It happened…")
    expect(page.locator(".question")).to_contain_text("Result, as a JSON object")
    click(page, "Yes, it happened")
    expect(page.locator("main")).to_contain_text("owner corrected that")
    assert (run_task(), runs) == ({"receipt": 7}, [5])


def test_a_link_to_a_folder_shows_outputs_only_if_asked(ws, site, tab):
    ws.put("acme/sub/offer.md", "Our offer")
    outputs = [ws.scoped(folder).offload("crm", "raw rows").artifact.path for folder in ("acme", "acme/sub")]
    plain, asked = (grants.create_link(ws, "acme/", None, outputs=wanted)[0] for wanted in (False, True))
    for secret, names, status in ((plain, ["sub/"], 404), (asked, ["sub/", "_agents/"], 200)):
        link = f"{site.address}/s/{secret}"
        tab.goto(f"{link}/")
        expect(tab.locator(".name")).to_have_text(names)
        for path in (
            "_agents/",
            "sub/_agents/outputs",
            outputs[0],
            f"sub/{outputs[1]}",
            f"sub/./{outputs[1]}?offset=0",
        ):
            assert tab.request.get(f"{link}/files/{path}").status == status
        assert tab.request.get(f"{link}/raw/{outputs[0]}").status == status


def test_a_double_click_works_once_and_says_so(ws, visit):
    ws.put("a.txt", "first")

    def click_twice(page, name, done):
        """The first request arrives, and its answer is still on the way at the second click."""

        def send_twice(route):
            if route.request.method == "POST":
                first_answers.append(route.fetch(max_redirects=0).status)
            route.continue_()

        first_answers = []
        page.route("**", send_twice)
        page.get_by_role("button", name=name).click()
        expect(page.locator("[data-done]")).to_have_text(done)
        page.unroute_all()
        assert first_answers == [303]

    page = visit("/edit/a.txt")
    page.get_by_label("Content").fill("second")
    click_twice(page, "Save", "Saved.")
    click_twice(visit("/history/a.txt?v=1"), "Restore version 1", "Restored.")
    assert [ws.get(one) for one in ws.history("a.txt")] == [b"first", b"second", b"first"]

    visit("/").get_by_text("Upload", exact=True).click()
    page.get_by_label("Files to upload").set_input_files({"name": "b.txt", "mimeType": "text/plain", "buffer": b"b"})
    page.get_by_role("button", name="Store").dblclick()
    expect(page.locator("[data-done]")).to_have_text("Stored 1 file.")
    assert len(ws.history("b.txt")) == 1
