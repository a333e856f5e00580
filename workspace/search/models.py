"""Which model a search by meaning uses."""

from __future__ import annotations

import os
from importlib.util import find_spec

from workspace.errors import InvalidInput

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


def chosen(semantic: object) -> str | None:
    if semantic is False or semantic is None:
        return None
    if semantic is not True and not isinstance(semantic, str | os.PathLike):
        raise InvalidInput("`semantic` is true, or names a model or its folder.", f"name one like {DEFAULT_MODEL}.")
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise InvalidInput(
            "Search by meaning needs the `semantic` extra.", 'pip install "agent-workspace-store[semantic]"'
        )
    name = (os.environ.get("WORKSPACE_MODEL") or DEFAULT_MODEL) if semantic is True else os.fspath(semantic)
    return os.path.abspath(folder) if os.path.isdir(folder := os.path.expanduser(name)) else str(name)
