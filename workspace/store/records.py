"""Telling records apart. A record's kind comes from its path: users can set metadata, but not write in `_agents/`."""

from __future__ import annotations

import re

from workspace.store.ids import ALPHABET
from workspace.store.paths import record_kind

# These leave out what stands beside the records: large arguments, steps and conflict copies.
_ACTION = re.compile(rf"act_[{ALPHABET}]{{15}}\.json")
_MEMORY = re.compile(rf"mem_[{ALPHABET}]{{15}}\.md")


def is_action(path: str) -> bool:
    return record_kind(path) == "actions" and bool(_ACTION.fullmatch(path.rpartition("/")[2]))


def is_memory(path: str) -> bool:
    return record_kind(path) == "memory" and bool(_MEMORY.fullmatch(path.rpartition("/")[2]))


def is_task(path: str) -> bool:
    return record_kind(path) == "tasks" and path.endswith("/task.json")
