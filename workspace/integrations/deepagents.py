"""A backend for deepagents, whose `/` is the workspace's root."""

from __future__ import annotations

import base64
import posixpath
from collections.abc import Iterator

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

_MAX_GREP_BYTES = 10 * 1024 * 1024
_MAX_MEDIA_BYTES = 20 * 1024 * 1024
_MEDIA_TYPES = (
    "image/",
    "audio/",
    "video/",
    "application/pdf",
    "application/vnd.ms-powerpoint",
    "application/vnd.openxml",
)
_LANGGRAPH_FOLDER = "langgraph"  # where the saver and the store keep every thread and every user's items


class _Refused(Exception):
    """Carries the framework's own words out of an atomic edit."""


class WorkspaceBackend(BackendProtocol):
    """The files of a deep agent, in a workspace. The async methods are the protocol's own, which use a thread.

    No method raises a workspace's errors. A failure is the `error` of its result, for the model to read.

    Args:
        ws: The workspace, whose root is `/`. Give each agent a backend of its own, since a backend remembers which
            versions it has shown.
    """

    def __init__(self, ws: Workspace) -> None:
        self._files = Files(for_file_tools(ws))

    def ls(self, path: str) -> LsResult:
        """List one level of a folder.

        Args:
            path: The folder.

        Returns:
            Its files and folders, in order of path.
        """
        try:
            folder = _local_path(path)
            if not self._files.is_folder(folder):
                reason = "not_a_directory" if self._files.find(folder) else "path_not_found"
                return LsResult(error=f"Path '{path}': {reason}")
            entries = [_info(child, artifact) for child, artifact in self._children(folder)]
        except WorkspaceError as error:
            return LsResult(error=str(error))
        return LsResult(entries=sorted(entries, key=lambda entry: entry["path"]))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        """Read a file, which allows this backend to replace or delete that version.

        Args:
            file_path: The file.
            offset: How many lines to skip.
            limit: The most lines to return.

        Returns:
            Lines of text, or the whole of an image, a recording or a document of up to 20 MiB as base64.
        """
        try:
            path = _local_path(file_path)
            artifact = self._files.find(path)
            media_type = artifact.media_type if artifact else ""
            if artifact and _is_media(media_type) and artifact.size > _MAX_MEDIA_BYTES:
                return ReadResult(error=f"File '{file_path}' is larger than {_MAX_MEDIA_BYTES >> 20} MiB.")
            data = self._files.read(path)
        except NotFound as error:
            return ReadResult(error=f"File '{file_path}' not found. {error}")
        except WorkspaceError as error:
            return ReadResult(error=str(error))
        if _is_media(media_type) and data:
            return ReadResult(file_data={"content": base64.b64encode(data).decode(), "encoding": "base64"})
        text = _decode(data, media_type)
        if not is_text(text):
            return ReadResult(error=f"File '{file_path}' is binary, and neither an image nor a document.")
        empty_notice = utils.check_empty_content(text)
        if empty_notice:
            return ReadResult(file_data={"content": empty_notice, "encoding": "utf-8"})
        return utils.slice_read_response({"content": text, "encoding": "utf-8"}, offset, limit)

    def write(self, file_path: str, content: str) -> WriteResult:
        """Create or replace a file.

        Args:
            file_path: The file.
            content: Its whole text.

        Returns:
            The path, or an error if the file has changed since this backend last read it.
        """
        try:
            self._files.write(_local_path(file_path), content)
        except WorkspaceError as error:
            return WriteResult(error=str(error))
        return WriteResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> EditResult:
        """Replace text in a file. Others' changes, the file's encoding and its ends of lines are kept.

        Args:
            file_path: The file.
            old_string: The text to replace.
            new_string: What takes its place.
            replace_all: Replace every occurrence. Otherwise there must be exactly one.

        Returns:
            The path, and the number of occurrences.
        """
        occurrences = 0

        def replace(data: bytes | None) -> bytes:
            nonlocal occurrences
            if data is None:
                raise _Refused(f"Error: File '{file_path}' not found")
            encoding = exact_codec(data, self._files.ws.stat(_local_path(file_path)).media_type)
            text = data.decode(encoding)
            old, new = old_string, new_string
            if old not in text and "\r\n" in text:  # a model sees plain ends of lines
                old, new = _with_crlf(old), _with_crlf(new)
            outcome = utils.perform_string_replacement(text, old, new, replace_all)
            if isinstance(outcome, str):
                raise _Refused(outcome)
            edited, occurrences = outcome
            return edited.encode(encoding)

        try:
            self._files.update(_local_path(file_path), replace)
        except (_Refused, WorkspaceError, UnicodeError) as error:
            return EditResult(error=str(error))
        return EditResult(path=file_path, occurrences=occurrences)

    def delete(self, file_path: str) -> DeleteResult:
        """Delete a file, or a folder with all in it.

        Args:
            file_path: The file or the folder. `/` is all that this backend lists.

        Returns:
            The path, or an error if it does not exist or a file has changed since this backend last read it.
        """
        try:
            path = _local_path(file_path)
            targets = [path] if path else [child for child, _ in self._children("")]
            removed = [self._files.remove(target) for target in targets]
        except WorkspaceError as error:
            return DeleteResult(error=str(error))
        if not any(removed):
            return DeleteResult(error=f"Error: '{file_path}' not found")
        return DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        """Find files by their names.

        Args:
            pattern: A glob, such as `**/*.md`.
            path: The folder to look in. By default, `/`.

        Returns:
            The files that match.
        """
        try:
            folder = _local_path(path)
            found = self._matching(folder, pattern)
        except (utils.InvalidGlobPatternError, WorkspaceError) as error:
            return GlobResult(error=str(error))
        return GlobResult(matches=[_info(artifact.path, artifact) for artifact in found if artifact.path != folder])

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> GrepResult:
        """Find the lines that contain a text.

        Args:
            pattern: The exact text, which is no regular expression.
            path: The file or the folder to look in. By default, `/`.
            glob: Only the files that match this.
            max_count: The most lines to return.

        Returns:
            The lines. The result is `truncated` if there are more, or if a file of over 10 MiB was skipped.
        """
        matches: list[GrepMatch] = []
        skipped_any = False
        try:
            for artifact in self._matching(_local_path(path), glob):
                if artifact.size > _MAX_GREP_BYTES:
                    skipped_any = True
                    continue
                matches += self._matching_lines(artifact, pattern)
                if max_count is not None and len(matches) > max_count:
                    return GrepResult(matches=matches[:max_count], truncated=True)
        except (utils.InvalidGlobPatternError, WorkspaceError) as error:
            return GrepResult(error=str(error), matches=matches)
        return GrepResult(matches=matches, truncated=skipped_any)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        """Write several files, each as `write` does.

        Args:
            files: Pairs of a path and its bytes.

        Returns:
            A response for each. One that fails does not stop the others.
        """
        responses = []
        for path, content in files:
            try:
                self._files.write(_local_path(path), content)
                responses.append(FileUploadResponse(path))
            except WorkspaceError as error:
                responses.append(FileUploadResponse(path, self._error_code(path, error)))
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        """Read the bytes of several files.

        Args:
            paths: The files.

        Returns:
            A response for each. One that fails does not stop the others.
        """
        responses = []
        for path in paths:
            try:
                responses.append(FileDownloadResponse(path, self._files.read(_local_path(path))))
            except WorkspaceError as error:
                responses.append(FileDownloadResponse(path, None, self._error_code(path, error)))
        return responses

    def _children(self, folder: str) -> list[tuple[str, Artifact | None]]:
        return [(path, artifact) for path, artifact in self._files.children(folder) if path != _LANGGRAPH_FOLDER]

    def _beneath(self, folder: str) -> list[Artifact]:
        if folder:
            return self._files.ws.list(folder)
        # The root is listed child by child, so that LangGraph's many files are never read.
        found = []
        for path, artifact in self._children(""):
            found += [artifact] if artifact else self._files.ws.list(path)
        return found

    def _matching(self, path: str, glob: str | None) -> list[Artifact]:
        """The files at or beneath a path. A glob is matched from that path on, or against the name of a lone file."""
        if glob is None:
            return self._beneath(path)
        matches_glob = utils.compile_grep_include_glob(glob)
        found = []
        for artifact in self._beneath(path):
            relative = artifact.path.removeprefix(path).lstrip("/")
            if matches_glob(relative or posixpath.basename(artifact.path)):
                found.append(artifact)
        return found

    def _matching_lines(self, artifact: Artifact, pattern: str) -> Iterator[GrepMatch]:
        text = _decode(self._files.ws.get(artifact), artifact.media_type)
        if pattern not in text or not is_text(text):
            return
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        for number, line in enumerate(lines, start=1):
            if pattern in line:
                yield {"path": f"/{artifact.path}", "line": number, "text": line}

    def _error_code(self, path: str, error: WorkspaceError) -> str:
        """The protocol's word for an error, or its message if there is none."""
        if isinstance(error, NotFound):
            return protocol.IS_DIRECTORY if self._files.is_folder(_local_path(path)) else protocol.FILE_NOT_FOUND
        if isinstance(error, Denied):
            return protocol.PERMISSION_DENIED
        if isinstance(error, InvalidInput):
            return protocol.INVALID_PATH
        return str(error)


def _local_path(path: str | None) -> str:
    local = paths.Paths().prefix(path or "")
    if local.partition("/")[0] == _LANGGRAPH_FOLDER:
        raise Denied(f"/{_LANGGRAPH_FOLDER} is kept for checkpoints and the store.", "use another folder.")
    return local


def _is_media(media_type: str) -> bool:
    """Whether a model is given such a file's bytes, and not its text."""
    return media_type.startswith(_MEDIA_TYPES) and "svg" not in media_type


def _decode(data: bytes, media_type: str) -> str:
    return data.decode(encoding_of(data, media_type), "replace")


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _info(path: str, artifact: Artifact | None) -> FileInfo:
    if artifact is None:
        return {"path": f"/{path}/", "is_dir": True, "size": 0}
    return {"path": f"/{path}", "is_dir": False, "size": artifact.size, "modified_at": artifact.created.isoformat()}
