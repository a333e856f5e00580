"""Properties of the parsers that are ours: paths, targets and the log's lines."""

import contextlib
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from workspace import InvalidInput
from workspace.store import paths
from workspace.store.log import blanking, lines

PATHS = paths.Paths("/srv/team")
PIECES = ["/", ".", "..", "@", "3", "a", "A", "é", "e\u0301", "\\", " ", "art_0123456789", "workspace://", "/srv/team"]
spellings = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)
awkward = st.lists(st.sampled_from(['"', "\\", "{", "}", "\n", ',"path":', '"changes":[', "é"]), max_size=5).map(
    "".join
)
values = st.recursive(
    awkward | st.integers(0, 9), lambda inner: st.lists(inner) | st.dictionaries(awkward, inner), max_leaves=5
)


@given(spellings)
def test_a_path_is_refused_or_has_one_safe_spelling(text):
    with contextlib.suppress(InvalidInput):
        path = PATHS.file(text)
        assert unicodedata.is_normalized("NFC", path)
        assert not {"", ".", ".."} & set(path.split("/")) and "\\" not in path
        assert paths.key(unicodedata.normalize("NFD", path)) == paths.key(path)
        assert refusal_or(PATHS.file, path) == path


@given(spellings, st.integers(0, 10**6))
def test_every_path_is_a_target_for_itself_and_its_versions(text, version):
    if isinstance(path := refusal_or(PATHS.file, text), str):
        assert PATHS.address(f"workspace://{path}") == PATHS.address(path) == paths.Address(path=path)
        assert PATHS.address(f"{path}@{version}") == paths.Address(path=path, version=version)


def refusal_or(parse, text):
    try:
        return parse(text)
    except InvalidInput as refusal:
        return refusal


@given(values, st.data())
def test_a_line_comes_back_whole_or_is_seen_to_be_damaged(value, data):
    line = lines.encode({"id": value})
    assert (line.count(b"\n"), lines.decode(line[:-1])["id"]) == (1, value)
    at = data.draw(st.integers(0, len(line) - 2))
    assert lines.decode(line[:at]) is None
    assert lines.decode(line[:at] + bytes([line[at] ^ data.draw(st.integers(1, 255))]) + line[at + 1 : -1]) is None


@given(awkward, st.lists(st.tuples(awkward, values, st.booleans()), min_size=1, max_size=4))
def test_blanking_removes_just_the_chosen_changes_and_moves_nothing(agent, parts):
    changes = [
        {"op": "put", "ref": f"art_{n}", "text": text, "path": "p", "metadata": {"m": value}}
        for n, (text, value, _) in enumerate(parts)
    ]
    line = lines.encode({"id": "x", "seq": 7, "time": 1, "agent": agent, "changes": changes})
    result = blanking.blanked(line, [seq for seq, (_, _, chosen) in enumerate(parts, 7) if chosen])
    assert len(result) == len(line)
    for (_, _, chosen), old, new in zip(parts, changes, lines.decode(result[:-1])["changes"], strict=True):
        assert new == ({"op": "blank"} if chosen else old)
        if not chosen:
            assert lines.inline_span(result, "put", old["ref"], 0) == lines.inline_span(line, "put", old["ref"], 0)
