"""What the index holds for one version."""

from __future__ import annotations

import contextlib
import json
import re
import time
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.search import record_facts
from workspace.search.schema import Passage, fact
from workspace.store import paths, records
from workspace.store.catalog.schema import term, terms
from workspace.store.content.model import Version
from workspace.store.content.store import ContentStore
from workspace.store.model import Artifact
from workspace.store.store import Store
from workspace.views.colours import without_colour
from workspace.views.decoded import DecodedText
from workspace.views.extraction import INSTALL, MissingExtra
from workspace.views.formats import identify
from workspace.views.known import FORMATS
from workspace.views.sandbox import Stopped
from workspace.views.source import Source

INDEXED_CHARS = 16 * 1024 * 1024
PASSAGE_CHARS = 32 * 1024
_EMBEDDED_CHARS = 1000

TOO_LONG = "only the first 16 million characters are searched"
DAMAGED = "the content cannot be read"
GUESSED = "its encoding is a guess, {}; a charset in its media type names it"
NOT_TEXT = "the content is not plain text"
STOPPED = "its reader was stopped, and will be tried again"

GAP = fact("gap")
RETRY = fact("retry")

# The waits after each failure. A reader that was slow to fail skips the first, so that it does not stall two searches.
_RETRY_SECONDS = (0, 60, 3600, 86_400)
_SLOW_SECONDS = 10

_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_LAST_BREAK = re.compile(r".*[\s,;。，、]", re.DOTALL)
_WITHOUT_WORDS = ("image/", "audio/", "video/", "font/")


class Retry(NamedTuple):
    """When to read a version again whose reader ended with no answer."""

    failures: int
    due: float

    @classmethod
    def parse(cls, text: str) -> Retry:
        return cls(*json.loads(text))


def group(path: str, user: str | None) -> int:
    """One number for all files, and one for each user's records of a kind in each scope."""
    kind = paths.hidden_kind(path)
    if not kind:
        return 0
    scope = f"/{path}".partition(f"/{paths.RECORDS}/")[0]
    return term(scope, kind, user)


def passages(store: Store, version: Version, failures: int = 0) -> Iterator[Passage]:
    """The text in passages, so that a long output ranks by its best part and a snippet is quick to find.

    The first also has the manifest. One more says why the text is not all there, if it is not, and another when to try
    again. `failures` is how often the reader has been stopped on this version.
    """
    artifact = version.artifact
    facts = _facts(artifact)
    if paths.hidden_kind(artifact.path):
        yield _record_passage(store.content, version, facts)
        return
    began = time.monotonic()
    gaps: list[str] = []
    texts = _texts(store.content, version, gaps)
    titles = (artifact.path, artifact.description, *artifact.tags)
    details = " ".join([artifact.agent, artifact.sha256, *leaves(artifact.metadata)])
    yield Passage(artifact.ref, facts, next(texts, ""), titles=titles, details=details)
    for text in texts:
        yield Passage(artifact.ref, facts, text)
    if gaps:
        yield Passage(artifact.ref, [*facts, GAP], "; ".join(gaps), is_text=False)
    if STOPPED in gaps:
        was_slow = time.monotonic() - began > _SLOW_SECONDS
        wait = _RETRY_SECONDS[min(failures + was_slow, len(_RETRY_SECONDS) - 1)]
        retry = Retry(failures + 1, store.clock() + wait)
        yield Passage(artifact.ref, [fact("path", artifact.path), RETRY], json.dumps(retry), is_text=False)


def gist(content: ContentStore, version: Version) -> str:
    """The text that stands for a version when it is compared by meaning. Empty if it is not to be found so."""
    artifact = version.artifact
    if paths.hidden_kind(artifact.path):
        title, body = _record_text(content, version)
        if not _is_searched(artifact):
            return ""
        return f"{title.replace('_', ' ')} {body}".strip()[:_EMBEDDED_CHARS]
    name = "" if paths.record_kind(artifact.path) else artifact.path
    beginning = _first_passage(content, version)[:_EMBEDDED_CHARS]
    return f"{name} {artifact.description} {beginning}".strip()


def _record_passage(content: ContentStore, version: Version, facts: list[str]) -> Passage:
    """A record's path, member names and manifest are the library's, and would only match by accident."""
    artifact = version.artifact
    if _is_searched(artifact):
        facts.append(fact("group", str(group(artifact.path, artifact.user_id))))
        facts += [fact("label", str(number)) for number in terms((), artifact.metadata)]
        facts += record_facts.of_record(content, version)
    title, body = _record_text(content, version)
    return Passage(artifact.ref, facts, f"{title}\n{body}".strip())


def _is_searched(artifact: Artifact) -> bool:
    """Memories and actions are, but not a repeat that was answered from an earlier call."""
    return records.is_memory(artifact.path) or (
        records.is_action(artifact.path) and not artifact.metadata.get("cached")
    )


def _record_text(content: ContentStore, version: Version) -> tuple[str, str]:
    """The title and the body by which a record is found."""
    metadata = version.artifact.metadata
    text = _first_passage(content, version)
    if records.is_action(version.artifact.path):
        with contextlib.suppress(ValueError, KeyError, TypeError, Corrupt, NotFound):  # whoever loads it names it
            fields = json.loads(content.read(version))
            status = "" if fields["status"] == "succeeded" else fields["status"]
            words = [fields["description"], *leaves(fields["arguments"]), fields["summary"], status]
            return str(fields["tool"]), " ".join(filter(None, words))
    words = [text]
    if records.is_memory(version.artifact.path):
        for name, value in metadata.items():
            if not name.startswith("_"):
                words.extend(leaves(value))
    return "", " ".join(words)


def leaves(value: object) -> Iterator[str]:
    """Every key and scalar in a JSON value, as text."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{name}:"
            yield from leaves(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner)
    else:
        yield value if isinstance(value, str) else json.dumps(value)


def _facts(artifact: Artifact) -> list[str]:
    """The terms by which every document of a version is filtered."""
    segments = artifact.path.split("/")
    return [
        fact("path", artifact.path),
        fact("agent", artifact.agent),
        fact("user", artifact.user_id or ""),
        fact("private" if artifact.user_id is not None and paths.record_kind(artifact.path) else "open"),
        *(fact("in", "/".join(segments[:end])) for end in range(1, len(segments) + 1)),
        *(fact("tag", tag) for tag in artifact.tags),
    ]


def _first_passage(content: ContentStore, version: Version) -> str:
    return next(_texts(content, version, []), "")


def _texts(content: ContentStore, version: Version, gaps: list[str]) -> Iterator[str]:
    """A version's text in passages. If that is not all of it, the reason is added to `gaps`."""
    source = Source(content, version)
    source.finds_tables = False
    try:
        if (short := _short_text(content, version)) is not None:
            yield short
            return
        if not source.has_text:
            wordless = source.format == "image" or source.media_type.startswith(_WITHOUT_WORDS)
            if not wordless:
                gaps.append(NOT_TEXT)
            return
        if source.guessed_encoding:
            gaps.append(GUESSED.format(source.guessed_encoding))
        document = source.document
        if document and source.format != "xlsx":
            gaps.extend(document.gaps)
        is_json = source.format in ("json", "jsonl")
        rest = ""
        for offset, _, piece in (DecodedText.of(document.text) if document else source.raw).pieces():
            rest += piece[: max(0, INDEXED_CHARS - offset)]
            start = 0
            while len(rest) - start > PASSAGE_CHARS:
                end = _passage_end(rest, start)
                yield _readable(rest[start:end], is_json)
                start = end
            rest = rest[start:]
            if offset + len(piece) > INDEXED_CHARS:
                gaps.append(TOO_LONG)
                break
        yield _readable(rest, is_json)
    except MissingExtra:
        gaps.append(f"it needs the `documents` extra: {INSTALL[:-1]}")
    except Stopped:
        gaps.append(STOPPED)
    except (Corrupt, InvalidInput, NotFound, UnicodeError):
        gaps.append(DAMAGED)


def _short_text(content: ContentStore, version: Version) -> str | None:
    """The quick way for what most versions are: one passage of UTF-8 that needs no extraction."""
    artifact = version.artifact
    if artifact.size > PASSAGE_CHARS or "charset" in artifact.media_type.lower():
        return None
    data = content.read(version)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    if "\0" in text or "\ufffd" in text or identify.by_signature(data, artifact.path):
        return None
    kind = identify.by_text(text, artifact.media_type, artifact.path, tables=False)
    if FORMATS[kind].extract or FORMATS[kind].is_binary:
        return None
    return _readable(text, is_json=kind in ("json", "jsonl"))


def _passage_end(text: str, start: int) -> int:
    """Where a full passage from `start` ends: between two words, if there is such a place near the limit."""
    limit = start + PASSAGE_CHARS
    found = _LAST_BREAK.match(text, limit - 1000, limit)
    return found.end() if found else limit


def _readable(passage: str, is_json: bool) -> str:
    """The words as a reader sees them: in JSON, `caf\\u00e9` is café and `\\nnext` is not a word."""
    if is_json and "\\" in passage:
        passage = _ESCAPE.sub(_unescaped, passage)
    return unicodedata.normalize("NFC", without_colour(passage))


def _unescaped(escape: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        return str(orjson.loads(f'"{escape[0]}"'))
    return " "
