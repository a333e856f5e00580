"""Which tools are offered."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from workspace.mcp_adapter.tools import locks, memory, read, work, write
from workspace.mcp_adapter.tools.definitions import Tool

from workspace import InvalidInput

GROUPS = ("read", "write", "locks", "memory", "work")


def choose(groups: Sequence[str], *, read_only: bool, allow_import: Sequence[str]) -> list[Tool]:
    """`groups` may also be one text, with commas between them."""
    groups = groups.replace(",", " ").split() if isinstance(groups, str) else groups
    if unknown := [group for group in groups if group not in GROUPS]:
        raise InvalidInput(f"There is no group of tools named {unknown[0]!r}.", f"choose from {', '.join(GROUPS)}.")
    importable = [Path(os.path.realpath(os.path.expanduser(folder))) for folder in allow_import]
    if missing := [folder for folder in importable if not folder.is_dir()]:
        raise InvalidInput(f"{missing[0]} is not a directory.", "name an existing folder to import from.")
    can_save = "write" in groups and not read_only
    offered = {
        "read": read.tools(can_save=can_save),
        "write": write.tools(importable),
        "locks": locks.tools(),
        "memory": memory.tools(),
        "work": work.tools(),
    }
    tools = [tool for group in GROUPS if group in groups for tool in offered[group]]
    return [tool for tool in tools if tool.hints["readOnlyHint"] or not read_only]
