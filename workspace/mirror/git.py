"""The git work tree that a folder is in. Nothing in its repository is changed but the exclude file."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import NamedTuple

from workspace.backends import ownership
from workspace.backends.base import META
from workspace.store.paths import RECORDS

_TIMEOUT = 20.0
# Git sets these for its own hooks and aliases, where they may name another repository.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitFailed(Exception):
    """Git is missing, or would not answer."""


class WorkTree(NamedTuple):
    top: str
    """The directory that has `.git`."""
    directory: str
    """Where git keeps this tree's `HEAD` and index."""
    common: str
    """Where it keeps what all the repository's trees share."""

    @property
    def is_linked(self) -> bool:
        """Whether `git worktree add` made it."""
        return self.directory != self.common

    @property
    def main(self) -> str | None:
        """The top of the repository's main tree. A bare repository has none."""
        parent, name = os.path.split(self.common)
        return parent if name == ".git" else None

    def pattern(self, path: str) -> str:
        """The line of an exclude file that names this path alone. It is empty for the top."""
        relative = os.path.relpath(path, self.top).replace(os.sep, "/")
        return "" if relative == "." else "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", relative)

    def exclude(self, *patterns: str) -> None:
        """Add those that the exclude file lacks."""
        text = self._exclusions()
        missing = [line for line in map(os.fsencode, patterns) if line not in text.splitlines()]
        if missing:
            ownership.make_directory(f"{self.common}/info")
            with open(self._exclude_file, "ab") as file:
                start = b"\n" if text and not text.endswith(b"\n") else b""
                file.write(start + b"\n".join(missing) + b"\n")

    def stop_excluding(self, pattern: str) -> None:
        lines = self._exclusions().splitlines(keepends=True)
        kept = [line for line in lines if line.rstrip(b"\r\n") != os.fsencode(pattern)]
        if kept != lines:
            with open(self._exclude_file, "wb") as file:
                file.write(b"".join(kept))

    def run(self, folder: str, *arguments: str, if_no: bytes | None = None) -> bytes:
        """The output of a git command that only reads, or `if_no` for one that answers by exiting with 1."""
        import subprocess

        environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
        command = [_program(), "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", folder, *arguments]
        try:
            done = subprocess.run(command, input=b"", capture_output=True, env=environment, timeout=_TIMEOUT)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitFailed(str(error)) from error
        if done.returncode == 1 and if_no is not None:
            return if_no
        if done.returncode != 0:
            raise GitFailed(done.stderr.decode(errors="replace").strip())
        return done.stdout

    @property
    def _exclude_file(self) -> str:
        return f"{self.common}/info/exclude"

    def _exclusions(self) -> bytes:
        try:
            with open(self._exclude_file, "rb") as file:
                return file.read()
        except FileNotFoundError:
            return b""


def around(folder: str) -> WorkTree | None:
    """The work tree that a resolved directory is in, if any."""
    while True:
        if os.path.basename(folder) != META and (tree := at(folder)):
            return tree
        if os.path.dirname(folder) == folder:
            return None
        folder = os.path.dirname(folder)


def at(top: str) -> WorkTree | None:
    """The work tree whose top this is, if any."""
    directory = os.path.join(top, ".git")
    if os.path.isfile(directory):
        directory = os.path.realpath(os.path.join(top, _first_line(directory).removeprefix("gitdir: ")))
    if not os.path.isfile(f"{directory}/HEAD"):
        return None
    common = _first_line(f"{directory}/commondir")
    return WorkTree(top, directory, os.path.realpath(os.path.join(directory, common)) if common else directory)


def protect(tree: WorkTree, root: str) -> None:
    """Keep the store and the records out of `git status`, and the store safe from `git clean` and `stash --all`.

    Those two take ignored files as well, and pass over only a folder that holds a repository of its own.
    """
    folder, inner = tree.pattern(root), f"{root}/{META}/.git"
    with contextlib.suppress(OSError):  # a sandbox may forbid writing to `.git`; a later process does it
        # This comes first, since `git add` fails on an empty repository that is not excluded.
        tree.exclude(f"{folder}/{META}/", f"{folder}/**/{RECORDS}/")
        if not os.path.exists(f"{inner}/HEAD"):
            for directory in (inner, f"{inner}/objects", f"{inner}/refs"):
                ownership.make_directory(directory)
            with open(ownership.create_file(f"{inner}/HEAD", os.O_WRONLY), "wb") as file:
                file.write(b"ref: refs/heads/main\n")


def _first_line(file: str) -> str:
    try:
        with open(file, "rb") as opened:
            return os.fsdecode(opened.readline(4096).rstrip(b"\r\n\0"))
    except OSError:
        return ""


def _program() -> str:
    """Given a bare name, Windows would first try the current folder, to which agents can write."""
    if sys.platform != "win32":
        return "git"
    candidates = (os.path.join(folder, "git.exe") for folder in os.get_exec_path() if os.path.isabs(folder))
    found = next(filter(os.path.isfile, candidates), None)
    if found is None:
        raise GitFailed("git is not on the PATH")
    return found
