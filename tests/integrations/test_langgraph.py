"""The frameworks are imported inside the tests, since collecting them would cost every other run seconds."""

import asyncio
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspace import InvalidInput
from workspace.integrations._names import file_name, folder_name
from workspace.store import paths

NAMES = ["a", "A", "a b", "a/b", "é", "e\u0301", "_agents", "art_0123456789", "a@3", "%61", "+a", "x" * 300, "x" * 301]


@given(st.sets(st.sampled_from([*NAMES, "", ".", "..", ".git", "a.", "a.json"]) | st.text(max_size=4), min_size=2))
def test_any_names_become_valid_paths_that_differ(texts):
    for encode in (file_name, folder_name):
        assert all(paths.Paths().writable(encode(text)) == encode(text) for text in texts)
        assert len({paths.key(encode(text)) for text in texts}) == len(texts)


def test_the_saver_conforms(connect):
    from langgraph.checkpoint.conformance import checkpointer_test, validate

    from workspace.integrations.langgraph import WorkspaceSaver

    ws, numbers = connect(durable=False), itertools.count()

    @checkpointer_test(name="WorkspaceSaver")
    async def saver():
        yield WorkspaceSaver(ws, f"run{next(numbers)}")

    results = asyncio.run(validate(saver)).results
    assert {name: (one.passed, one.failures) for name, one in results.items()} == dict.fromkeys(results, (True, []))
    assert len(results) == 8


GRAPH = """
import operator
from typing import Annotated, TypedDict
from langgraph.graph import START, StateGraph
from workspace.integrations.langgraph import WorkspaceSaver

def node(name):
    def run(state):
        print(name)
        if name == sys.argv[1]:
            os._exit(9)
        return {"done": [name]}
    return run

graph = StateGraph(TypedDict("State", {"done": Annotated[list, operator.add]}))
graph.add_sequence([(name, node(name)) for name in "abc"]).add_edge(START, "a")
app, config = graph.compile(WorkspaceSaver(ws)), {"configurable": {"thread_id": "Thread/1"}}
print(app.invoke(None if app.get_state(config).next else {"done": []}, config, durability="sync"))
"""


@pytest.mark.backends("disk", "s3")
def test_a_graph_is_killed_and_resumed(spawn, finish):
    killed = spawn(GRAPH, "b")
    assert (killed.stdout.read(), killed.wait()) == ("a\nb\n", 9)
    assert finish(spawn(GRAPH, "none")) == ["b\nc\n{'done': ['a', 'b', 'c']}\n"]


def test_pruning_keeps_what_a_delta_channel_needs(ws):
    from typing import Annotated, TypedDict

    from langgraph.channels.delta import DeltaChannel
    from langgraph.graph import START, StateGraph

    from workspace.integrations.langgraph import WorkspaceSaver

    channel = DeltaChannel(lambda old, writes: [*old, *itertools.chain(*writes)], snapshot_frequency=4)
    graph = StateGraph(TypedDict("State", {"items": Annotated[list, channel]}))
    app = (
        graph.add_node("step", lambda _: {"items": ["x"]}).add_edge(START, "step").compile(saver := WorkspaceSaver(ws))
    )
    config = {"configurable": {"thread_id": "t"}}
    for n in range(5):
        state = app.invoke({"items": [n]}, config)
    saver.prune(["t"])
    assert (app.get_state(config).values, len(state["items"])) == (state, 10)
    assert 1 < len(list(saver.list(config))) < 15


def test_the_store_does_what_the_one_in_memory_does(connect):
    from langgraph.store.memory import InMemoryStore

    from workspace.integrations.langgraph import WorkspaceStore

    ours, theirs, chance = WorkspaceStore(connect(durable=False)), InMemoryStore(), random.Random(3)
    filters = [None, {"n": 1}, {"n": {"$gt": 1}}, {"n": {"$ne": 0, "$lte": 2}}, {"deep": {"tags": ["a"]}}]

    def plain(items):
        return sorted((item.namespace, item.key, repr(item.value)) for item in items if item)

    for _ in range(400):
        namespace, key = tuple(chance.choices(NAMES[:7], k=chance.randint(1, 2))), chance.choice([*NAMES, "a.json", ""])
        value, wanted = {"n": chance.randrange(4), "deep": {"tags": [chance.choice("ab")]}}, chance.choice(filters)
        doomed = chance.choice([None, None, *theirs.search(namespace[:1], limit=1)])
        for store in (ours, theirs):
            store.delete(doomed.namespace, doomed.key) if doomed else store.put(namespace, key, value)
            store.delete(namespace, "absent")
        assert plain([ours.get(namespace, key)]) == plain([theirs.get(namespace, key)])
        assert plain(ours.search(namespace, filter=wanted, limit=999)) == plain(
            theirs.search(namespace, filter=wanted, limit=999)
        )
    fresh = InMemoryStore()  # the other still lists the namespaces that have been emptied
    for item in theirs.search((), limit=999):
        fresh.put(item.namespace, item.key, item.value)
    for asked in ({}, {"prefix": ("a",)}, {"suffix": ("*", "A")}, {"max_depth": 1}, {"limit": 3, "offset": 2}):
        assert ours.list_namespaces(**asked) == fresh.list_namespaces(**asked) != []
    assert plain(item for at in range(0, 999, 50) for item in ours.search((), limit=50, offset=at)) == plain(
        theirs.search((), limit=999)
    )


def test_langmem_s_tools_and_queries(ws):
    from langmem import create_manage_memory_tool, create_search_memory_tool

    from workspace.integrations.langgraph import WorkspaceStore

    store = WorkspaceStore(ws)
    manage, search = (
        make(("memories", "Ann"), store=store) for make in (create_manage_memory_tool, create_search_memory_tool)
    )
    for content in ("Prefers dark mode", "Lives in Lisbon"):
        manage.invoke({"content": content})
    store.put(("memories", "ann"), "other", {"content": "Lives in Oslo"})
    store.put(("memories", "Ann"), "hidden", {"content": "Lives on"}, index=False)
    (found,) = asyncio.run(store.asearch(("memories", "Ann"), query="where does she live?"))
    assert ("Lisbon" in search.invoke({"query": "living"}), found.score > 0) == (True, True)
    manage.invoke({"action": "delete", "id": found.key})
    assert search.invoke({"query": "Lisbon"}) == "[]"


def test_a_thread_stays_its_user_s(ws):
    from typing import TypedDict

    from langgraph.graph import START, StateGraph

    from workspace.integrations.langgraph import WorkspaceSaver

    graph = StateGraph(TypedDict("State", {"note": str})).add_node("step", lambda _: {}).add_edge(START, "step")
    app, config = graph.compile(WorkspaceSaver(ws)), {"configurable": {"thread_id": "t"}}
    with ws.acting(user_id="ann"):
        app.invoke({"note": "secret"}, config)
    app.update_state(config, {"note": "secret, approved"})
    assert {one.user_id for one in ws.list()} == {"ann"}


def test_what_is_no_item_hides_none(ws):
    from workspace.integrations.langgraph import WorkspaceStore

    store = WorkspaceStore(ws)
    for key in ("good", "mistyped", "moved"):
        store.put(("m",), key, {"text": "a long line that has pizza in it"})
    for n in range(30):
        store.put(("m", "hidden"), str(n), {"text": "pizza"}, index=False)
    ws.edit("langgraph/store/m/mistyped.json", "}", ",}")
    ws.move("langgraph/store/m/moved.json", "langgraph/store/m/elsewhere.json")
    assert [item.key for item in store.search(("m",), query="pizza", limit=3)] == ["good"]
    with pytest.raises(InvalidInput, match="mistyped.json"):
        store.get(("m",), "mistyped")


def test_a_batch_outlasts_another_s_deletion_of_its_item(ws, other, monkeypatch):
    from langgraph.store.base import PutOp

    from workspace.integrations.langgraph import WorkspaceStore

    store = WorkspaceStore(ws)
    store.put(("m",), "old", {"n": 1})
    transaction = store._ws.transaction

    def after_the_other():
        WorkspaceStore(other).delete(("m",), "old")
        return transaction()

    monkeypatch.setattr(store._ws, "transaction", after_the_other)
    store.batch([PutOp(("m",), "old", None), PutOp(("m",), "new", {"n": 2})])
    assert [item.key for item in store.search(("m",))] == ["new"]
