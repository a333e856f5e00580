"""Each extra's main job: `jobs.py EXTRA`, in an empty folder, where only the wheel and that extra are installed."""

import asyncio
import base64
import importlib
import io
import json
import pkgutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import workspace
from workspace import Workspace, WorkspaceError

COMMAND = str(Path(sys.executable).with_name("workspace"))
NEED_AN_EXTRA = (
    "workspace.integrations.",
    "workspace.backends.s3",
    *(f"workspace.views.formats.{name}" for name in ("excel", "pdf", "slides", "word")),
)
PIXEL = "R0lGODlhAgADAAAAACwAAAAAAgADAAACAkQBADs="  # a GIF of 2 by 3


def base(ws):
    for module in pkgutil.walk_packages(workspace.__path__, "workspace."):
        if not module.name.startswith(NEED_AN_EXTRA) and not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    library(ws)
    names_the_missing_extra(ws)
    shown = subprocess.run([COMMAND, "-w", "team", "history", "notes.md"], capture_output=True, text=True, check=True)
    assert "installer" in shown.stdout and not shown.stderr, shown
    assert "Usage" in subprocess.check_output([COMMAND, "put", "--help"], text=True)
    asyncio.run(mcp_server_behind_the_proxy(ws))
    browser(ws)


def library(ws):
    ws.put("orders.json", [{"id": n, "status": "refunded" if n == 42 else "paid"} for n in range(1000)])
    ws.put("sales.csv", "city,total\nOslo,5\nLima,7\n")
    ws.put("old.txt", ("これは古い形式で保存された日本語の文章です。" * 20).encode("cp932"))
    with ws.lock("notes.md"):
        ws.put("notes.md", "# Plan\n\n| a |\n|---|\n| 1 |\n\n- [x] done\n")
    assert ws.search("refunded")[0].artifact.path == "orders.json"
    assert ws.query("orders.json", jq='.[] | select(.status == "refunded").id').text.strip() == "42"
    assert "12" in ws.query("sales.csv", sql="SELECT sum(total) FROM t").text
    assert "日本語" in ws.read("old.txt").text
    assert "Oslo" in ws.grep("Os.o").text
    assert "GIF" in ws.preview(ws.put("dot.gif", base64.b64decode(PIXEL))).text.upper()
    for name, text in [("a.yaml", "port: 8080\n"), ("a.json5", "{port: 8080, /* a comment */}")]:
        assert ws.query(ws.put(name, text), jq=".port").text.strip() == "8080"
    assert "Welcome" in ws.preview(ws.put("a.html", "<html><body><h1>Welcome</h1><p>Text</p></body></html>")).text
    lines = "".join(f"line {n}\n" for n in range(20_000))
    for text in (lines, lines.replace("line 777\n", "edited\n")):  # the second is stored as a delta
        assert ws.get(ws.put("long.txt", text)) == text.encode()
    assert "sales.csv" in refusal(ws.get, "sale.csv")
    ws.erase("old.txt")
    assert ws.verify().ok


def names_the_missing_extra(ws):
    importlib.import_module("workspace.integrations.tools")  # which needs none
    for extra in ("adk", "anthropic", "deepagents", "langgraph"):
        assert f"`{extra}` extra" in refusal(importlib.import_module, f"workspace.integrations.{extra}")
    assert "`documents` extra" in refusal(ws.read, ws.put("a.pdf", b"%PDF-1.4\n"))
    assert "`semantic` extra" in refusal(lambda: Workspace("team", semantic=True).search("doctor"))


def refusal(function, *arguments):
    try:
        function(*arguments)
    except (WorkspaceError, ModuleNotFoundError) as error:
        return str(error)
    raise AssertionError(f"{function} did not refuse {arguments}")


async def mcp_server_behind_the_proxy(ws):
    from mcp import Client, StdioServerParameters

    arguments = ["-w", "outer", "proxy", "--", COMMAND, "-w", "team", "mcp"]
    async with Client(StdioServerParameters(command=COMMAND, args=arguments)) as client:
        assert "workspace_write" in [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("workspace_write", {"path": "from-mcp.md", "content": "written"})
        assert ws.get("from-mcp.md") == b"written"
        notices_a_save(ws, "while-mcp.md")


def notices_a_save(ws, name):
    """Only the watcher of another process can make this a version, and only events make it one this soon."""
    Path("team", name).write_text("saved")
    deadline = time.monotonic() + 25
    while name not in [one.path for one in ws.list()]:
        assert time.monotonic() < deadline, f"{name} was not noticed"
        time.sleep(0.05)


def browser(ws):
    import httpx2

    with subprocess.Popen([COMMAND, "-w", "team", "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            login = json.loads(server.stdout.readline())["url"]
            address, token = login.partition("/login")[0], login.rpartition("=")[2]
            headers = {"authorization": f"Bearer {token}"}
            with httpx2.Client(base_url=address, headers=headers, trust_env=False, follow_redirects=True) as client:
                client.timeout = 60
                assert "notes.md" in client.get("/").raise_for_status().text
                assert "<table" in client.get("/files/notes.md").raise_for_status().text
                client.post("/files/", files={"file": ("up.txt", b"uploaded")}).raise_for_status()
                assert ws.get("up.txt") == b"uploaded"
            notices_a_save(ws, "while-serving.md")
        finally:
            server.kill()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def documents(ws):
    drawing = "BT /F 12 Tf 20 100 Td (A needle) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Resources<</Font<</F 4 0 R>>>>/Contents 5 0 R>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
    ]
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    assert "A needle" in ws.read(ws.put("a.pdf", f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode())).text

    formats = "http://schemas.openxmlformats.org"
    body = "<w:body><w:p><w:r><w:t>A thread</w:t></w:r></w:p></w:body>"
    word = {"word/document.xml": f'<w:document xmlns:w="{formats}/wordprocessingml/2006/main">{body}</w:document>'}
    assert "A thread" in ws.read(ws.put("a.docx", zipped(word))).text

    relations = f"{formats}/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="r" Type="{}/{}" Target="{}"/></Relationships>'
    cells = ['<c r="A1" t="inlineStr"><is><t>total</t></is></c>', '<c r="A2"><v>5</v></c>', '<c r="A3"><v>7</v></c>']
    rows = "".join(f'<row r="{n}">{cell}</row>' for n, cell in enumerate(cells, 1))
    sheets = '<sheets><sheet name="Sales" sheetId="1" r:id="r"/></sheets>'
    book = {
        "_rels/.rels": link.format(relations, "officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{relations}">{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": link.format(relations, "worksheet", "worksheets/sheet1.xml"),
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    assert "12" in ws.query(ws.put("a.xlsx", zipped(book)), sql="SELECT sum(total) FROM t").text

    import pptx

    deck, saved = pptx.Presentation(), io.BytesIO()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "A thimble"
    deck.save(saved)
    assert "A thimble" in ws.read(ws.put("a.pptx", saved.getvalue())).text


def adk(ws):
    from google.genai import types

    from workspace.integrations.adk import WorkspaceArtifactService

    service, key = WorkspaceArtifactService(ws), {"app_name": "a", "user_id": "u", "session_id": "s", "filename": "f"}
    assert [asyncio.run(service.save_artifact(**key, artifact=types.Part(text=text))) for text in "ab"] == [0, 1]
    assert asyncio.run(service.load_artifact(**key, version=0)).text == "a"
    assert [one.version for one in asyncio.run(service.list_artifact_versions(**key))] == [0, 1]


def anthropic(ws):
    from workspace.integrations.anthropic import WorkspaceMemoryTool

    tool = WorkspaceMemoryTool(ws)
    tool.call({"command": "create", "path": "/memories/a.md", "file_text": "one"})
    tool.call({"command": "str_replace", "path": "/memories/a.md", "old_str": "one", "new_str": "two"})
    assert (tool.to_dict()["name"], ws.get("memories/a.md")) == ("memory", b"two")


def deepagents(ws):
    example = Path(__file__).parents[2] / "examples/deep_handoff.py"
    shown = subprocess.check_output([sys.executable, "-I", example, ws.location], text=True)
    assert shown.endswith("50 orders were refunded.\n"), shown


def fsspec(ws):
    with importlib.import_module("fsspec").open("workspace://a.txt", "w", location="team") as file:
        file.write("text")
    files = importlib.import_module("fsspec").filesystem("workspace", location="team")
    assert ws.get("a.txt") == files.cat_file("a.txt") == b"text"


def langgraph(ws):
    from langgraph.checkpoint.base import empty_checkpoint

    from workspace.integrations.langgraph import WorkspaceSaver, WorkspaceStore

    saver, thread = WorkspaceSaver(ws), {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    checkpoint = {**empty_checkpoint(), "channel_values": {"count": 3}, "channel_versions": {"count": 1}}
    saved = saver.put(thread, checkpoint, {"step": 0}, {"count": 1})
    saver.put_writes(saved, [("count", 4)], "task")
    found = saver.get_tuple(thread)
    assert (found.checkpoint["channel_values"], found.pending_writes) == ({"count": 3}, [("task", "count", 4)])
    store = WorkspaceStore(ws)
    store.put(("ann",), "drink", {"likes": "green tea"})
    assert [item.key for item in store.search(("ann",), query="tea")] == ["drink"]


def semantic(ws):
    ws.put("visit.txt", "The physician prescribed antibiotics.")
    ws.put("bill.txt", "The invoice is due in March.")
    ws.put("long.txt", "1, " * 2000)  # more tokens than the model takes
    assert ws.search("doctor medicine") == []
    with Workspace("team", semantic=True) as by_meaning:
        assert [hit.artifact.path for hit in by_meaning.search("doctor medicine")] == ["visit.txt"]


def s3(ws):
    location, large = f"s3://installs/{Path.cwd().name}", bytes(range(256)) * 40_000
    with Workspace(location) as one, Workspace(location) as two:
        with one.lock("a.txt"):
            one.put("a.txt", "a needle")
        one.put("large", large)
        assert (two.get("large"), two.search("needle")[0].artifact.path) == (large, "a.txt")
        two.erase("a.txt")
    plain = importlib.import_module("s3fs").S3FileSystem()
    assert (plain.cat_file(f"{location}/large"), plain.exists(f"{location}/a.txt")) == (large, False)


if __name__ == "__main__":
    assert Path(workspace.__file__).is_relative_to(sys.prefix), "this is not the installed wheel"
    with Workspace("team", agent="installer") as opened:
        globals()[sys.argv[1]](opened)
