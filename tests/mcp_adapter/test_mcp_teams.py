"""Several models at once, and one after another, as each of them sees it."""

import asyncio
import re

import pytest
from workspace.mcp_adapter.server import toolset
from workspace.mcp_adapter.tools import groups

from workspace.agents import handover
from workspace.integrations.tools import Toolbox


def model(ws):
    def call(tool, is_error=False, /, **arguments):
        answer = Toolbox(ws).call(tool, arguments)
        assert answer.is_error == is_error, answer
        assert "[cut here" not in answer
        return answer

    return call


def lease_in(answer):
    return re.search(r"lease_\w+", answer)[0]


@pytest.fixture
def first(ws):
    return model(ws)


@pytest.fixture
def second(other):
    return model(other)


@pytest.mark.anyio
async def test_a_job_passes_between_a_real_client_and_a_program(mcp_client, ws):
    facts = ws.queue("facts").add("count")
    async with mcp_client("mcp") as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        assert "is waiting" in await call("job_add", queue="q", payload={"write": "summary"}, after=[facts.id], key="k")
        claiming = asyncio.create_task(call("job_claim", queue="q", timeout=40))
        ws.queue("facts").claim().finish({"pages": 12})
        claimed = await claiming
        assert 'Payload: {"write":"summary"}' in claimed and 'count -> {"pages":12}' in claimed
        await call("workspace_write", path="summary.md", content="12 pages", lease=lease_in(claimed))
        assert "is done" in await call("job_finish", lease=lease_in(claimed), result="workspace://summary.md")
        assert ws.stat("summary.md").ref in await call("job_add", queue="q", payload="again", key="k")
    assert ws.queue("q").jobs()[0].result == ws.stat("summary.md")


def test_json_that_a_model_passes_as_text_reaches_a_program_as_data(ws, first):
    for payload in ('{"url": "a"}', "[draft] 1", "12"):
        first("job_add", queue="q", payload=payload, key=payload)
    assert first("job_add", queue="q", payload="12", key="12").endswith("is ready in q.")
    assert first("job_add", queue="q", payload="another", key="12").endswith("is ready in q: 12")
    first("job_finish", lease=lease_in(first("job_claim", queue="q")), result="[1, 2]")
    found = [(job.payload, job.result) for job in ws.queue("q").jobs()]
    assert found == [({"url": "a"}, [1, 2]), ("[draft] 1", None), ("12", None)]


def test_a_model_fails_renews_and_takes_back_its_job(ws, first, second, clock):
    first("job_add", queue="q", payload="x" * 50_000, attempts=2)
    assert "These have some: q." in second("job_claim", queue="Q")
    claimed = second("job_claim", queue="q")
    assert len(claimed) < 300 and "xxx" in second("workspace_read", target=claimed.split()[-1])
    assert "1 running" in first("job_claim", queue="q", take_over=True)
    clock.now += 800
    assert "Renewed" in second("job_claim", queue="q", lease=lease_in(claimed))
    clock.now += 800
    assert "No job is ready" in first("job_claim", queue="q")
    again = second("job_claim", queue="q", take_over=True, lease="lease_half_remembered")
    assert "attempt 1" in again
    assert "LeaseLost" in second("workspace_write", True, path="a", content="late", lease=lease_in(claimed))
    assert "LeaseLost" in second("job_finish", True, lease=lease_in(claimed))
    second("job_finish", True, lease=lease_in(again), result="both", error="both")
    assert "no claim on a job" in second("job_finish", True, lease=lease_in(second("workspace_lock", path="a")))
    assert "another attempt" in second("job_finish", lease=lease_in(again), result="", error="rate limit")
    assert "The last attempt failed: rate limit" in first("job_claim", queue="q")


@pytest.mark.anyio
async def test_a_job_that_is_won_after_its_call_was_cancelled_is_given_back(ws):
    tools = toolset.Toolset(ws, groups.choose("jobs", read_only=False, allow_import=[]))
    claiming = asyncio.create_task(tools.call("job_claim", {"queue": "q", "timeout": 40}))
    await asyncio.sleep(0.1)
    claiming.cancel()
    await asyncio.gather(claiming, return_exceptions=True)
    added = ws.queue("q").add("x", attempts=1)
    while (ws.queue("q").get(added).agent, ws.queue("q").get(added).status) != ("writer", "ready"):
        await asyncio.sleep(0.01)
    assert ws.queue("q").claim().attempt == 1


def test_a_hand_over_says_what_happened(ws, first, second, connect, clock):
    ws.put("last-week.md", "x")
    clock.now += 7200
    first("workspace_write", path="before-the-first-save.md", content="x")
    first("task_save", name="t", state="begun")
    clock.now += 600
    for path in ("findings.md", "draft.md", "scratch.md"):
        first("workspace_write", path=path, content="x")
    first("workspace_move", path="draft.md", to="report.md")
    first("workspace_delete", path="scratch.md")
    first("workspace_lock", path="drafts/", reason="sorting")
    first("job_add", queue="checks", payload="check the totals", to="other")
    first("job_add", queue="checks", payload="hopeless")
    first("job_finish", lease=lease_in(first("job_claim", queue="checks")), error="no such page", retry=False)
    first("job_add", queue="checks", payload="read it through", to="editor")
    first("task_save", name="t", state="half done")
    with ws.acting(agent="bystander"):
        ws.put("unrelated.md", "x")
    answer = re.sub(r"job_\w+", "JOB", second("task_resume", name="t"))
    assert answer.partition("\n\nNothing")[0].splitlines() == [
        "Task t is open. Its state is at version 2.",
        "State: half done",
        "",
        "Worked on it:",
        "- writer, 01-15 10:00Z to 01-15 10:10Z",
        "Files that they changed since 01-15 09:00Z:",
        "- scratch.md deleted by writer, 01-15 10:10Z",
        "- report.md@1 moved here by writer, 01-15 10:10Z",
        "- draft.md moved away by writer, 01-15 10:10Z",
        "- findings.md@1 written by writer, 01-15 10:10Z",
        "- before-the-first-save.md@1 written by writer, 01-15 10:00Z",
        "[1 file changed meanwhile by bystander]",
        "Locks:",
        "- drafts/ by writer until 01-15 10:25Z: sorting",
        "Jobs:",
        "- JOB in checks is ready for you: check the totals",
        "- queue checks: 2 ready, 1 failed",
        "- JOB in checks failed, claimed by writer: hopeless -> no such page",
        "- JOB in checks ready, for editor: read it through",
    ]
    overview = first("task_resume")
    assert all(word in overview for word in ("unrelated.md", "take_over", "1 failed", "half done"))


def test_a_hand_over_stays_within_its_limit_and_says_what_it_cut(ws, first, monkeypatch):
    first("task_save", name="t", state="s" * 14_000)
    with ws.transaction() as tx:
        for number in range(300):
            tx.put(f"{'long' * 50}/{number}", "x")
    for number in range(12):
        ws.acquire(f"{'lock' * 50}{number}")
        ws.queue(f"{number}{'q' * 200}").add("p" * 3000, to="writer")
        ws.memory.store(f"{number} " * 900, pinned=True)
    monkeypatch.setattr(handover, "_PAGE", 100)
    monkeypatch.setattr(handover, "_CHANGES_READ", 200)
    answer = first("task_resume", name="t")
    assert "s" * 14_000 in answer and answer.count(" more]\n") >= 3 and "last 200 changes" in answer


def test_the_next_agent_is_told_why_a_task_failed(ws, second):
    with pytest.raises(RuntimeError), ws.task("deploy") as task:
        task.save({"done": []})
        task.state["done"].append("never saved")
        raise RuntimeError(f"the registry refused ghp_{'a1' * 18}")
    second("task_save", True, name="deploy", state="stale", if_version=7)
    answer = second("task_resume", name="deploy")
    assert "Its last run failed: RuntimeError: the registry refused" in answer and "a1a1" not in answer
    assert ws.tasks()[0].state == {"done": []}
    with ws.task("deploy"):
        pass
    assert ws.tasks()[0].error == ""


def test_a_state_is_never_replaced_unseen(ws, first, second):
    first("task_save", True, name="t", state="x", if_version=3)
    assert ws.tasks() == []
    assert "version 1" in first("task_save", name="t", state="the first's notes", if_version=0)
    refusal = second("task_save", True, name="t", state="other notes", if_version=0, done=True)
    assert "if_version=1" in refusal and "the first's notes" in refusal
    assert "by writer:\nthe first's notes" in second("task_save", name="t", state="other notes")
    assert "notes" not in first("task_save", name="t", state="merged", if_version=2)
    assert "version 3" in first("task_save", name="t", state="", done=True)
    assert ws.tasks(done=True)[0].state == "merged"


def test_a_user_is_named_where_the_server_is_not_pinned(ws, first):
    first("task_save", name="t", state="zq9u", user_id="ann")
    first("job_add", queue="zq9u", payload="zq9u", user_id="ann")
    with ws.acting(user_id="ann"):
        ws.put("zq9u.md", "x")
        ws.acquire("zq9u.md")
    assert "zq9u" not in first("task_resume", name="t", user_id="bob") + first("task_resume", user_id="bob")
    assert first("task_resume", name="t", user_id="ann").count("zq9u") == 6
    assert "has no jobs." in first("job_claim", queue="zq9u")
    lease = lease_in(first("job_claim", queue="zq9u", user_id="ann"))
    first("job_finish", True, lease=lease, user_id="bob")
    with ws.acting(user_id="bob"):
        for tool, arguments in {
            "task_save": {"name": "t"},
            "task_resume": {},
            "job_add": {"queue": "q", "payload": "x"},
            "job_claim": {"queue": "zq9u"},
            "job_finish": {"lease": lease},
        }.items():
            assert "Denied" in first(tool, True, user_id="ann", **arguments)
    first("job_finish", lease=lease, user_id="ann")


def test_an_agent_takes_its_own_lock_over(first, second):
    old = lease_in(first("workspace_lock", path="drafts/", also=["plan.md"]))
    assert "take_over" in first("workspace_write", True, path="drafts/a", content="x")
    assert "take_over" in first("workspace_lock", True, path="drafts/", timeout=0)
    assert "take_over" not in second("workspace_lock", True, path="drafts/", timeout=0, take_over=True)
    answer = first("workspace_lock", path="drafts/a", timeout=0, take_over=True)
    assert "Locked drafts/, plan.md" in answer
    assert "LeaseLost" in first("workspace_write", True, path="drafts/a", content="x", lease=old)
    first("workspace_write", path="plan.md", content="x", lease=lease_in(answer))


def test_a_query_is_saved_like_any_write(ws, first):
    ws.put("a.json", [1])
    query = {"target": "a.json", "jq": ".", "save_as": "out/b.json"}
    first("workspace_query", **query)
    assert "Conflict" in first("workspace_query", True, **query)
    first("workspace_query", **query, if_version=1)
    first("workspace_query", **query, lease=ws.acquire("out/").id)
    assert ws.stat("out/b.json").version == 3


def test_folders_are_moved_listed_by_level_and_waited_for(ws, first):
    for path in ("d/a", "d/sub/b", "d/sub/deep/c", "d/z", "d-old/x"):
        ws.put(path, "x")
    ws.put("e/z", "in the way")
    first("workspace_move", True, path="d/", to="e/")
    assert "Moved 4 files to e/f/." in first("workspace_move", path="d", to="e/f")
    first("workspace_move", path="d-old/x", to="e/")
    assert first("workspace_list", one_level=True) == "e/"
    page = first("workspace_list", prefix="e/f/", one_level=True, limit=2).splitlines()
    assert "e/f/a@1" in page[0] and page[1:] == ["e/f/sub/", "[more follow; continue with after=sub/]"]
    assert "e/f/z@1" in first("workspace_list", prefix="e/f", one_level=True, after="sub/")
    first("workspace_list", True, one_level=True, glob="*.md")
    answer = first("workspace_wait", path="e/f/sub/")
    seq = re.search(r"after_seq=(\d+)", answer)[1]
    assert "e/f/sub/b@1" in answer and "deep/c@1" in first("workspace_wait", path="e/f/sub/", after_seq=seq)


def test_a_blank_in_any_option_counts_as_not_given(connect, clock):
    calls = {
        "workspace_write": {"path": "a.json", "content": '{"a": 1}'},
        "workspace_read": {"target": "a.json"},
        "workspace_query": {"target": "a.json", "jq": ".a"},
        "workspace_search": {"query": "json"},
        "workspace_list": {},
        "workspace_wait": {"path": "a.json"},
        "workspace_edit": {"path": "a.json", "old": "1", "new": ""},
        "workspace_move": {"path": "a.json", "to": "b.json"},
        "workspace_delete": {"path": "b.json"},
        "workspace_lock": {"path": "a"},
        "memory_store": {"content": "x"},
        "memory_search": {"query": ""},
        "task_save": {"name": "t"},
        "task_resume": {},
        "action_begin": {"tool": "t", "key": "k"},
        "action_finish": {"tool": "t", "key": "k"},
        "job_add": {"queue": "q", "payload": "x"},
        "job_claim": {"queue": "q"},
    }
    tools = {tool.name: tool for tool in groups.choose(groups.GROUPS, read_only=False, allow_import=[])}
    plain, filling = (model(connect().scoped(folder)) for folder in ("plain", "filling"))

    def shape(answer):
        return re.sub(r"(art|act|mem|job|lease)_\w+|\d+", "", answer)

    for name, arguments in calls.items():
        blanks = dict.fromkeys(tools[name].parameters.keys() - {"user_id"}, "")
        if "user_id" in tools[name].parameters:
            assert "`user_id` is blank" in filling(name, True, **arguments, user_id="")
        assert shape(filling(name, **{**blanks, **arguments})) == shape(plain(name, **arguments))
    assert "0 B" in filling("workspace_write", path="empty", content="")
    filling("workspace_write", path="copy", content="", copy_of="empty", tags=[""])
    assert "`path` is blank" in filling("workspace_lock", True, path="")
    assert "`key` is blank" in filling("action_begin", True, tool="pay", key="")  # or all payments would be one
    assert "Locked b, c for" in filling("workspace_lock", path="b", also=["", "c"])


def test_appending_needs_no_version_and_respects_locks(ws, first, second):
    first("workspace_write", path="log.md", content="one\n", append=True, tags=[])
    assert "Appended to log.md@2" in second("workspace_write", path="log.md", content="two\n", append=True)
    second("workspace_write", True, path="log.md", content="stale", append=True, if_version=1)
    second("workspace_write", True, path="log.md", content="x", append=True, description="would be lost")
    lease = lease_in(first("workspace_lock", path="log.md"))
    second("workspace_write", True, path="log.md", content="locked out", append=True)
    first("workspace_write", path="log.md", copy_of="log.md@1", append=True, lease=lease)
    assert ws.get("log.md") == b"one\ntwo\none\n"


def test_a_task_labels_its_writes_so_a_runner_that_saved_nothing_is_still_named(ws, other, second):
    async def run():
        async with other.task("tidy up"):
            await asyncio.to_thread(other.put, "async", "x")
        other.put("after async", "x")

    with ws.acting(label="outer"):
        with ws.task("tidy up") as task:
            task.step("write", lambda: ws.put("step", "x").ref)
        ws.put("after", "x")
    asyncio.run(run())
    labels = {event.path: event.label for event in ws.events()}
    assert labels == {"step": "tidy up", "after": "outer", "async": "tidy up", "after async": ""}
    assert "- async@1 written by other" in second("task_resume", name="tidy up")


def test_a_model_reaches_the_results_of_all_prerequisites(ws, first):
    parts = [ws.queue("parts").add(n) for n in range(25)]
    while job := ws.queue("parts").claim():
        job.finish(job.payload)
    ws.queue("q").add("total", after=parts)
    ref = re.search(r"are JSON in (art_\w+)", first("job_claim", queue="q"))[1]
    assert first("workspace_query", target=ref, jq="map(.result) | add").endswith("\n300")
