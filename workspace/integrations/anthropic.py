"""The memory tool of Anthropic's API, whose `/memories` is a folder of the workspace."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter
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
_MAX_SHOWN_CHARS = 100_000
_LISTED_LEVELS = 2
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
        """Check a command's arguments, which the SDK passes on as the model wrote them, and carry it out.

        Args:
            command: Any of the commands below.

        Returns:
            The text for the model.

        Raises:
            ToolError: An argument is missing or of the wrong type, or the command failed.
        """
        _check_arguments(command)
        return super().execute(command)

    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        """Show a file or a folder.

        Args:
            command: Has `path`, and perhaps `view_range`: the first and the last line, where -1 is the end.

        Returns:
            Numbered lines, or two levels of the folder with sizes. Either is cut at 100,000 characters.

        Raises:
            ToolError: The path does not exist, or the file is not text.
        """
        with _as_tool_errors():
            path = _local_path(command.path)
            if self._files.is_folder(path):
                return self._listing(path, command.path)
            if not self._files.find(path):
                raise _not_found(command.path)
            lines = self._files.read(path).decode().split("\n")
        first, last = 1, -1
        if command.view_range and len(command.view_range) == 2:
            first, last = command.view_range
        if last == -1:
            last = len(lines)
        shown = _cut_to_limit(_numbered(lines, first, last), "pass view_range")
        return f"Here's the content of {command.path} with line numbers:\n{shown}"

    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        """Write a new file.

        Args:
            command: Has `path` and `file_text`.

        Returns:
            A confirmation.

        Raises:
            ToolError: The file exists already.
        """
        with _as_tool_errors():
            self._files.write(_local_path(command.path), command.file_text, must_be_new=True)
        return f"File created successfully at: {command.path}"

    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        """Replace one piece of a file, and keep what others have changed.

        Args:
            command: Has `path`, `old_str` and `new_str`.

        Returns:
            The lines around the change.

        Raises:
            ToolError: The file does not exist, or does not have `old_str` exactly once.
        """
        shown = ""

        def replace(data: bytes | None) -> str:
            nonlocal shown
            text = _text(data, command.path)
            count = text.count(command.old_str)
            refusal = f"No replacement was performed: in {command.path}, old_str"
            if count == 0:
                raise ToolError(f"{refusal} did not appear verbatim.")
            if count > 1:
                raise ToolError(f"{refusal} is there {count} times; quote more of its surroundings.")
            line = text.count("\n", 0, text.index(command.old_str)) + 1
            text = text.replace(command.old_str, command.new_str)
            shown = _numbered(text.split("\n"), line - 2, line + 2)
            return text

        with _as_tool_errors():
            self._files.update(_local_path(command.path), replace)
        return f"The memory file has been edited. It now reads:\n{_cut_to_limit(shown, 'view it')}"

    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        """Add lines to a file, and keep what others have changed.

        Args:
            command: Has `path`, `insert_text`, and `insert_line`: the line that it follows, or 0 for the start.

        Returns:
            A confirmation.

        Raises:
            ToolError: The file or the line does not exist.
        """

        def insert(data: bytes | None) -> str:
            text = _text(data, command.path)
            lines = text.removesuffix("\n").split("\n") if text else []
            if not 0 <= command.insert_line <= len(lines):
                raise ToolError(f"Invalid `insert_line`: {command.insert_line}. It must be from 0 to {len(lines)}.")
            lines.insert(command.insert_line, command.insert_text.rstrip("\n"))
            return "\n".join(lines).removesuffix("\n") + "\n"

        with _as_tool_errors():
            self._files.update(_local_path(command.path), insert)
        return f"The file {command.path} has been edited."

    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        """Delete a file, or a folder with all in it.

        Args:
            command: Has `path`.

        Returns:
            A confirmation.

        Raises:
            ToolError: The path does not exist or is `/memories`, or a file has changed since this tool showed it.
        """
        with _as_tool_errors():
            if not self._files.remove(_path_beneath_root(command.path)):
                raise _not_found(command.path)
        return f"Successfully deleted {command.path}"

    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        """Move a file or a folder, in one commit.

        Args:
            command: Has `old_path` and `new_path`.

        Returns:
            A confirmation.

        Raises:
            ToolError: The old path does not exist, or the new one does.
        """
        with _as_tool_errors():
            old = _path_beneath_root(command.old_path)
            new = _path_beneath_root(command.new_path)
            if self._files.ws.list(new, limit=1) or paths.is_beneath(new, old):
                raise ToolError(f"The destination {command.new_path} already exists, or is within what is moved.")
            if not self._files.rename(old, new):
                raise _not_found(command.old_path)
        return f"Successfully renamed {command.old_path} to {command.new_path}"

    def clear_all_memory(self) -> str:
        """Delete every file in `/memories`, even one that has changed since this tool showed it.

        Returns:
            A confirmation.

        Raises:
            ToolError: A file cannot be deleted, as when it is locked.
        """
        with _as_tool_errors():
            Files(self._files.ws).remove("")
        return "All memory cleared"

    def _listing(self, folder: str, as_asked: str) -> str:
        artifacts = self._files.beneath(folder)
        sizes: Counter[str] = Counter()
        for artifact in artifacts:
            for entry in _entries_that_hold(artifact.path, folder):
                sizes[entry] += artifact.size
        total = sum(artifact.size for artifact in artifacts)
        lines = [f"{size_in_words(total)}\t{as_asked}"]
        lines += [f"{size_in_words(size)}\t{_ROOT}/{entry}" for entry, size in sizes.items()]
        listing = _cut_to_limit("\n".join(lines), "view a folder within it")
        return f"The files and directories in {as_asked}, two levels deep and without hidden ones:\n{listing}"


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
        """Carry the command out as `WorkspaceMemoryTool` does, in a thread."""
        return await asyncio.to_thread(self._tool.execute, command)

    create = str_replace = insert = delete = rename = view  # a command says which it is

    async def clear_all_memory(self) -> str:
        """`WorkspaceMemoryTool.clear_all_memory`, in a thread."""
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


def _local_path(path: str) -> str:
    """A model's path without `/memories`."""
    if not f"{path}/".startswith(f"{_ROOT}/"):
        raise ToolError(f"The path {path} must start with {_ROOT}.")
    return paths.Paths().prefix(path.removeprefix(_ROOT))


def _path_beneath_root(path: str) -> str:
    local = _local_path(path)
    if not local:
        raise ToolError(f"{_ROOT} itself cannot be deleted or moved.")
    return local


def _entries_that_hold(path: str, folder: str) -> Iterator[str]:
    """The entries of a folder's listing to whose size a file adds: the folders above it, and itself."""
    names = path.split("/")
    depth = len(folder.split("/")) if folder else 0
    for length, name in enumerate(names[depth : depth + _LISTED_LEVELS], start=depth + 1):
        if name.startswith("."):
            return
        entry = "/".join(names[:length])
        yield entry if entry == path else f"{entry}/"


def _text(data: bytes | None, path: str) -> str:
    if data is None:
        raise _not_found(path)
    return data.decode()


def _not_found(path: str) -> ToolError:
    return ToolError(f"The path {path} does not exist.")


def _numbered(lines: list[str], first: int, last: int) -> str:
    first = max(first, 1)
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines[first - 1 : last], first))


def _cut_to_limit(text: str, advice: str) -> str:
    return text if len(text) <= _MAX_SHOWN_CHARS else f"{text[:_MAX_SHOWN_CHARS]}\n[cut here; {advice} for the rest]"


@contextlib.contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except WorkspaceError as error:
        raise ToolError(str(error)) from error
    except UnicodeDecodeError as error:
        raise ToolError("That file is not UTF-8 text.") from error
