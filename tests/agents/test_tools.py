import asyncio
import copy
import dataclasses
import datetime
import inspect
import json
import pickle
from typing import Annotated

import pytest

from workspace import Artifact, InvalidInput, NotFound, Reference, Unavailable

ROWS = [{"id": number, "name": f"repo-{number}"} for number in range(1000)]


@pytest.mark.backends("disk", "s3")
def test_a_large_result_becomes_a_reference(ws, other, root):
    @ws.tool
    def list_repos(org: str, count: int = 1000):
        """List the repositories.

        More than a summary.
        """
        return ROWS[:count]

    assert list_repos("acme", 2) == ROWS[:2]
    assert ws.list() == []
    reference = list_repos("acme")
    assert isinstance(reference, str) and len(reference) < 1500
    assert reference.ref in reference and "repo-0" in reference and "kB" in reference
    assert reference.value == ROWS == json.loads(other.get(reference))
    assert reference.artifact.path == f"_agents/outputs/list_repos/{reference.ref[4:]}.json"
    assert reference.artifact.description == "List the repositories."
    assert other.search("repo-777")[0].artifact == other.list()[0] == reference.artifact
    assert (root / reference.artifact.path).exists()
    assert (list_repos.__name__, list(inspect.signature(list_repos).parameters)) == ("list_repos", ["org", "count"])
    assert pickle.loads(pickle.dumps(reference)).ref == copy.deepcopy(reference).ref == reference.ref
    assert ws.put("copy.json", reference).sha256 == reference.artifact.sha256


def test_the_threshold(ws):
    assert type(ws.tool(lambda: "é" * 4000)()) is str
    assert type(ws.tool(lambda: "é" * 4001)()) is Reference
    assert type(ws.tool(offload_over=None)(lambda: "x" * 99_999)()) is str
    assert type(ws.tool(offload_over=5)(lambda: "abcdef")()) is Reference


@dataclasses.dataclass
class Row:
    day: datetime.date


@pytest.mark.parametrize(
    ("result", "stored", "extension"),
    [
        ("text\r\n", b"text\r\n", "txt"),
        ('{"a":  1}', b'{"a":  1}', "json"),
        (bytes(range(256)), bytes(range(256)), "bin"),
        ([2**70, float("nan")], b"[1180591620717411303424,NaN]", "json"),
        (Row(datetime.date(2026, 1, 2)), b'{"day":"2026-01-02"}', "json"),
        ({(1, 2): 3}, b"{(1, 2): 3}", "txt"),
    ],
)
def test_no_result_is_refused(ws, result, stored, extension):
    reference = ws.tool(offload_over=0)(lambda: result)()
    assert (ws.get(reference), reference.artifact.path.rpartition(".")[2]) == (stored, extension)
    assert reference.value is result


def test_references_arrive_as_their_annotations_ask(ws):
    source = ws.tool(lambda: ROWS)()
    uri, raw = f"workspace://{source.ref}", ws.get(source)

    @ws.tool(offload_over=None)
    def take(a: bytes, b: "str", c: Annotated[list[dict] | None, "rows"], d, e: Artifact, *more: str, **named: bytes):
        return a, b, c, d, e, more, named

    assert take(uri, source, uri, uri, uri, uri, x=uri) == (
        *(raw, raw.decode(), ROWS, ROWS, source.artifact),
        *((raw.decode(),), {"x": raw}),
    )
    echo = ws.tool(lambda value: value)
    for untouched in (source.ref, f"{uri} is where it is", f"see {uri}", "workspace://a.md has it", [uri]):
        assert echo(untouched) == untouched
    assert echo(uri).artifact.parents == (source.ref,)
    ws.put("my notes.md", "Grüße".encode("utf-16"))
    assert echo("workspace://my notes.md") == "Grüße"


def test_a_bad_reference_stops_the_call(ws):
    @ws.tool
    def take(rows: list):
        raise AssertionError

    with pytest.raises(NotFound):
        take("workspace://art_0000000000")
    with pytest.raises(InvalidInput, match="takes JSON"):
        take(f"workspace://{ws.put('a.txt', 'words').ref}")


def test_an_async_tool(ws):
    @ws.tool
    async def double(rows: list):
        return rows * 2

    assert inspect.iscoroutinefunction(double)
    with ws.acting(agent="planner", user_id="ann"):
        reference = asyncio.run(double(f"workspace://{ws.put('a.json', ROWS).ref}"))
    assert (reference.value, reference.artifact.agent, reference.artifact.user_id) == (ROWS * 2, "planner", "ann")


@pytest.mark.backends("disk", "s3")
def test_no_lock_keeps_an_output_from_being_stored(ws, other):
    other.acquire("/")
    assert ws.get(ws.tool(lambda: "x" * 5000)()) == b"x" * 5000


def test_a_result_that_cannot_be_stored_is_not_lost(ws, monkeypatch):
    def full(*_):
        raise Unavailable("The disk is full.")

    monkeypatch.setattr(ws._access.store.storage, "upload", full)
    with pytest.raises(Unavailable, match="ran, but") as failure:
        ws.tool(lambda: ROWS)()
    assert failure.value.value is ROWS
