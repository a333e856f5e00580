"""Ordinary work in a real browser."""

from helpers import png
from playwright.sync_api import expect

from workspace.web import grants


def test_browsing(ws, visit):
    rows = ws.put("data/sales.csv", "Sales 2026;\n\nregion;total\nNorth;12,5\nSouth;7,0\n")
    ws.put("data/repos.json", {"repos": [{"name": "api", "id": 2**70}, *range(1, 150)]})
    ws.put("report.md", "# Draft\n", parents=[rows])
    ws.put("report.md", "# Final\n\nSee [the sales](data/sales.csv).", parents=[rows])
    page = visit("/")
    page.get_by_role("link", name="report.md").click()
    expect(page.locator("article h1")).to_have_text("Final")
    page.get_by_role("link", name="the sales").click()
    expect(page.locator("tbody tr")).to_have_text(["1North12,5", "2South7,0"])
    page.get_by_role("link", name="Text").click()
    expect(page.locator("#L4")).to_have_text("North;12,5")

    visit("/files/data/repos.json")
    expect(page.locator(".key")).to_have_text(["repos"])
    page.locator("summary", has_text="repos").click()
    page.locator("summary", has_text="api").click()
    expect(page.locator(".literal").first).to_have_text(str(2**70))
    page.get_by_role("link", name="show more").click()
    expect(page.locator(".literal").last).to_have_text("149")

    page.keyboard.press("/")
    page.keyboard.type("north\n")
    expect(page.locator("mark")).to_have_text("North")
    visit("/history/report.md")
    expect(page.locator("del")).to_have_text("# Draft")
    expect(page.locator("section li")).to_contain_text("data/sales.csv")


def test_a_hit_leads_to_its_line_which_is_marked_and_in_sight(ws, visit):
    ws.put("orders.csv", "id,state\n" + "".join(f"order {number},paid\n" for number in range(9000, 0, -1)))
    page = visit("/search?q=order+424")
    expect(page.locator(".found span")).to_have_text(["order 424,paid"])
    page.get_by_role("link", name="orders.csv").click()
    expect(page.locator(".target mark")).to_have_text(["order", "424"])
    expect(page.locator(".target")).to_be_in_viewport()


def test_markdown_and_transparent_images(ws, visit):
    source = ws.put("a.txt", "the source")
    ws.put("dot.png", png(9, 9))
    filler = "text\n\n" * 60
    ws.put("a.md", f"[down](#open-risks) {source.ref}\n\n- [x] a\n- [ ] b\n\n![](dot.png)\n\n{filler}## Open risks")
    page = visit("/files/a.md")
    page.emulate_media(color_scheme="dark")
    assert [box.is_checked() for box in page.get_by_role("checkbox").all()] == [True, False]
    assert "rgb(244, 244, 244)" in page.locator("article img").evaluate("one => getComputedStyle(one).backgroundImage")
    page.get_by_role("link", name="down", exact=True).click()
    expect(page.get_by_role("heading", name="Open risks")).to_be_in_viewport()
    page.get_by_role("link", name=source.ref).click()
    expect(page.locator("#L1")).to_have_text("the source")


def test_an_upload_asks_about_taken_names_before_it_sends_and_shows_its_progress(ws, visit):
    ws.put("d/a.txt", "old")
    files = [{"name": name, "mimeType": "text/plain", "buffer": b"new"} for name in ("a.txt", "notes é.txt")]
    page = visit("/files/d/")
    page.get_by_text("Upload", exact=True).click()
    page.get_by_label("Files to upload").set_input_files(files)
    page.get_by_role("button", name="Store").click()
    expect(page.get_by_role("alert")).to_have_text("Nothing is stored yet. The folder has a.txt already.")
    held = []
    page.route("**/files/d/", lambda route: held.append(route) if route.request.method == "POST" else route.fallback())
    with page.expect_request(lambda request: request.method == "POST"):
        page.get_by_role("button", name="Keep both").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    held[0].continue_()
    expect(page.locator("[data-done]")).to_have_text("Stored 2 files.")
    stored = {one.path: (ws.get(one), one.agent) for one in ws.list()}
    new = (b"new", "owner")
    assert stored == {"d/a.txt": (b"old", "writer"), "d/a (2).txt": new, "d/notes é.txt": new}


def test_signing_out_and_in_again(ws, visit, site):
    ws.put("a.txt", "1")
    page = visit("/")
    page.locator(".who summary").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.goto(f"{site.address}/edit/a.txt").status == 401
    page.get_by_label("Token").fill(grants.create_token(ws, "reader", "", True, None)[0])
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{site.address}/files/a.txt")
    expect(page.locator(".heading .buttons > *")).to_have_text(["History", "Download"])


def test_hostile_content_runs_no_script_and_loads_nothing(ws, visit, site):
    script = "localStorage.ran = 1"
    tag = f'"><img src=x onerror="{script}"><script>{script}</script>'
    contents = {
        "page.html": f'<!doctype html>{tag}<a href="javascript:{script}">a</a><img src="//127.0.0.1:1/"><form></form>',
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
        ws.queue(tag).add(tag, key=tag)
        with ws.task(tag) as task:
            task.save(tag)
    loaded = []
    page = visit("/")
    page.on("request", lambda request: loaded.append(request.url))
    links = [link.get_attribute("href") for link in page.locator("a.file").all()]
    assert len(links) == len(contents)
    places = [link.replace("/files/", route) for link in links for route in ("/files/", "/history/", "/edit/")]
    for section in ("/activity", "/locks", "/tasks", "/jobs", "/actions", "/memory", "/search?q=script+img"):
        places += [section, *visit(section).locator(".item a").evaluate_all("all => all.map(one => one.href)")]
    for place in dict.fromkeys(places):
        visit(place.removeprefix(site.address))
        assert page.locator("main :is(script, style, iframe), [onerror], [href^=javascript], article form").count() == 0
    for link in links:
        with page.expect_download():
            page.evaluate("address => { location = address }", link.replace("/files/", "/raw/"))
    assert page.evaluate("localStorage.ran") is None
    assert all(address.startswith(site.address) for address in loaded)
