"""A backend for deepagents, whose `/` is the workspace's root."""

from __future__ import annotations

import base64
import posixpath

from workspace import Artifact, Denied, InvalidInput, NotFound, Workspace, WorkspaceError
from workspace.api import for_file_tools
from workspace.integrations._extras import needing
from workspace.integrations._files import Files
from workspace.store import paths
from workspace.views.text import encoding_of, exact_codec, is_text

with needing("deepagents"):
    from deepagents.backends import protocol, utils
    from deepagents.backends.protocol import (
        BackendProtocol,
        DeleteResult,
        EditResult,
        FileDownloadResponse,
        FileInfo,
        FileUploadResponse,
        GlobResult,
        GrepMatch,
        GrepResult,
        LsResult,
        ReadResult,
        WriteResult,
    )

_GREPPED_BYTES = 10 * 1024 * 1024
_SHOWN_BYTES = 20 * 1024 * 1024
_SHOWN = ("image/", "audio/", "video/", "application/pdf", "application/vnd.ms-powerpoint", "application/vnd.openxml")
_GRAPHS = "langgraph"  # where the saver and the store keep every thread and every user's items


class _Refused(Exception):
    """Carries the framework's own words out of an atomic edit."""


class WorkspaceBackend(BackendProtocol):
    """The files of a deep agent, in a workspace. The async methods are the protocol's own, which use a thread.

    Args:
        ws: The workspace, whose root is `/`. Give each agent a backend of its own, since a backend remembers which
            versions it has shown.
    """

    def __init__(self, ws: Workspace) -> None:
        self._files = Files(for_file_tools(ws))

    def ls(self, path: str) -> LsResult:
        try:
            if not self._files.is_folder(name := _name(path)):
                return LsResult(
                    error=f"Path '{path}': {'not_a_directory' if self._files.find(name) else 'path_not_found'}"
                )
            return LsResult(entries=sorted((_info(*one) for one in self._children(name)), key=lambda one: one["path"]))
        except WorkspaceError as error:
            return LsResult(error=str(error))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        try:
            artifact = self._files.find(name := _name(file_path))
            is_shown = artifact and artifact.media_type.startswith(_SHOWN) and "svg" not in artifact.media_type
            if artifact and is_shown and artifact.size > _SHOWN_BYTES:
                return ReadResult(error=f"File '{file_path}' is larger than {_SHOWN_BYTES >> 20} MiB.")
            data = self._files.read(name)
        except NotFound as error:
            return ReadResult(error=f"File '{file_path}' not found. {error}")
        except WorkspaceError as error:
            return ReadResult(error=str(error))
        if is_shown and data:
            return ReadResult(file_data={"content": base64.b64encode(data).decode(), "encoding": "base64"})
        if not is_text(text := data.decode(encoding_of(data, artifact.media_type if artifact else ""), "replace")):
            return ReadResult(error=f"File '{file_path}' is binary, and neither an image nor a document.")
        if warning := utils.check_empty_content(text):
            return ReadResult(file_data={"content": warning, "encoding": "utf-8"})
        return utils.slice_read_response({"content": text, "encoding": "utf-8"}, offset, limit)

    def write(self, file_path: str, content: str) -> WriteResult:
        try:
            self._files.write(_name(file_path), content)
        except WorkspaceError as error:
            return WriteResult(error=str(error))
        return WriteResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        counts = []

        def replace(data: bytes | None) -> bytes:
            if data is None:
                raise _Refused(f"Error: File '{file_path}' not found")
            encoding = exact_codec(data, self._files.ws.stat(_name(file_path)).media_type)
            text, old, new = data.decode(encoding), old_string, new_string
            if old not in text and "\r\n" in text:  # a model sees plain ends of lines
                old, new = (one.replace("\r\n", "\n").replace("\n", "\r\n") for one in (old, new))
            if isinstance(outcome := utils.perform_string_replacement(text, old, new, replace_all), str):
                raise _Refused(outcome)
            counts.append(outcome[1])
            return outcome[0].encode(encoding)

        try:
            self._files.update(_name(file_path), replace)
        except (_Refused, WorkspaceError, UnicodeError) as error:
            return EditResult(error=str(error))
        return EditResult(path=file_path, occurrences=counts[-1])

    def delete(self, file_path: str) -> DeleteResult:
        try:
            names = [name] if (name := _name(file_path)) else [path for path, _ in self._children("")]
            if not [path for path in names if self._files.remove(path)]:
                return DeleteResult(error=f"Error: '{file_path}' not found")
        except WorkspaceError as error:
            return DeleteResult(error=str(error))
        return DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        try:
            return GlobResult(
                matches=[_info(one.path, one) for one in self._matching(path, pattern) if one.path != _name(path)]
            )
        except (utils.InvalidGlobPatternError, WorkspaceError) as error:
            return GlobResult(error=str(error))

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        matches: list[GrepMatch] = []
        try:
            found = self._matching(path, glob)
            for artifact in (one for one in found if one.size <= _GREPPED_BYTES):
                data = self._files.ws.get(artifact)
                if pattern in (text := data.decode(encoding_of(data, artifact.media_type), "replace")) and is_text(
                    text
                ):
                    lines = enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), 1)
                    matches += (
                        {"path": f"/{artifact.path}", "line": n, "text": line} for n, line in lines if pattern in line
                    )
                if max_count is not None and len(matches) > max_count:
                    return GrepResult(matches=matches[:max_count], truncated=True)
        except (utils.InvalidGlobPatternError, WorkspaceError) as error:
            return GrepResult(error=str(error), matches=matches)
        return GrepResult(matches=matches, truncated=any(one.size > _GREPPED_BYTES for one in found))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = []
        for path, content in files:
            try:
                self._files.write(_name(path), content)
                responses.append(FileUploadResponse(path))
            except WorkspaceError as error:
                responses.append(FileUploadResponse(path, self._code(path, error)))
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = []
        for path in paths:
            try:
                responses.append(FileDownloadResponse(path, self._files.read(_name(path))))
            except WorkspaceError as error:
                responses.append(FileDownloadResponse(path, None, self._code(path, error)))
        return responses

    def _children(self, folder: str) -> list[tuple[str, Artifact | None]]:
        return [child for child in self._files.children(folder) if child[0] != _GRAPHS]

    def _beneath(self, folder: str) -> list[Artifact]:
        if folder:
            return self._files.ws.list(folder)
        return [one for path, file in self._children("") for one in ([file] if file else self._beneath(path))]

    def _matching(self, path: str | None, glob: str | None) -> list[Artifact]:
        folder, fits = _name(path), utils.compile_grep_include_glob(glob) if glob is not None else bool
        found = self._beneath(folder)
        return [one for one in found if fits(one.path.removeprefix(folder).lstrip("/") or posixpath.basename(one.path))]

    def _code(self, path: str, error: WorkspaceError) -> str:
        if isinstance(error, NotFound):
            return protocol.IS_DIRECTORY if self._files.is_folder(_name(path)) else protocol.FILE_NOT_FOUND
        return {Denied: protocol.PERMISSION_DENIED, InvalidInput: protocol.INVALID_PATH}.get(type(error), str(error))


def _name(path: str | None) -> str:
    name = paths.Paths().prefix(path or "")
    if name.partition("/")[0] == _GRAPHS:
        raise Denied(f"/{_GRAPHS} is kept for checkpoints and the store.", "use another folder.")
    return name


def _info(path: str, artifact: Artifact | None) -> FileInfo:
    if artifact is None:
        return {"path": f"/{path}/", "is_dir": True, "size": 0}
    return {"path": f"/{path}", "is_dir": False, "size": artifact.size, "modified_at": artifact.created.isoformat()}
