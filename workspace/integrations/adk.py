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

_USERS = "user:"
_LONGEST_CHAIN = 5
_MEDIA_TYPE = re.compile(r"[a-z]{1,30}/[a-z0-9.+-]{1,100}")


class _Key(NamedTuple):
    app_name: str
    user_id: str
    session_id: str | None
    filename: str

    @property
    def name(self) -> str:
        return (
            self.filename if self.session_id is not None or self.filename.startswith(_USERS) else _USERS + self.filename
        )

    @property
    def path(self) -> str:
        is_users = self.name.startswith(_USERS)
        return f"{self.folder(None if is_users else self.session_id)}/{file_name(self.name.removeprefix(_USERS))}"

    def folder(self, session_id: str | None) -> str:
        inner = "user" if session_id is None else f"sessions/{folder_name(session_id)}"
        return f"{folder_name(self.app_name)}/{folder_name(self.user_id)}/{inner}"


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
        key = _Key(app_name, user_id, session_id, filename)
        return await asyncio.to_thread(self._save, key, ensure_part(artifact), custom_metadata or {})

    async def load_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None, version: int | None = None
    ) -> types.Part | None:
        return await asyncio.to_thread(
            self._load, _Key(app_name, user_id, session_id, filename), version, _LONGEST_CHAIN
        )

    async def list_artifact_keys(self, *, app_name: str, user_id: str, session_id: str | None = None) -> list[str]:
        key = _Key(app_name, user_id, session_id, "")
        found = [await asyncio.to_thread(self._ws.list, key.folder(one)) for one in {None, session_id}]
        named = ((one.metadata.get("name"), one.path) for folder in found for one in folder)
        return sorted(name for name, path in named if name and key._replace(filename=name).path == path)

    async def delete_artifact(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> None:
        with contextlib.suppress(NotFound):
            await asyncio.to_thread(self._ws.delete, _Key(app_name, user_id, session_id, filename).path)

    async def list_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[int]:
        return list(await asyncio.to_thread(self._versions, _Key(app_name, user_id, session_id, filename)))

    async def list_artifact_versions(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None
    ) -> list[ArtifactVersion]:
        found = await asyncio.to_thread(self._versions, _Key(app_name, user_id, session_id, filename))
        return list(map(self._described, found.values()))

    async def get_artifact_version(
        self, *, app_name: str, user_id: str, filename: str, session_id: str | None = None, version: int | None = None
    ) -> ArtifactVersion | None:
        found = await asyncio.to_thread(self._version, _Key(app_name, user_id, session_id, filename), version)
        return self._described(found) if found else None

    def _save(self, key: _Key, part: types.Part, custom: dict[str, Any]) -> int:
        data: bytes | str
        if part.inline_data is not None:
            form, data, mime_type = "bytes", part.inline_data.data or b"", part.inline_data.mime_type
        elif part.text is not None:
            form, data, mime_type = "text", part.text, "text/plain"
        elif part.file_data is not None:
            form, data = "link", part.file_data.file_uri or ""
            mime_type = (
                None if artifact_util.is_artifact_ref(part) and _target(key, part, 1) else part.file_data.mime_type
            )
        else:
            raise InputValidationError("An artifact has inline data, text or a file's URI.")
        rest = part.model_dump(
            mode="json", exclude_none=True, exclude={"inline_data": {"data"}, "text": form == "text"}
        )
        about = {"name": key.name, "form": form, "part": rest, "mime_type": mime_type, "custom": custom}
        while True:
            head = self._files.find(key.path)
            first = self._first(head) if head and "name" in head.metadata else None
            with contextlib.suppress(Conflict):
                written = self._ws.put(
                    key.path,
                    data,
                    metadata={**about, "first": first, "save": secrets.token_hex(8)},
                    media_type=mime_type if form == "bytes" and _MEDIA_TYPE.fullmatch(mime_type or "") else None,
                    user_id=key.user_id,
                    if_version=head.version if head else 0,
                )
                return self._number(written)

    def _versions(self, key: _Key) -> dict[int, Artifact]:
        head = self._files.find(key.path)
        history = self._ws.history(key.path) if head and "name" in head.metadata else []
        return {self._number(one): one for one in history if head and self._first(head) <= one.version <= head.version}

    def _version(self, key: _Key, version: int | None) -> Artifact | None:
        head = self._files.find(key.path)
        if head is None or "name" not in head.metadata or (version or 0) < 0:
            return None
        return head if version is None else self._files.find(f"{key.path}@{self._first(head) + version}")

    def _first(self, artifact: Artifact) -> int:
        """The version that ADK calls 0. That one has no note of its number, and nor have people's edits to it."""
        if first := artifact.metadata["first"]:
            return int(first)
        while (before := self._files.find(f"{artifact.path}@{artifact.version - 1}")) and (
            before.metadata.get("save") == artifact.metadata["save"]
        ):
            artifact = before
        return artifact.version

    def _number(self, artifact: Artifact) -> int:
        return artifact.version - self._first(artifact)

    def _described(self, artifact: Artifact) -> ArtifactVersion:
        return ArtifactVersion(
            version=self._number(artifact),
            canonical_uri=f"workspace://{artifact.ref}",
            custom_metadata=artifact.metadata["custom"],
            create_time=artifact.created.timestamp(),
            mime_type=artifact.metadata["mime_type"],
        )

    def _load(self, key: _Key, version: int | None, depth: int) -> types.Part | None:
        if (artifact := self._version(key, version)) is None:
            return None
        part, data = types.Part.model_validate(artifact.metadata["part"]), self._ws.get(artifact)
        if part.inline_data is not None:
            part.inline_data.data = data
        elif artifact.metadata["form"] == "text":
            part.text = data.decode()
        elif artifact_util.is_artifact_ref(part):
            return self._load(*_target(key, part, depth), depth - 1)
        is_rewound = part == types.Part(inline_data=types.Blob(mime_type="application/octet-stream", data=b""))
        return None if is_rewound else part


def _target(key: _Key, part: types.Part, depth: int) -> tuple[_Key, int]:
    """Refuses a reference to another user's or session's artifact."""
    found = artifact_util.resolve_artifact_reference(
        file_uri=(part.file_data and part.file_data.file_uri) or "",
        app_name=key.app_name,
        user_id=key.user_id,
        session_id=key.session_id,
        remaining_depth=depth,
    )
    return _Key(found.app_name, found.user_id, found.session_id, found.filename), found.version
