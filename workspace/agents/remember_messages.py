"""The messages of a conversation: reading them as the SDKs have them, and the record in which they are kept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from workspace.agents import keys
from workspace.agents.memory_records import MESSAGES
from workspace.agents.records import Records, as_json
from workspace.agents.redaction import Redactor
from workspace.errors import Corrupt, InvalidInput
from workspace.store import checks, media
from workspace.store.commits import Details, Put
from workspace.store.content.model import Version

MOST_MESSAGES = 10_000

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
# Instructions and the results of tools are nobody's word, and may have been written to deceive a model.
_UNHEARD_ROLES = ("system", "developer", "tool", "function")
_LANGCHAIN_TYPES = ("human", "ai", *_UNHEARD_ROLES)
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_HINT = 'pass a list such as [{"role": "user", "content": "I moved to Lisbon."}].'


class Message(NamedTuple):
    role: str
    content: str
    name: str | None = None

    def as_data(self) -> dict[str, str]:
        named = {"name": self.name} if self.name else {}
        return {"role": self.role, **named, "content": self.content}


def read(given: object, redactor: Redactor) -> list[Message]:
    """What was said, masked. Instructions, tool calls and their results, thoughts and images are left out."""
    is_one = isinstance(given, Mapping) or hasattr(given, "content")  # pydantic's models can be iterated
    items = [given] if is_one else checks.several(given, "messages", MOST_MESSAGES)
    said = filter(None, (_message(item, number) for number, item in enumerate(items, 1)))
    # In lists of three, since the redactor takes a pair for a name and its value.
    return [Message(*fields) for fields in redactor.value([list(message) for message in said])]


def text_of(content: object) -> str | None:
    """The text of a message's content, which may be a list of blocks. `None` if it is nothing of the kind."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | tuple):
        return None
    texts = []
    for block in content:
        if isinstance(block, str):
            texts.append(block)
        elif _member(block, "type") in (*_TEXT_BLOCKS, None) and isinstance(_member(block, "text"), str):
            texts.append(_member(block, "text"))
    return "\n".join(texts)


def paths_of(messages: list[Message], user: str | None, thread: str | None) -> list[str]:
    """For each message, the path of the record of a call whose messages ended with it.

    Each name is a hash of all messages up to there, so a conversation that has grown finds where it was left.
    """
    key = keys.digest("messages", user, thread)
    found = []
    for message in messages:
        key = keys.digest(key, *message)
        found.append(f"{MESSAGES}/{key}.json")
    return found


def entry(records: Records, path: str, messages: list[Message], ref: str | None = None) -> Put:
    """With no messages, the record says only that they were seen."""
    data = as_json([message.as_data() for message in messages])
    return records.entry(path, data, Details(media.JSON, "", (), {}), ref)


def load(records: Records, version: Version) -> list[Message]:
    try:
        return [Message(one["role"], str(one["content"]), one.get("name")) for one in records.json(version)]
    except (KeyError, TypeError):
        raise Corrupt(f"The record {version.artifact.path} has no messages.", "erase it.") from None


def _message(item: Any, number: int) -> Message | None:
    if isinstance(item, str):
        item = {"role": "user", "content": item}
    elif isinstance(item, tuple | list) and len(item) == 2:
        item = {"role": item[0], "content": item[1]}
    elif isinstance(item, Mapping) and isinstance(item.get("data"), Mapping):  # from LangChain's `messages_to_dict`
        item = {"type": item.get("type"), **item["data"]}

    role = _member(item, "role")
    kind = _member(item, "type")
    if role is None and isinstance(kind, str):
        role = kind.lower().removesuffix("messagechunk")
        if role not in _LANGCHAIN_TYPES:
            if kind in ("message", *_TEXT_BLOCKS):
                raise InvalidInput(f"Message {number} has no `role`.", _HINT)
            return None  # a call or a thought among the items of OpenAI's Responses
    if not isinstance(role, str) or not role.strip():
        raise InvalidInput(f"Message {number} has no `role`.", _HINT)
    role = checks.name(role.strip(), f"role of message {number}")
    if role.lower() in _UNHEARD_ROLES:
        return None
    has_content = "content" in item if isinstance(item, Mapping) else hasattr(item, "content")
    if not has_content and (_member(item, "tool_calls") or _member(item, "function_call")):
        return None
    text = text_of(_member(item, "content")) if has_content else None
    if text is None:
        raise InvalidInput(f"Message {number} has no `content` that is text or a list of blocks.", _HINT)
    if not text.strip():
        return None
    name = _member(item, "name")
    speaker = checks.name(name, f"name of message {number}") if name else None
    if role.lower() in ("user", "assistant", *_ROLES):
        role = _ROLES.get(role.lower(), role.lower())
    return Message(role, text, speaker)


def _member(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
