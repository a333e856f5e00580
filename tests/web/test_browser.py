"""The pages in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
]


@pytest.fixture
def page(served):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(base_url=served.address)
        expect.set_options(timeout=30_000)
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else pytest.fail(dialog.message))
        page.goto(served.login)
        yield page
        browser.close()


def test_browsing(ws, page, tmp_path):
    rows = ws.put("data/sales.csv", "Sales 2026;\n\nregion;total\nNorth;12,5\nSouth;7,0\n")
    ws.put("data/repos.json", {"repos": [{"name": "api", "id": 2**70}]})
    ws.put("report.md", "# Draft\n", parents=[rows])
    ws.put("report.md", "# Final\n\nSee [the sales](data/sales.csv).", parents=[rows])
    page.reload()
    page.get_by_role("link", name="report.md").click()
    expect(page.locator("article h1")).to_have_text("Final")
    page.get_by_role("link", name="the sales").click()
    expect(page.locator("table tr")).to_have_text(["regiontotal", "North12,5", "South7,0"])
    page.goto("/files/data/repos.json")
    page.locator("summary", has_text="repos").click()
    page.locator("summary", has_text="0").click()
    expect(page.get_by_text(str(2**70))).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type("north\n")
    expect(page.locator("mark")).to_have_text("North")
    page.goto("/history/report.md")
    expect(page.locator(".removed")).to_have_text("-# Draft")
    expect(page.locator("section li")).to_contain_text("data/sales.csv")
    page.locator(".versions a").last.click()
    page.get_by_role("button", name="Restore version 1").click()
    expect(page.locator("article h1")).to_have_text("Draft")

    (tmp_path / "notes é.txt").write_text("uploaded")
    page.goto("/files/data/")
    page.get_by_text("Upload", exact=True).click()
    page.get_by_label("Files to upload").set_input_files(tmp_path / "notes é.txt")
    page.get_by_role("button", name="Store").click()
    expect(page.get_by_role("link", name="notes é.txt")).to_be_visible()
    assert ws.stat("data/notes é.txt").agent == "owner"


def test_live_updates_and_what_a_person_can_settle(ws, page):
    page.goto("/activity")
    ws.put("fresh.txt", "1")
    expect(page.locator("main")).to_contain_text("writer wrote fresh.txt")
    page.goto("/locks")
    ws.acquire("fresh.txt", reason="drafting")
    page.get_by_role("button", name="Release").click()
    expect(page.locator("main")).to_contain_text("Nothing is locked")

    @ws.tool(once=True)
    def pay(amount):
        raise TimeoutError

    with pytest.raises(TimeoutError), ws.task("invoices") as task:
        task.step("pay", pay, 5)
    page.goto("/tasks")
    expect(page.locator(".item")).to_contain_text("invoices open")
    page.goto("/actions")
    page.get_by_label("Its result").fill("receipt 7")
    page.get_by_role("button", name="It happened").click()
    expect(page.locator(".notice:visible")).to_have_count(0)
    assert pay(5) == "receipt 7"

    ws.memory.store("The office is in Bonn.")
    page.goto("/memory")
    for button, left in (("Save", ["The office is in Köln."]), ("Forget", [])):
        page.get_by_text("Correct or forget").click()
        page.get_by_label("Text").fill("The office is in Köln.")
        page.get_by_role("button", name=button).click()
        expect(page.locator(".lines")).to_have_text(left)
        assert [one.text for one in ws.memory.list()] == left


def test_an_edit_conflict_loses_neither_side(ws, page):
    ws.put("a.txt", "\r\nfirst\r\n")
    page.goto("/edit/a.txt")
    assert page.get_by_label("Content").input_value() == "\nfirst\n"
    page.get_by_label("Content").fill("\nmine\n")
    ws.put("a.txt", "\r\ntheirs\r\n")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("writer saved version 2")
    expect(page.locator(".added")).to_contain_text("theirs")
    assert (page.get_by_label("Content").input_value(), ws.stat("a.txt").version) == ("\nmine\n", 2)
    page.get_by_role("button", name="Save over version 2").click()
    expect(page.locator(".facts")).to_contain_text("Version 3")
    assert ws.get("a.txt") == b"\r\nmine\r\n"


def test_hostile_content_runs_no_script_and_loads_nothing(ws, page, served):
    script = "localStorage.ran = 1"
    tag = f'"><img src=x onerror="{script}"><script>{script}</script>'
    contents = {
        "page.html": f"<!doctype html>{tag}",
        "drawing.svg": f'<svg xmlns="http://www.w3.org/2000/svg" onload="{script}"><script>{script}</script></svg>',
        "notes.md": f"{tag}\n\n[click](javascript:{script.replace(' ', '')}) ![](http://127.0.0.1:1/pixel.png)",
        "table.csv": f"a,b\n{tag[1:].replace(chr(34), '')},1\n",
        "data.json": {tag: tag},
        "fake.pdf": tag,
        tag.replace("/", "") + ".txt": f"</textarea></pre>{tag}",
    }
    with ws.acting(agent=tag):
        for path, content in contents.items():
            ws.put(path, content, description=tag, tags=[tag], metadata={tag: tag})
        ws.acquire("page.html", reason=tag)
        ws.memory.store(tag, kind=tag)
        ws.actions.record(tag, {tag: tag}, tag)
        with ws.task(tag) as task:
            task.save(tag)
    loaded = []
    page.on("response", lambda response: loaded.append(response.url))
    page.reload()
    links = [link.get_attribute("href") for link in page.locator("a.file").all()]
    assert len(links) == len(contents)
    places = [link.replace("/files/", route) for link in links for route in ("/files/", "/history/", "/edit/")]
    for place in [*places, "/activity", "/locks", "/tasks", "/actions", "/memory", "/search?q=script+img"]:
        assert page.goto(place).status == 200
        assert page.locator("main script, [onerror], [href^=javascript]").count() == 0
    for link in links:
        with page.expect_download():
            page.evaluate("address => { location = address }", link.replace("/files/", "/raw/"))
    assert page.evaluate("localStorage.ran") is None
    assert all(address.startswith(served.address) for address in loaded)
