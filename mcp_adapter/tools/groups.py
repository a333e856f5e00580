"""Which tools are offered."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from workspace.mcp_adapter.tools import history, jobs, locks, memory, read, work, write
from workspace.mcp_adapter.tools.definitions import Tool

from workspace import InvalidInput

GROUPS = ("read", "write", "locks", "memory", "work", "jobs", "history")


def choose(groups: Sequence[str], *, read_only: bool, allow_import: Sequence[str]) -> list[Tool]:
    """The tools of the named groups. `groups` may also be one string, with commas between the names."""
    if isinstance(groups, str):
        groups = groups.replace(",", " ").split()
    for group in groups:
        if group not in GROUPS:
            raise InvalidInput(f"There is no group of tools named {group!r}.", f"choose from {', '.join(GROUPS)}.")
    importable = [Path(os.path.realpath(os.path.expanduser(folder))) for folder in allow_import]
    for folder in importable:
        if not folder.is_dir():
            raise InvalidInput(f"{folder} is not a directory.", "name an existing folder to import from.")
    can_save = "write" in groups and not read_only
    offered = {
        "read": read.tools(can_save=can_save),
        "write": write.tools(importable),
        "locks": locks.tools(),
        "memory": memory.tools(),
        "work": work.tools(),
        "jobs": jobs.tools(),
        "history": history.tools(),
    }
    tools = []
    for group in GROUPS:
        if group in groups:
            tools += offered[group]
    if read_only:
        return [tool for tool in tools if tool.hints["readOnlyHint"]]
    return tools
