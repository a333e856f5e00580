"""Putting hooks into a project's settings, taking them out again, and saying how they stand."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import sys
from datetime import UTC, datetime
from typing import NamedTuple

from workspace.backends import ownership
from workspace.backends.base import META
from workspace.backends.location import is_within
from workspace.errors import InvalidInput
from workspace.hooks import json_text, settings
from workspace.hooks.clients import CLAUDE, Client
from workspace.hooks.events import mark
from workspace.hooks.places import Place
from workspace.mirror import git
from workspace.mirror.calls import Calls

_BOM = "\ufeff"
_NEW_FILE = "{}\n"


class Status(NamedTuple):
    client: str
    file: str
    installed: bool
    last_ran: datetime | None
    needs: list[str]
    """What stands between the hooks and their work."""


class _Receipt(NamedTuple):
    """What installing changed besides adding entries, so that removing can reverse it."""

    empties: settings.Empties
    blank: str | None = None
    """What the file had, if that was only white space."""
    made_file: bool = False
    made_folder: bool = False
    excluded: bool = False


class Installation:
    """One client's hooks in one project. It owns their receipt, in the workspace's `authors/`."""

    def __init__(self, place: Place, client: Client) -> None:
        self._client, self._is_linked = client, place.linked is not None
        self._project = place.linked or place.root
        self._file = os.path.realpath(os.path.join(self._project, client.settings))
        self._tree = git.around(self._project)
        self._calls = Calls(os.path.join(place.root, META))
        which = mark(os.path.relpath(self._project, place.root), 8)
        self._receipt_file = f"{self._calls.directory}/installed-{client.name}-{which}.json"

    def check(self) -> None:
        """Raises `InvalidInput` if `install` could not keep the file intact."""
        try:
            settings.add(self._json(self._read()), settings.wanted(self._client, ""))
        except ValueError as error:
            raise self._refusal(str(error)) from None

    def install(self) -> bool:
        """False if they were there already, just so."""
        self.check()
        before = self._read()
        text = self._json(before)
        receipt = self._load_receipt() if settings.commands(text) else None
        receipt = receipt or _Receipt(
            {},
            blank=before if before is not None and not before.removeprefix(_BOM).strip() else None,
            made_file=before is None,
            made_folder=not os.path.isdir(os.path.dirname(self._file)),
        )
        if self._tree and self._is_shared() and (before is None or self._client is CLAUDE) and not self._is_tracked():
            self._tree.exclude(self._tree.pattern(self._file))
            receipt = receipt._replace(excluded=True)
        entries = settings.wanted(self._client, self._command())
        is_new = not settings.has_exactly(text, entries)
        if is_new:
            text, empties = settings.add(settings.strip(text, receipt.empties), entries)
            receipt = receipt._replace(empties=empties)
        self._calls.create()
        _write(self._receipt_file, json.dumps(receipt._asdict()))
        if is_new:
            _write(self._file, _with_mark_of(before, text))
        with contextlib.closing(self._calls.database):
            if is_new or self._client.name not in self._calls.clients():
                self._calls.set_client(self._client.name, 0)
        return is_new

    def remove(self) -> bool:
        """False if there were none."""
        before = self._read()
        text, receipt = self._json(before), self._load_receipt() or _Receipt({})
        had_some = bool(settings.commands(text))
        if had_some:
            text = settings.strip(text, receipt.empties)
            is_empty = not json_text.load(text)
            if is_empty and receipt.made_file:
                os.unlink(self._file)
            else:
                _write(
                    self._file, receipt.blank if is_empty and receipt.blank is not None else _with_mark_of(before, text)
                )
        if receipt.made_folder:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(self._file))
        if receipt.excluded and self._tree:
            self._tree.stop_excluding(self._tree.pattern(self._file))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._receipt_file)
        if not self._is_linked:
            with contextlib.closing(self._calls.database):
                self._calls.drop_client(self._client.name)
        return had_some

    def is_lost(self) -> bool:
        """Whether they were installed, and their file has gone since."""
        return os.path.exists(self._receipt_file) and not os.path.exists(self._file)

    def status(self) -> Status:
        name, file = self._client.name, self._client.settings
        with contextlib.closing(self._calls.database):
            ran = self._calls.clients().get(name)
        last_ran = datetime.fromtimestamp(ran, UTC) if ran else None
        try:
            text = self._json(self._read())
        except InvalidInput as error:
            return Status(name, file, False, last_ran, [error.message])
        commands = settings.commands(text)
        if not commands:
            return Status(name, file, False, last_ran, [])
        import shutil  # which a hook need not wait for

        needs = [] if last_ran else [self._client.needs]
        again = f"run `workspace hooks install {name}` again."
        if commands.keys() != self._client.events.keys():
            needs.append(f"Some of the hooks are missing: {again}")
        for program in {
            command.partition(" ")[0] if command[0] != "'" else command.split("'")[1] for command in commands.values()
        }:
            if not shutil.which(program):
                needs.append(
                    f"`{program}` must be on the client's PATH."
                    if program == "workspace"
                    else f"{program} is gone: {again}"
                )
            elif os.path.isabs(program) and self._is_shared():
                needs.append(f"{file} has a path of this machine, and git may commit it: {again}")
        if settings.are_turned_off(text):
            needs.append(f"{file} turns all hooks off.")
        return Status(name, file, True, last_ran, needs)

    def _command(self) -> str:
        """A file that stays on this machine names this Python, so that no PATH matters."""
        arguments = f"hooks run {self._client.name}"
        if sys.platform == "win32":  # each client has another shell there, with other quotes
            return f"workspace {arguments}"
        is_portable = self._is_shared() or "$" in sys.executable  # Gemini CLI would expand that
        program = "workspace" if is_portable else f"{shlex.quote(sys.executable)} -P -m workspace"
        # Any other code refuses the call, such as 127 for a colleague who has no `workspace`.
        return f"{program} {arguments} || exit 1"

    def _is_shared(self) -> bool:
        """Whether git tracks the file, or `git add` would take it. If git will not say, it may."""
        if self._tree is None:
            return False
        try:
            return not self._tree.run(self._project, "check-ignore", "--", self._file, if_no=b"")
        except git.GitFailed:
            return True

    def _is_tracked(self) -> bool:
        try:
            return bool(
                self._tree and self._tree.run(self._project, "--literal-pathspecs", "ls-files", "--", self._file)
            )
        except git.GitFailed:
            return True

    def _read(self) -> str | None:
        if not is_within(self._file, self._project):
            raise self._refusal("a link leads to it from this project, and other projects may share it")
        try:
            with open(self._file, encoding="utf-8", newline="") as file:
                return file.read()
        except FileNotFoundError:
            return None
        except (UnicodeError, IsADirectoryError, NotADirectoryError):
            raise self._refusal("it is no text file in UTF-8") from None

    def _json(self, content: str | None) -> str:
        text = (content or "").removeprefix(_BOM)
        try:
            settings.check(text if text.strip() else _NEW_FILE)
        except json.JSONDecodeError as error:
            what = "a comment" if text[error.pos :].startswith(("//", "/*")) else "what is not JSON"
            raise self._refusal(f"it has {what} at line {error.lineno}") from None
        except (ValueError, RecursionError) as error:
            raise self._refusal(str(error)) from None
        return text if text.strip() else _NEW_FILE

    def _refusal(self, problem: str) -> InvalidInput:
        return InvalidInput(
            f"{self._client.settings} is left as it is: {problem}.", "make it a file of plain JSON, and try again."
        )

    def _load_receipt(self) -> _Receipt | None:
        try:
            with open(self._receipt_file, "rb") as file:
                return _Receipt(**json.load(file))
        except (FileNotFoundError, ValueError, TypeError):
            return None


def _with_mark_of(before: str | None, text: str) -> str:
    return _BOM + text if before and before.startswith(_BOM) else text


def _write(file: str, text: str) -> None:
    """Wholly or not at all, and open to the same users as before."""
    ownership.make_directories(os.path.dirname(file))
    temporary = f"{file}.{os.urandom(4).hex()}.tmp"
    try:
        with open(ownership.create_file(temporary, os.O_WRONLY), "wb") as new:
            if os.path.exists(file):
                ownership.copy_access(new.fileno(), os.stat(file))
            new.write(text.encode())
            new.flush()
            os.fsync(new.fileno())
        os.replace(temporary, file)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
