"""An artifact service for Google's Agent Development Kit."""

from __future__ import annotations

import asyncio
import contextlib
import re
import secrets
from typing import Any, NamedTuple

from workspace import Artifact, Conflict, NotFound, Workspace
from workspace.integrations._extras import needing
from workspace.integrations._files import Files
from workspace.integrations._names import file_name, folder_name

with needing("adk"):
    from google.adk.artifacts import artifact_util
    from google.adk.artifacts.base_artifact_service import ArtifactVersion, BaseArtifactService, ensure_part
    from google.adk.errors.input_validation_error import InputValidationError
    from google.genai import types

_USER_PREFIX = "user:"
_MAX_REFERENCE_DEPTH = 5
_MEDIA_TYPE = re.compile(r"[a-z]{1,30}/[a-z0-9.+-]{1,100}")
_REWOUND = types.Part(inline_data=types.Blob(mime_type="application/octet-stream", data=b""))
"""What ADK saves when it rewinds a session to a time before the artifact existed."""


class _Key(NamedTuple):
    """ADK's name for an artifact. One that has no session, or whose name begins with `user:`, is in all sessions."""

    app_name: str
    user_id: str
    session_id: str | None
    filename: str

    @property
    def name(self) -> str:
        """The file's name as ADK lists it."""
        if self.session_id is None and not self.filename.startswith(_USER_PREFIX):
            return _USER_PREFIX + self.filename
        return self.filename

    @property
    def path(self) -> str:
        session_id = None if self.name.startswith(_USER_PREFIX) else self.session_id
        folder = _folder(self.app_name, self.user_id, session_id)
        return f"{folder}/{file_name(self.name.removeprefix(_USER_PREFIX))}"


class _Content(NamedTuple):
    """What a part holds."""

    form: str
    """`bytes`, `text` or `link`."""
    data: bytes | str
    mime_type: str | None


class WorkspaceArtifactService(BaseArtifactService):
    """ADK's artifact service on a workspace.

    Text and bytes are stored as they are. ADK counts versions from 0, and anew after a delete.

    Args:
        ws: The workspace.
        prefix: The folder that holds the artifacts, by app, user and session.
    """

    def __init__(self, ws: Workspace, prefix: str = "adk") -> None:
        self._files = Files(ws.scoped(prefix))
        self._ws = self._files.ws

    async def save_artifact(
        self,
        *,
        app_name: str,
        user_id: str,
        filename: str,
        artifact: types.Part | dict[str, Any],
        session_id: str | None = None,
        custom_metadata: dict[str, Any] | None = None,
    ) -> int:
        """Store the next version of an artifact.

        Args:
            app_name: The app.
            user_id: The user, to whom the file will belong in the workspace too.
            filename: The artifact's name. If it begins with `user:`, all the user's sessions share the artifact.
            artifact: A part with inline data, text or a file's URI.
            session_id: The session, or `None` for an artifact that all the user's sessions share.
            custom_metadata: JSON to keep with this version.

        Returns:
            The version's number, from 0.

        Raises:
            InputValidationError: The part is empty, or refers to another user's or session's artifact.
        """
        key = _Key(app_name, user_id, session_id, filename)
        return await asyncio.to_thread(self._save, key, ensure_part(artifact), custom_metadata or {})

    async def load_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None, version: int | None = None
    ) -> types.Part | None:
        """Read a version, or the artifact to which it refers.

        Args:
            app_name: The app.
            user_id: The user.
            filename: The artifact's name.
            session_id: The session, or `None` for an artifact that all the user's sessions share.
            version: Its number. By default, the latest.

        Returns:
            The part, or `None` if there is no such version.

        Raises:
            InputValidationError: References lead through more than five artifacts.
        """
        key = _Key(app_name, user_id, session_id, filename)
        return await asyncio.to_thread(self._load, key, version, _MAX_REFERENCE_DEPTH)

    async def list_artifact_keys(self, *, app_name: str, user_id: str, session_id: str | None = None) -> list[str]:
        """List the artifacts that a session can use.

        Args:
            app_name: The app.
            user_id: The user.
            session_id: The session. Without one, only what all the user's sessions share is listed.

        Returns:
            Their names, sorted. Those that are shared begin with `user:`.
        """
        return await asyncio.to_thread(self._names, app_name, user_id, session_id)

    async def delete_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> None:
        """Delete an artifact, if it exists. It stays in the workspace's history until `gc` or `erase`.

        Args:
            app_name: The app.
            user_id: The user.
            filename: The artifact's name.
            session_id: The session, or `None` for an artifact that all the user's sessions share.
        """
        with contextlib.suppress(NotFound):
            await asyncio.to_thread(self._ws.delete, _Key(app_name, user_id, session_id, filename).path)

    async def list_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[int]:
        """List the numbers of an artifact's versions.

        Args:
            app_name: The app.
            user_id: The user.
            filename: The artifact's name.
            session_id: The session, or `None` for an artifact that all the user's sessions share.

        Returns:
            The numbers in rising order, which are none if there is no such artifact.
        """
        return list(await asyncio.to_thread(self._versions, _Key(app_name, user_id, session_id, filename)))

    async def list_artifact_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[ArtifactVersion]:
        """Describe each of an artifact's versions.

        Args:
            app_name: The app.
            user_id: The user.
            filename: The artifact's name.
            session_id: The session, or `None` for an artifact that all the user's sessions share.

        Returns:
            The descriptions, the oldest first. Each `canonical_uri` is a `workspace://` reference.
        """
        found = await asyncio.to_thread(self._versions, _Key(app_name, user_id, session_id, filename))
        return list(map(self._describe, found.values()))

    async def get_artifact_version(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None, version: int | None = None
    ) -> ArtifactVersion | None:
        """Describe a version without reading its content.

        Args:
            app_name: The app.
            user_id: The user.
            filename: The artifact's name.
            session_id: The session, or `None` for an artifact that all the user's sessions share.
            version: Its number. By default, the latest.

        Returns:
            The description, or `None` if there is no such version.
        """
        found = await asyncio.to_thread(self._version, _Key(app_name, user_id, session_id, filename), version)
        return self._describe(found) if found else None

    def _save(self, key: _Key, part: types.Part, custom: dict[str, Any]) -> int:
        content = _content_of(key, part)
        without_content = part.model_dump(
            mode="json", exclude_none=True, exclude={"inline_data": {"data"}, "text": content.form == "text"}
        )
        metadata = {
            "name": key.name,
            "form": content.form,
            "part": without_content,
            "mime_type": content.mime_type,
            "custom": custom,
        }
        media_type = None
        if content.form == "bytes" and _MEDIA_TYPE.fullmatch(content.mime_type or ""):
            media_type = content.mime_type
        while True:
            head = self._files.find(key.path)
            first = self._first_version(head) if head and _was_saved_by_adk(head) else None
            with contextlib.suppress(Conflict):  # another has saved meanwhile, and `first` may be out of date
                written = self._ws.put(
                    key.path,
                    content.data,
                    metadata={**metadata, "first": first, "save": secrets.token_hex(8)},
                    media_type=media_type,
                    user_id=key.user_id,
                    if_version=head.version if head else 0,
                )
                return self._adk_number(written)

    def _load(self, key: _Key, version: int | None, remaining_depth: int) -> types.Part | None:
        artifact = self._version(key, version)
        if artifact is None:
            return None
        part = types.Part.model_validate(artifact.metadata["part"])
        data = self._ws.get(artifact)
        if part.inline_data is not None:
            part.inline_data.data = data
        elif artifact.metadata["form"] == "text":
            part.text = data.decode()
        elif artifact_util.is_artifact_ref(part):
            target, target_version = _resolve_reference(key, part, remaining_depth)
            return self._load(target, target_version, remaining_depth - 1)
        return None if part == _REWOUND else part

    def _names(self, app_name: str, user_id: str, session_id: str | None) -> list[str]:
        artifacts = self._ws.list(_folder(app_name, user_id, None))
        if session_id is not None:
            artifacts += self._ws.list(_folder(app_name, user_id, session_id))
        names = []
        for artifact in artifacts:
            name = artifact.metadata.get("name")
            # A file that a person has moved here still has the name that it was saved under.
            if name and _Key(app_name, user_id, session_id, name).path == artifact.path:
                names.append(name)
        return sorted(names)

    def _versions(self, key: _Key) -> dict[int, Artifact]:
        """Those since the artifact was last deleted, by ADK's numbers."""
        head = self._files.find(key.path)
        if head is None or not _was_saved_by_adk(head):
            return {}
        first = self._first_version(head)
        current = [artifact for artifact in self._ws.history(key.path) if first <= artifact.version <= head.version]
        return {self._adk_number(artifact): artifact for artifact in current}

    def _version(self, key: _Key, number: int | None) -> Artifact | None:
        head = self._files.find(key.path)
        if head is None or not _was_saved_by_adk(head):
            return None
        if number is None:
            return head
        if number < 0:
            return None
        return self._files.find(f"{key.path}@{self._first_version(head) + number}")

    def _first_version(self, artifact: Artifact) -> int:
        """The workspace's number for the version that ADK calls 0.

        Each later save notes it as `first`. The first save cannot, and a person's edit of it inherits its metadata. So
        those are followed back for as long as they have the same random mark, `save`.
        """
        if artifact.metadata["first"]:
            return int(artifact.metadata["first"])
        while True:
            previous = self._files.find(f"{artifact.path}@{artifact.version - 1}")
            if previous is None or previous.metadata.get("save") != artifact.metadata["save"]:
                return artifact.version
            artifact = previous

    def _adk_number(self, artifact: Artifact) -> int:
        return artifact.version - self._first_version(artifact)

    def _describe(self, artifact: Artifact) -> ArtifactVersion:
        return ArtifactVersion(
            version=self._adk_number(artifact),
            canonical_uri=f"workspace://{artifact.ref}",
            custom_metadata=artifact.metadata["custom"],
            create_time=artifact.created.timestamp(),
            mime_type=artifact.metadata["mime_type"],
        )


def _folder(app_name: str, user_id: str, session_id: str | None) -> str:
    inner = "user" if session_id is None else f"sessions/{folder_name(session_id)}"
    return f"{folder_name(app_name)}/{folder_name(user_id)}/{inner}"


def _was_saved_by_adk(artifact: Artifact) -> bool:
    return "name" in artifact.metadata


def _content_of(key: _Key, part: types.Part) -> _Content:
    if part.inline_data is not None:
        return _Content("bytes", part.inline_data.data or b"", part.inline_data.mime_type)
    if part.text is not None:
        return _Content("text", part.text, "text/plain")
    if part.file_data is None:
        raise InputValidationError("An artifact has inline data, text or a file's URI.")
    uri = part.file_data.file_uri or ""
    if artifact_util.is_artifact_ref(part):
        _resolve_reference(key, part, remaining_depth=1)  # for its check alone
        return _Content("link", uri, None)
    return _Content("link", uri, part.file_data.mime_type)


def _resolve_reference(key: _Key, part: types.Part, remaining_depth: int) -> tuple[_Key, int]:
    """The artifact and the version to which a part refers. Refuses one of another user or session."""
    assert part.file_data is not None
    found = artifact_util.resolve_artifact_reference(
        file_uri=part.file_data.file_uri or "",
        app_name=key.app_name,
        user_id=key.user_id,
        session_id=key.session_id,
        remaining_depth=remaining_depth,
    )
    return _Key(found.app_name, found.user_id, found.session_id, found.filename), found.version
