"""The memory tool of Anthropic's API, whose `/memories` is a folder of the workspace."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from workspace import Workspace, WorkspaceError
from workspace.api import for_file_tools
from workspace.integrations._extras import needing
from workspace.integrations._files import Files
from workspace.store import paths
from workspace.views.excerpt import size_in_words

with needing("anthropic"):
    from anthropic.lib.tools import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool, ToolError
    from anthropic.types import beta

_ROOT = "/memories"
_VIEWED_CHARS = 100_000
_REQUIRED_ARGUMENTS = {
    "view": ("path",),
    "create": ("path", "file_text"),
    "str_replace": ("path", "old_str", "new_str"),
    "insert": ("path", "insert_line", "insert_text"),
    "delete": ("path",),
    "rename": ("old_path", "new_path"),
}
_NOT_PLAIN_TEXT: dict[str, tuple[Any, str]] = {
    "insert_line": (int, "a whole number"),
    "file_text": (str | bytes | dict | list, "text"),
}


class WorkspaceMemoryTool(BetaAbstractMemoryTool):
    """Anthropic's memory tool on a workspace. A command that fails raises the SDK's `ToolError`, for the model to read.

    Args:
        ws: The workspace. Give each agent a tool of its own, since a tool remembers which versions it has shown.
        prefix: The folder that the model sees as `/memories`.
        options: Those of the SDK's own tool, such as `cache_control`.
    """

    def __init__(self, ws: Workspace, prefix: str = "memories", **options: Any) -> None:
        super().__init__(**options)
        self._files = Files(for_file_tools(ws.scoped(prefix)))

    def execute(self, command: beta.BetaMemoryTool20250818Command) -> Any:
        """Check a command's arguments, which the SDK passes on as the model wrote them, and carry it out."""
        _check_arguments(command)
        return super().execute(command)

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        with _as_tool_errors():
            if self._files.is_folder(name := _name(command.path)):
                return self._listing(name, command.path)
            if not self._files.find(name):
                raise _absent(command.path)
            lines = self._files.read(name).decode().split("\n")
        first, last = command.view_range if command.view_range and len(command.view_range) == 2 else (1, -1)
        text = _numbered(lines, max(first, 1), len(lines) if last == -1 else last)
        return f"Here's the content of {command.path} with line numbers:\n{_bounded(text, 'pass view_range')}"

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        with _as_tool_errors():
            self._files.write(_name(command.path), command.file_text, must_be_new=True)
        return f"File created successfully at: {command.path}"

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        shown = ""

        def replace(data: bytes | None) -> str:
            nonlocal shown
            if (count := (text := _text(data, command.path)).count(command.old_str)) != 1:
                trouble = (
                    f"is there {count} times; quote more of its surroundings" if count else "did not appear verbatim"
                )
                raise ToolError(f"No replacement was performed: in {command.path}, old_str {trouble}.")
            line = text.count("\n", 0, text.index(command.old_str)) + 1
            text = text.replace(command.old_str, command.new_str)
            shown = _numbered(text.split("\n"), max(1, line - 2), line + 2)
            return text

        with _as_tool_errors():
            self._files.update(_name(command.path), replace)
        return f"The memory file has been edited. It now reads:\n{_bounded(shown, 'view it')}"

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        def insert(data: bytes | None) -> str:
            text = _text(data, command.path)
            lines = text.removesuffix("\n").split("\n") if text else []
            if not 0 <= command.insert_line <= len(lines):
                raise ToolError(f"Invalid `insert_line`: {command.insert_line}. It must be from 0 to {len(lines)}.")
            lines.insert(command.insert_line, command.insert_text.rstrip("\n"))
            return "\n".join(lines).removesuffix("\n") + "\n"

        with _as_tool_errors():
            self._files.update(_name(command.path), insert)
        return f"The file {command.path} has been edited."

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        with _as_tool_errors():
            if not self._files.remove(_inner(command.path)):
                raise _absent(command.path)
        return f"Successfully deleted {command.path}"

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        with _as_tool_errors():
            old, new = _inner(command.old_path), _inner(command.new_path)
            if self._files.ws.list(new, limit=1) or paths.is_beneath(new, old):
                raise ToolError(f"The destination {command.new_path} already exists, or is within what is moved.")
            if not self._files.rename(old, new):
                raise _absent(command.old_path)
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def clear_all_memory(self) -> str:
        with _as_tool_errors():
            Files(self._files.ws).remove("")
        return "All memory cleared"

    def _listing(self, folder: str, asked: str) -> str:
        sizes: dict[str, int] = {}
        depth = folder.count("/") + 1 if folder else 0
        for one in (everything := self._files.beneath(folder)):
            parts = one.path.split("/")
            for end in range(depth + 1, min(depth + 2, len(parts)) + 1):
                if not any(part.startswith(".") for part in parts[depth:end]):
                    name = "/".join(parts[:end]) + "/" * (end < len(parts))
                    sizes[name] = sizes.get(name, 0) + one.size
        lines = [f"{size_in_words(sum(one.size for one in everything))}\t{asked}"]
        lines += (f"{size_in_words(size)}\t{_ROOT}/{name}" for name, size in sizes.items())
        listing = _bounded("\n".join(lines), "view a folder within it")
        return f"The files and directories in {asked}, two levels deep and without hidden ones:\n{listing}"


class AsyncWorkspaceMemoryTool(BetaAsyncAbstractMemoryTool):
    """`WorkspaceMemoryTool` for `AsyncAnthropic`, with the same arguments. Commands run in a thread."""

    def __init__(self, ws: Workspace, prefix: str = "memories", **options: Any) -> None:
        super().__init__(**options)
        self._tool = WorkspaceMemoryTool(ws, prefix)

    async def execute(self, command: beta.BetaMemoryTool20250818Command) -> Any:
        """Check a command's arguments, and carry it out."""
        _check_arguments(command)
        return await super().execute(command)

    async def view(self, command: Any) -> Any:
        return await asyncio.to_thread(self._tool.execute, command)

    create = str_replace = insert = delete = rename = view  # a command says which it is

    async def clear_all_memory(self) -> str:
        return await asyncio.to_thread(self._tool.clear_all_memory)


def _check_arguments(command: object) -> None:
    name = getattr(command, "command", None)
    if not isinstance(name, str) or name not in _REQUIRED_ARGUMENTS:
        raise ToolError(f"`command` must be one of {', '.join(_REQUIRED_ARGUMENTS)}. Nothing was done.")
    for argument in _REQUIRED_ARGUMENTS[name]:
        value = getattr(command, argument, None)
        kind, in_words = _NOT_PLAIN_TEXT.get(argument, (str, "text"))
        if value is None:
            advice = ' To delete `old_str`, give "".' if argument == "new_str" else ""
            raise ToolError(f"{name} needs `{argument}`. Nothing was done.{advice}")
        if not isinstance(value, kind):
            raise ToolError(f"`{argument}` must be {in_words}. Nothing was done.")
    lines = getattr(command, "view_range", None) if name == "view" else None
    if lines and not (isinstance(lines, list | tuple) and all(isinstance(number, int) for number in lines)):
        raise ToolError("`view_range` must be two whole numbers, such as [1, 20].")


def _name(path: str) -> str:
    if not f"{path}/".startswith(f"{_ROOT}/"):
        raise ToolError(f"The path {path} must start with {_ROOT}.")
    return paths.Paths().prefix(path.removeprefix(_ROOT))


def _inner(path: str) -> str:
    if not (name := _name(path)):
        raise ToolError(f"{_ROOT} itself cannot be deleted or moved.")
    return name


def _text(data: bytes | None, path: str) -> str:
    if data is None:
        raise _absent(path)
    return data.decode()


def _absent(path: str) -> ToolError:
    return ToolError(f"The path {path} does not exist.")


def _numbered(lines: list[str], first: int, last: int) -> str:
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))


def _bounded(text: str, advice: str) -> str:
    return text if len(text) <= _VIEWED_CHARS else f"{text[:_VIEWED_CHARS]}\n[cut here; {advice} for the rest]"


@contextlib.contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except WorkspaceError as error:
        raise ToolError(str(error)) from error
    except UnicodeDecodeError as error:
        raise ToolError("That file is not UTF-8 text.") from error
