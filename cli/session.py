"""One run of a command: which workspace, who acts, and where in its folder they stand."""

import contextlib
import functools
import os
import posixpath
import unicodedata
from typing import Self

from workspace.cli import output
from workspace.cli.leases import SavedLeases

from workspace import InvalidInput, Workspace
from workspace.api import access_of
from workspace.backends.location import nearest, origin_of
from workspace.backends.system import is_litter
from workspace.hooks import commands, places
from workspace.store.ids import REF
from workspace.store.paths import SCHEME, Paths


class Session:
    """One run of a command.

    It owns the workspace, which is opened on first use and closed at the end, and the agent's saved leases. It
    translates between paths as they are typed in the current folder and paths from the workspace's root.
    """

    def __init__(
        self,
        location: str | None,
        agent: str | None,
        user: str | None,
        json: bool,
        trailing: list[str] | None,
        label: str | None = None,
    ) -> None:
        self.location = location
        self.agent = agent
        self.user = user
        self.label = label
        self.json = json
        self.trailing = trailing
        self.may_create = False
        """Whether a location that was given, and is empty or absent, becomes a workspace."""
        self.semantic = False
        self.is_in_linked_worktree = False
        """Whether the workspace that was found is the main tree's. Known once it is open."""
        self._synced_folder: str | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @functools.cached_property
    def ws(self) -> Workspace:
        location = self._nearest() if self.location is None else self.location
        origin = origin_of(os.path.expanduser(location))
        if origin:
            self._synced_folder = os.path.realpath(os.path.expanduser(location))
            location = origin
        if not self.may_create:  # a server outlasts the call that starts it
            self._act_as_the_calling_agent(location)
        create = self.may_create and not _has_files(os.path.expanduser(location))
        ws = self._cleanup.enter_context(Workspace(location, agent=self.agent, create=create, semantic=self.semantic))
        self._cleanup.enter_context(ws.acting(user_id=self.user, label=self.label))
        return ws

    def _nearest(self) -> str:
        place = places.find(os.path.realpath(os.getcwd()))
        if place and place.linked:
            self.is_in_linked_worktree = True
            output.remark(place.notice)
        return place.root if place else nearest()

    def _act_as_the_calling_agent(self, location: str) -> None:
        """In the shell of a coding agent that has hooks, commands have its name and its turn's label."""
        call = commands.calling_shell(os.path.expanduser(location))
        if call and self.agent in (None, call.agent):
            self.agent = call.agent
            if self.label is None and not os.environ.get("WORKSPACE_LABEL"):
                self.label = call.label

    @property
    def synced_folder(self) -> str | None:
        """The folder that was given or found, if it is one that is kept in step with the workspace."""
        return self._synced_folder if self.ws else None  # opening the workspace sets it

    @functools.cached_property
    def saved_leases(self) -> SavedLeases:
        access = access_of(self.ws)
        agent = self.ws.agent if access.server else self.agent  # a token is a name
        return SavedLeases(access.host_directory, agent, self.user)

    @functools.cached_property
    def current_folder(self) -> str:
        """The current folder as a path of the workspace, or its root from anywhere outside."""
        root = os.path.join(self.synced_folder or self.ws.location, "")
        current = os.path.join(os.path.realpath(os.getcwd()), "")
        inside = current[len(root) : -1] if current.startswith(root) and not self.is_in_linked_worktree else ""
        return unicodedata.normalize("NFC", inside.replace(os.sep, "/"))

    def path(self, typed: str) -> str:
        """A path or target as the library takes it. Relative ones start at the current folder, as with git."""
        if os.sep != "/":
            typed = typed.replace(os.sep, "/")
        if not typed or typed.startswith((SCHEME, "/")) or os.path.isabs(typed) or REF.fullmatch(typed):
            return typed
        if not self.current_folder and ".." in typed.split("/"):
            return typed  # for the library to refuse
        path = posixpath.normpath(posixpath.join(self.current_folder, typed))
        if path.partition("/")[0] == "..":
            raise InvalidInput(f"{typed} is outside the workspace.", f"name a path within {self.ws.location}.")
        if path == ".":
            return "/"
        return f"{path}/" if typed.endswith("/") else path

    def canonical(self, path: str) -> str:
        """What `path` returned, in the one spelling that the workspace has for it."""
        return Paths(self.ws.location).prefix(path)

    def relative(self, path: str) -> str:
        """A path as it would be typed here."""
        if not self.current_folder:
            return path
        relative = posixpath.relpath(f"/{path}", f"/{self.current_folder}")
        return f"{relative}/" if path.endswith("/") else relative

    def leases(self, presented: str | None, *paths: str) -> list[str]:
        """The leases for a write: those that were presented, or else those saved for these paths."""
        if presented:
            return [lease for lease in presented.split(",") if lease]
        return self.saved_leases.covering(*map(self.canonical, paths))

    def environment(self) -> dict[str, str]:
        """For a command that this one runs, so that `workspace` in it means the same workspace and actor."""
        settings = {
            "WORKSPACE_URL": self.ws.location,
            "WORKSPACE_AGENT": self.agent,
            "WORKSPACE_USER": self.user,
            "WORKSPACE_LABEL": self.label,
        }
        return {**os.environ, **{name: value for name, value in settings.items() if value}}


def _has_files(folder: str) -> bool:
    return os.path.isdir(folder) and any(name != ".workspace" and not is_litter(name) for name in os.listdir(folder))
