"""One run of a command: which workspace, who acts, and where in its folder they stand."""

import contextlib
import functools
import os
import posixpath
import unicodedata
from typing import Self

from workspace.cli.leases import Remembered

from workspace import InvalidInput, Workspace
from workspace.backends.location import nearest, origin_of
from workspace.store.ids import REF
from workspace.store.paths import SCHEME, Paths


class Session:
    def __init__(
        self, location: str | None, agent: str | None, user: str | None, json: bool, trailing: list[str] | None
    ) -> None:
        self.location, self.agent, self.user, self.json, self.trailing = location, agent, user, json, trailing
        self.may_create = False
        """Whether a location that was given, and is empty or absent, becomes a workspace."""
        self.semantic = False
        self._copy: str | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @functools.cached_property
    def ws(self) -> Workspace:
        location = nearest() if self.location is None else self.location
        if origin := origin_of(os.path.expanduser(location)):
            location, self._copy = origin, os.path.realpath(os.path.expanduser(location))
        folder = os.path.expanduser(location)
        create = self.may_create and not (os.path.isdir(folder) and set(os.listdir(folder)) - {".workspace"})
        ws = self._cleanup.enter_context(Workspace(location, agent=self.agent, create=create, semantic=self.semantic))
        self._cleanup.enter_context(ws.acting(user_id=self.user))
        return ws

    @property
    def copy(self) -> str | None:
        """The folder that was given or found, if it is one that is kept in step with the workspace."""
        return self._copy if self.ws else None  # opening finds it

    @functools.cached_property
    def remembered(self) -> Remembered:
        return Remembered(self.ws._store.storage.local, self.agent, self.user)

    @functools.cached_property
    def here(self) -> str:
        """The current folder as a path of the workspace, or its root from anywhere outside."""
        root, current = os.path.join(self.copy or self.ws.location, ""), os.path.join(os.path.realpath(os.getcwd()), "")
        inside = current[len(root) : -1] if current.startswith(root) else ""
        return unicodedata.normalize("NFC", inside.replace(os.sep, "/"))

    def path(self, typed: str) -> str:
        """A path or target as the library takes it. Relative ones start at the current folder, as with git."""
        if os.sep != "/":
            typed = typed.replace(os.sep, "/")
        if not typed or typed.startswith((SCHEME, "/")) or os.path.isabs(typed) or REF.fullmatch(typed):
            return typed
        if not self.here and ".." in typed.split("/"):
            return typed  # for the library to refuse
        path = posixpath.normpath(posixpath.join(self.here, typed))
        if path.partition("/")[0] == "..":
            raise InvalidInput(f"{typed} is outside the workspace.", f"name a path within {self.ws.location}.")
        return "/" if path == "." else f"{path}/" if typed.endswith("/") else path

    def plain(self, path: str) -> str:
        """What `path` returned, in the one spelling that the workspace has for it."""
        return Paths(self.ws.location).prefix(path)

    def typed(self, path: str) -> str:
        """A path as it would be typed here."""
        if not self.here:
            return path
        return posixpath.relpath(f"/{path}", f"/{self.here}") + ("/" if path.endswith("/") else "")

    def leases(self, presented: str | None, *paths: str) -> list[str]:
        """The leases for a write: those that were presented, or else those remembered for these paths."""
        if presented:
            return [lease for lease in presented.split(",") if lease]
        return self.remembered.covering(*map(self.plain, paths))

    def environment(self) -> dict[str, str]:
        """For a command that this one runs, so that `workspace` in it means the same workspace and actor."""
        settings = {"WORKSPACE_URL": self.ws.location, "WORKSPACE_AGENT": self.agent, "WORKSPACE_USER": self.user}
        return {**os.environ, **{name: value for name, value in settings.items() if value}}
